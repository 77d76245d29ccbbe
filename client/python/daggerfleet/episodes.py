"""The records of stored episodes, and the filters that select them."""

import operator
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields
from typing import Any, Self

from daggerfleet._transport.episode_attributes import check_success, check_tags, check_task
from daggerfleet._transport.run_handle import RunHandle
from daggerfleet.errors import InvalidInput
from daggerfleet.v1 import console_pb2
from daggerfleet.v1.config_pb2 import EpisodeFilter

_PAGE_SIZE = 500
_MAX_EPISODE_ID = 2**63 - 1


@dataclass(frozen=True)
class EpisodeSummary:
    """One stored episode. It can be used wherever an episode's id is expected."""

    id: int
    """The value of the column `episode` in its rows."""
    source: str
    token: str
    """The name of the token that sent it, or empty."""
    task: str
    tags: list[str]
    success: bool | None
    """None if the episode has no outcome."""
    failed: bool
    """Whether any step failed."""
    ended: bool
    """Whether its last step is terminated or truncated."""
    time: float
    """Of its first step, in Unix seconds."""
    steps: int
    labels: int
    expert_steps: int
    total_reward: float
    peak_doubt: float

    @classmethod
    def from_message(cls, message: console_pb2.EpisodeSummary) -> Self:
        values: dict[str, Any] = {
            "id": message.episode,
            "tags": list(message.tags),
            "success": message.success if message.HasField("success") else None,
        }
        names = (field.name for field in fields(cls) if field.name not in values)
        return cls(**values, **{name: getattr(message, name) for name in names})

    def __index__(self) -> int:
        return self.id


EpisodeSelection = Iterable[int | EpisodeSummary] | Mapping[str, Any]
"""Episodes or their ids, or a dict of the filters of `Run.list_episodes`."""


def check_episode_id(episode: Any, name: str) -> int:
    try:
        episode_id = operator.index(episode)
    except TypeError:
        episode_id = -1
    if isinstance(episode, bool) or not 0 <= episode_id <= _MAX_EPISODE_ID:
        raise InvalidInput(f"{name}: expected an episode's id, got {episode!r:.60}")
    return episode_id


def make_episode_filter(selection: EpisodeSelection | None) -> EpisodeFilter | None:
    """Returns None for an empty list of ids, which selects nothing. None selects everything."""
    if selection is None:
        return EpisodeFilter()
    if not isinstance(selection, Mapping):
        selection = {"ids": selection}
    message = EpisodeFilter()
    for name, value in selection.items():
        if name not in EpisodeFilter.DESCRIPTOR.fields_by_name:
            expected = ", ".join(EpisodeFilter.DESCRIPTOR.fields_by_name)
            raise InvalidInput(f"episodes: expected the keys {expected}, got {name!r}")
        if value is not None:
            message.MergeFrom(EpisodeFilter(**{name: _check_filter_value(name, value)}))
    return None if selection.get("ids") is not None and not message.ids else message


def fetch_episodes(
    handle: RunHandle, selection: EpisodeSelection | None, limit: int | None = None
) -> list[EpisodeSummary]:
    """Returns the matching episodes, newest first, up to `limit`."""
    if limit is not None and (not isinstance(limit, int) or limit < 0):
        raise InvalidInput(f"limit: expected None, or 0 or more, got {limit!r}")
    if (episode_filter := make_episode_filter(selection)) is None:
        return []
    request = console_pb2.ListEpisodesRequest(run=handle.request, filter=episode_filter)
    # New episodes shift the pages, so the same one may be returned twice.
    episode_by_id: dict[int, EpisodeSummary] = {}
    while limit is None or len(episode_by_id) < limit:
        request.limit = _PAGE_SIZE if limit is None else min(_PAGE_SIZE, limit - len(episode_by_id))
        response = handle.channel.call("ListEpisodes", request)
        for message in response.episodes:
            episode_by_id[message.episode] = EpisodeSummary.from_message(message)
        request.offset += len(response.episodes)
        if not response.episodes or request.offset >= response.total:
            break
    return list(episode_by_id.values())


def _check_filter_value(name: str, value: Any) -> Any:
    match name:
        case "ids":
            ids = value if isinstance(value, Iterable) else [value]
            return sorted({check_episode_id(episode, "episodes") for episode in ids})
        case "success":
            return check_success(value)
        case "failed":
            return bool(value)
        case "task":
            return check_task(value)
        case "tags" | "exclude_tags":
            return check_tags(value)
    if not isinstance(value, str) or not value:
        raise InvalidInput(f"{name}: expected None or a non-empty string, got {value!r:.60}")
    return value
