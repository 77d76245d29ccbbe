"""Interprets files in which each array has the rows of all episodes: NumPy's, and D4RL's HDF5."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from daggerfleet._formats.dataset import (
    EPISODE_NUMBER,
    EXTRA_COLUMNS,
    Chunk,
    Dataset,
    count_rows,
)
from daggerfleet.errors import InvalidInput
from daggerfleet.spaces import Array

Arrays = Mapping[str, Any]
"""Each has `shape`, `ndim` and `dtype`, and supports `len`, slicing, and `[()]` for all values."""

# A column is read from the first of these names that the file has, in any letter case.
_NAMES_BY_COLUMN = {name: (name,) for name in EXTRA_COLUMNS} | {
    "observation": ("observation", "observations", "obs", "states", "state"),
    "label": ("label", "labels", "expert_actions", "expert_action"),
    "action": ("action", "actions", "acts", "act"),
    "reward": ("reward", "rewards", "rews"),
    "terminated": (
        "terminated",
        "terminations",
        "terminals",
        "dones",
        "terminal",
        "done",
        "is_terminal",
    ),
    "truncated": ("truncated", "truncations", "timeouts"),
    "timestamp": ("timestamp", "timestamps"),
    "task": ("task", "tasks", "task_index", "task_id"),
    "tags": ("tags",),
    "episode_ids": ("episode", "episodes", "episode_index", "episode_id", "episode_ids"),
    "episode_ends": ("episode_ends", "meta/episode_ends"),
    "episode_lengths": ("episode_lengths", "traj_lengths"),
    "episode_starts": ("episode_starts", "is_first"),
    "last_steps": ("is_last",),
}
_EPISODE_COLUMNS = "episode_ids", "episode_ends", "episode_lengths", "episode_starts", "last_steps"
_SCANNED_ROWS = 1 << 16
# The year 5138 in Unix seconds. A larger timestamp is in milliseconds or a smaller unit.
_MAX_TIMESTAMP = 1e11


def _find_columns(names: Sequence[str]) -> dict[str, str]:
    name_by_lowercase = {name.lower(): name for name in reversed(names)}
    columns = {}
    for column, candidates in _NAMES_BY_COLUMN.items():
        if matches := [name for name in candidates if name in name_by_lowercase]:
            columns[column] = name_by_lowercase[matches[0]]
    if "expert_in_control" not in columns:
        # In another program's file, this name means something else, such as position control.
        columns.pop("control_mode", None)
    return columns


def _scan_array(array: Any) -> Iterator[tuple[int, Array]]:
    """Yields the first row and the values of each chunk of a column of scalars."""
    for start in range(0, len(array), _SCANNED_ROWS):
        yield start, array[start : start + _SCANNED_ROWS].ravel()


def _find_set_rows(array: Any) -> Array:
    parts = (start + np.flatnonzero(values) for start, values in _scan_array(array))
    return np.concatenate([np.empty(0, np.int64), *parts])


def _find_episode_ends(arrays: Arrays, columns: Mapping[str, str], row_count: int) -> Array:
    """Returns the ascending, exclusive ends of the episodes that have steps."""
    if name := columns.get("episode_ends") or columns.get("episode_lengths"):
        ends = arrays[name][()].ravel()
        ends = ends if "episode_ends" in columns else np.cumsum(ends)
        if not len(ends) or ends[-1] != row_count or (np.diff(ends, prepend=0) < 0).any():
            raise InvalidInput(
                f"column {name!r}: expected consecutive episodes that end at row {row_count}, got "
                f"the ends {np.array2string(ends, threshold=8)}"
            )
    elif name := columns.get("episode_starts"):
        starts = arrays[name]
        has_flags = starts.shape[:1] == (row_count,) and starts[:_SCANNED_ROWS].max() <= 1
        ends = _find_set_rows(starts) if has_flags else starts[()].ravel()
        if starts.dtype == bool and not has_flags:
            raise InvalidInput(f"column {name!r}: expected {row_count} rows, got {starts.size}")
        if not ((ends >= 0) & (ends <= row_count)).all():
            raise InvalidInput(f"column {name!r}: expected row indices from 0 to {row_count}")
    else:
        flags = [
            columns[key] for key in ("last_steps", "terminated", "truncated") if key in columns
        ]
        ends = np.concatenate([[0], *(_find_set_rows(arrays[name]) + 1 for name in flags)])
    return np.unique(np.concatenate([[0, row_count], ends]).astype(np.int64))[1:]


def _list_episode_ids(name: str, array: Any, row_count: int) -> Array:
    if array.shape not in ((row_count,), (row_count, 1)):
        raise InvalidInput(f"column {name!r}: expected {row_count} ids, got shape {array.shape}")
    ids: Array = np.unique(np.concatenate([np.unique(values) for _, values in _scan_array(array)]))
    if ids.dtype.kind == "f" and np.isnan(ids).any():
        raise InvalidInput(f"column {name!r}: expected episode ids, got nan")
    return ids


def _has_seconds(array: Any) -> bool:
    is_scalar = array.ndim > 0 and array.size == len(array) > 0 and array.dtype.kind in "iuf"
    return is_scalar and bool(abs(array[:1].item()) < _MAX_TIMESTAMP)


class _EpisodeIndex:
    """Finds the episode number of each row."""

    def __init__(self, arrays: Arrays, columns: Mapping[str, str], row_count: int) -> None:
        self.id_name = columns.get("episode_ids")
        # The sorted ids, or else the ends.
        self._table = (
            _list_episode_ids(self.id_name, arrays[self.id_name], row_count)
            if self.id_name
            else _find_episode_ends(arrays, columns, row_count)
        )
        self.episode_count = len(self._table)

    def find_numbers(self, chunk: Chunk, start: int, stop: int) -> Array:
        """`chunk` has the rows from `start` to `stop` of the array `id_name`, if there is one."""
        if self.id_name:
            return np.searchsorted(self._table, chunk[self.id_name].ravel())
        return np.searchsorted(self._table, np.arange(start, stop), side="right")


class _FlatReader:
    def __init__(
        self, open_arrays: Callable[[], AbstractContextManager[Arrays]], columns: Mapping[str, str]
    ) -> None:
        self._open_arrays, self._columns = open_arrays, dict(columns)
        self._index: _EpisodeIndex | None = None
        self.attribute_names: set[str] = set()
        """These arrays may also have one value for each episode, or one for the whole file."""
        self.warnings: list[str] = []

    def read_chunks(self, names: Sequence[str], max_row_count: int) -> Iterator[Chunk]:
        with self._open_arrays() as arrays:
            step_names = [name for name in names if name not in self.attribute_names]
            if not (row_count := count_rows(arrays, step_names)):
                return
            index = self._index = self._index or _EpisodeIndex(arrays, self._columns, row_count)
            episode_values = {
                name: self._read_episode_values(name, arrays[name], index.episode_count)
                for name in self.attribute_names.intersection(names)
                if arrays[name].shape[:1] != (row_count,) or arrays[name].dtype.kind == "V"
            }
            row_names = {*names, *filter(None, [index.id_name])} - episode_values.keys()
            for start in range(0, row_count, max_row_count):
                stop = min(start + max_row_count, row_count)
                chunk = {name: arrays[name][start:stop] for name in row_names}
                numbers = chunk[EPISODE_NUMBER] = index.find_numbers(chunk, start, stop)
                yield chunk | {name: values[numbers] for name, values in episode_values.items()}

    def _read_episode_values(self, name: str, array: Any, episode_count: int) -> Array:
        if array.size in (1, episode_count) and array.dtype.kind != "V":
            return np.resize(array[()], episode_count)
        warning = f"Left out {name!r}, which does not have a value for each step or each episode."
        if warning not in self.warnings:
            self.warnings.append(warning)
        return np.full(episode_count, None)


def open_flat_arrays(
    format_name: str, open_arrays: Callable[[], AbstractContextManager[Arrays]]
) -> Dataset:
    """`open_arrays` is called for each pass over the file."""
    with open_arrays() as arrays:
        names = list(arrays)
        columns = _find_columns([name for name in names if arrays[name].dtype.kind != "V"])
        timestamp_name = columns.pop("timestamp", None)
        has_timestamp = False
        if timestamp_name and "time" not in columns and _has_seconds(arrays[timestamp_name]):
            columns["time"], has_timestamp = timestamp_name, True
        label_name = columns.pop("label", None) or columns.get("action")
        row_count = len(arrays[label_name]) if label_name and arrays[label_name].ndim else None
    reader = _FlatReader(open_arrays, columns)
    episode_names = [columns.pop(column) for column in _EPISODE_COLUMNS if column in columns]
    observation_keys = {
        name: name[len(prefix) :]
        for name in names
        for prefix in ("observation.", "observations/", "obs/")
        if name.startswith(prefix)
    }
    unkeyed_name = columns.pop("observation", None)
    if unkeyed_name and not observation_keys:
        observation_keys[unkeyed_name] = unkeyed_name
    dataset = Dataset(
        format_name,
        names,
        reader.read_chunks,
        row_count,
        observation_keys,
        label_names=[label_name] if label_name else [],
        array_by_column=columns,
        structural_names=dict.fromkeys(episode_names[:1], "episode"),
        unkeyed_name=unkeyed_name,
        has_timestamp=has_timestamp,
        warnings=reader.warnings,
    )
    reader.attribute_names = {columns[key] for key in ("success", "task", "tags") if key in columns}
    if not episode_names and not columns.keys() & {"terminated", "truncated"}:
        dataset.warnings.append(
            "No array marks the ends of episodes, so all steps are one episode."
        )
    return dataset
