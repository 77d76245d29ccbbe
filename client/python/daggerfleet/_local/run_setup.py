"""Creates or continues the run of a call of `train`, before its workers join."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from pathlib import Path
from typing import Any

from daggerfleet._rollout.space_comparison import describe_space_difference
from daggerfleet._transport.channel import Channel
from daggerfleet._transport.policy_transfer import (
    ModelSource,
    create_run_from_policy,
    set_initial_policy,
)
from daggerfleet._transport.run_handle import STOP_CONDITIONS, RunHandle
from daggerfleet.errors import AlreadyExists, Error, InvalidInput, NotFound
from daggerfleet.experts import Operator
from daggerfleet.run import Run
from daggerfleet.spaces import Spaces
from daggerfleet.v1.config_pb2 import Config

_DEFAULT_LABEL_BUDGET = 5000
# The part of an imported episode's `source` before the colon.
_IMPORT_SOURCE = "import"


@dataclass(frozen=True)
class RunSetup:
    """The arguments of `train` that define its run. `settings` has only those that were given."""

    name: str
    settings: Mapping[str, Any]
    expert: Any
    initial_policy: ModelSource | None
    demonstrations: str | os.PathLike[str] | None
    import_options: Mapping[str, Any]

    def prepare_run(self, channel: Channel, spaces: Spaces) -> Run:
        """A run that could end before a worker joins, and so go unevaluated, is left paused."""
        try:
            run = Run(RunHandle.open(channel, self.name))
        except NotFound:
            self._check_has_labels(0)
            settings = self._complete_settings(Config())
            handle = create_run_from_policy(
                channel, self.name, spaces, settings, self.initial_policy, exist_ok=False
            )
            run = Run(handle)
            if self.demonstrations is None:
                return run
        else:
            settings = self._complete_settings(run.handle.config)
            self._check_can_continue(run, spaces, settings)
            if self.initial_policy is not None:
                set_initial_policy(run.handle, self.initial_policy)
        _pause_unless_ended(run)
        if self.demonstrations is not None:
            from daggerfleet._formats.importer import import_data

            path = Path(self.demonstrations).expanduser()
            import_data(channel, self.name, path, self.import_options)
        if isinstance(settings.get("labels"), Real) and settings["labels"] > 0:
            # The server's budget includes imported labels, but that of `train` is for expert calls.
            imported_episodes = run.list_episodes(worker=_IMPORT_SOURCE)
            settings["labels"] += sum(episode.labels for episode in imported_episodes)
        run.update(**settings)
        _pause_unless_ended(run)
        return run

    def _complete_settings(self, config: Config) -> dict[str, Any]:
        """Adds the defaults of `train`. `config` is the run's so far."""
        settings = dict(self.settings)
        if isinstance(self.expert, Operator):
            settings.setdefault("method", "hg")
        is_bounded = any(
            settings[key] is not None if key in settings else config.HasField(key)
            for key in STOP_CONDITIONS
        )
        if self.expert is not None and not is_bounded:
            settings["labels"] = _DEFAULT_LABEL_BUDGET
        return settings

    def _check_has_labels(self, stored_label_count: int) -> None:
        if self.expert is None and self.demonstrations is None and not stored_label_count:
            raise InvalidInput(
                "expert: expected an expert, demonstrations, or a run with labels in `data`, "
                "got None"
            )

    def _check_can_continue(self, run: Run, spaces: Spaces, settings: Mapping[str, Any]) -> None:
        """A loop over seeds or methods must not silently share one run's labels."""
        config, label_count = run.handle.config, run.status().labels
        self._check_has_labels(label_count)
        if difference := describe_space_difference(run.handle.spaces, spaces):
            raise AlreadyExists(
                f"run {self.name!r} and the environment have different spaces: {difference}; "
                "pass another name"
            )
        method = Config.Method.Name(config.method).lower()
        for key, value in ("method", method), ("seed", config.seed), ("sync", config.sync):
            requested = settings.get(key, value)
            if label_count and requested != value and str(requested).lower() != value:
                raise AlreadyExists(
                    f"run {self.name!r} has labels with {key}={value!r}, not {requested!r}; "
                    "pass another name"
                )


def _pause_unless_ended(run: Run) -> None:
    try:
        run.pause()
    except Error:
        if not run.status().ended:
            raise
