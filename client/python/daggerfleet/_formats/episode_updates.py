"""Derives the outcome, task and tags of each episode from a dataset's rows."""

import json
from collections.abc import Iterator
from typing import Any

import numpy as np

from daggerfleet._formats.dataset import EPISODE_NUMBER, Chunk
from daggerfleet._formats.selection import ATTRIBUTE_NAMES, Selection
from daggerfleet._transport.episode_attributes import make_episode_attributes
from daggerfleet.errors import InvalidInput
from daggerfleet.spaces import Array
from daggerfleet.v1.data_pb2 import EpisodeAttributes


def _convert_to_text(value: Any) -> str:
    return value.decode() if isinstance(value, bytes) else "" if value is None else str(value)


def _parse_tags(text: str) -> list[Any]:
    """`text` is a JSON list, or names that commas or semicolons separate."""
    if text.startswith("["):
        return list(json.loads(text))
    return [name.strip() for name in text.replace(";", ",").split(",") if name.strip()]


def _find_changes(episodes: Array, values: Array) -> Iterator[tuple[int, Any]]:
    """Yields the episode and the value of each row that differs from the previous row."""
    is_change = np.ones(len(values), bool)
    is_change[1:] = (episodes[1:] != episodes[:-1]) | (values[1:] != values[:-1])
    return zip(episodes[is_change].tolist(), values[is_change].tolist(), strict=True)


class EpisodeUpdates:
    """An episode has the first task and the first tags of its rows, and succeeded if any did."""

    def __init__(self, selection: Selection) -> None:
        self._selection = selection
        self._attributes: dict[int, dict[str, Any]] = {}
        self._changed_episodes: set[int] = set()
        self._warnings: set[str] = set()

    def add_chunk(self, chunk: Chunk) -> None:
        episodes = chunk[EPISODE_NUMBER]
        for episode in np.unique(episodes).tolist():
            if episode not in self._attributes:
                declared = self._selection.dataset.episode_attributes.get(episode, {})
                self._attributes[episode] = {}
                for name, value in declared.items():
                    self._set_attribute(episode, name, value)
        for name in ATTRIBUTE_NAMES:
            if array_name := self._selection.array_by_column.get(name):
                for episode, value in _find_changes(episodes, chunk[array_name].ravel()):
                    self._add_value(episode, name, value)

    def take_updates(self) -> list[EpisodeAttributes]:
        """Returns the attributes of the episodes that changed since the last call."""
        updates = []
        for episode in sorted(self._changed_episodes):
            try:
                updates.append(make_episode_attributes(episode, **self._attributes[episode]))
            except InvalidInput as error:
                raise InvalidInput(f"episode {episode}, {error}") from None
        self._changed_episodes.clear()
        return updates

    def list_warnings(self) -> list[str]:
        return sorted(self._warnings)

    def _add_value(self, episode: int, name: str, value: Any) -> None:
        current = self._attributes[episode].get(name)
        if name == "success":
            if value in (0, 1):
                if value != current and not current:
                    self._set_attribute(episode, name, value)
            elif value is not None and value == value:  # NaN is an unknown outcome.
                self._warnings.add("Left out the values of `success` that are not true or false.")
        elif text := _convert_to_text(value):
            if current is None:
                self._set_attribute(episode, name, text if name == "task" else _parse_tags(text))
            elif name == "task" and text != current:
                self._warnings.add("The task changes within some episodes, which keep their first.")

    def _set_attribute(self, episode: int, name: str, value: Any) -> None:
        if value is not None and name in ATTRIBUTE_NAMES:
            self._attributes[episode][name] = value
            self._changed_episodes.add(episode)
