"""The server's reports on a run and its versions. service.proto documents each field."""

from collections.abc import Iterable
from dataclasses import dataclass, fields
from typing import Any, TypeVar

from google.protobuf.json_format import MessageToDict
from google.protobuf.message import Message

from daggerfleet.thresholds import Thresholds

_Report = TypeVar("_Report", "Head", "Purge", "Retraction", "Score", "Status", "Version")


@dataclass(frozen=True)
class Score:
    """A summary of evaluation episodes, whose seeds count up from `first_seed`."""

    episodes: int
    mean_return: float
    return_error: float
    mean_steps: float
    failures: int
    metrics: dict[str, float]
    first_seed: int
    success_rate: float | None
    """None if the environment does not report success."""
    success_interval: tuple[float, float] | None
    """The 95% Wilson interval of `success_rate`."""
    by_task: dict[str, "Score"]
    """The score of each task's episodes, sorted by task. Empty if no episode names a task."""


@dataclass(frozen=True)
class Head:
    """How well one output matches the labels. Metrics that do not apply to it are None."""

    name: str
    rows: int
    explained_variance: float | None
    rmse: float | None
    accuracy: float | None
    f1: float | None


@dataclass(frozen=True)
class Status:
    """A snapshot of a run's state and counters."""

    phase: str
    """One of collecting, consolidating, evaluating, finished and failed."""
    paused: bool
    reason: str
    labels: int
    expert_calls: int
    steps: int
    evaluation_steps: int
    round: int
    beta: float
    versions: int
    best: int
    stable: int
    workers: int
    seconds: float
    loss: float | None
    regret: float | None
    training_return: float | None
    training_success_rate: float | None
    evaluation: Score | None
    """The best version's score, on episodes that were not used to select it."""
    thresholds: Thresholds
    """The best version's thresholds."""
    refused_batches: int
    lost_batches: int
    """Batches that were acknowledged to a worker, but are missing after a restore from a backup."""
    joined_workers: int
    """The number of recorders and rollouts that have ever connected."""
    worker_error: str
    """Why a connected worker cannot load a version. Empty if every worker can."""
    damaged_batches: int
    """Stored batches that are corrupt, and left out of the dataset."""
    waiting_reason: str
    """Why training is waiting, for example for memory. Empty if it is not."""

    @property
    def ended(self) -> bool:
        return self.phase in ("finished", "failed")


@dataclass(frozen=True)
class Version:
    """One published policy version."""

    number: int
    aliases: list[str]
    labels: int
    updates: int
    seconds: float
    loss: float
    validation_loss: float | None
    own_loss: float | None
    selection: Score | None
    pruned: bool
    thresholds: Thresholds
    regret: float | None
    heads: dict[str, Head]


@dataclass(frozen=True)
class Retraction:
    """A set of steps that were removed from the dataset."""

    id: int
    steps: int
    labels: int
    worker: str
    episodes: list[int]
    since: float | None
    until: float | None
    purged: bool
    """Its rows were erased, so it cannot be undone."""


@dataclass(frozen=True)
class Purge:
    """What `Run.purge` erased."""

    steps: int
    labels: int
    sharing_runs: list[str]
    """Forks and sources of the run that still store some of those steps."""


def parse_heads(heads: Iterable[Message]) -> dict[str, Head]:
    """Returns the heads by name."""
    return {head.name: head for head in (parse_report(Head, message) for message in heads)}


def parse_report(report_type: type[_Report], message: Message) -> _Report:
    """Fills each field of the dataclass from the message's field of the same name."""
    values = {field.name: _parse_field(message, field.name) for field in fields(report_type)}
    return report_type(**values)


def _parse_field(message: Message, name: str) -> Any:
    descriptor, value = message.DESCRIPTOR.fields_by_name[name], getattr(message, name)
    if name == "thresholds":
        return Thresholds.from_json(MessageToDict(value, preserving_proto_field_name=True))
    if name == "heads":
        return parse_heads(value)
    if name == "success_interval":
        return tuple(value) or None
    if name == "by_task":
        return {task: parse_report(Score, value[task]) for task in sorted(value)}
    if descriptor.has_presence and not message.HasField(name):
        return None
    if descriptor.enum_type is not None:
        return descriptor.enum_type.values_by_number[value].name.lower()
    if isinstance(value, Message):
        return parse_report(Score, value)
    if descriptor.is_repeated:
        return dict(value) if descriptor.message_type is not None else list(value)
    return value
