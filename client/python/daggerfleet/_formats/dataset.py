"""The description of a dataset on disk, which every reader returns."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from daggerfleet.errors import InvalidInput
from daggerfleet.import_report import format_names
from daggerfleet.spaces import Array, Field, Spaces

EXTRA_PREFIX = "daggerfleet."
"""Data that a format has no field for is exported under this prefix, and restored on import."""
EXTRA_COLUMNS = (
    "action",
    "labelled",
    "masked",
    "expert_in_control",
    "control_mode",
    "doubt",
    "step",
    "time",
    "failed",
    "terminated",
    "truncated",
)
"""The columns that neither Minari nor LeRobot can represent exactly."""
EPISODE_NUMBER = "#episode"
"""Every chunk has this array. Its values count from 0, and none is skipped."""
LAST_STEP = "#last_step"
"""The chunks of `read_episode_chunks` have this boolean array."""

Chunk = dict[str, Array]
"""Consecutive rows, by array name."""

_NAMES_BY_COMMON_COLUMN = {
    "intervention": ("intervention", "interventions", "is_intervention", "intervened"),
    "success": ("success", "successes", "is_success"),
}


@dataclass
class Dataset:
    """Named arrays with one row for each step, and their default meaning. It holds no rows."""

    format_name: str
    array_names: Sequence[str]
    """Everything in the file. Chunks may also have "#NAME", which is derived from NAME."""
    read_chunks: Callable[[Sequence[str], int], Iterator[Chunk]]
    """Takes array names and the maximum number of rows in a chunk, and starts at the first row.

    In a masked array of labels, the masked elements are executed actions but not the expert's.
    """
    row_count: int | None
    """None if it is not known before reading."""
    observation_keys: Mapping[str, str]
    """The default observation: for each array, its key in a Dict space."""
    label_names: Sequence[str]
    """The default label: the concatenation of these arrays."""
    array_by_column: dict[str, str] = field(default_factory=dict)
    """The arrays of the other dataset columns, and of `intervention`, `success`, `task`, `tags`."""
    structural_names: dict[str, str] = field(default_factory=dict)
    """The arrays that the reader itself interprets: for each, the column that it gives, or ""."""
    unkeyed_name: str | None = None
    """The default observation array that needs no key if it is the whole observation."""
    element_names: Mapping[str, Sequence[str]] = field(default_factory=dict)
    declared_fields: dict[str, Field] = field(default_factory=dict)
    """By array name, for the arrays whose space the file stores. The keys are not used."""
    episode_attributes: Mapping[int, Mapping[str, Any]] = field(default_factory=dict)
    """By episode number: the keyword arguments `success`, `task` and `tags`."""
    has_timestamp: bool = False
    """`time` is another program's timestamp, which is not part of an import's identity."""
    warnings: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        """Finds the arrays that have the same name and meaning in many formats."""
        for column, candidates in _NAMES_BY_COMMON_COLUMN.items():
            for name in self.array_names:
                is_match = name.replace("/", ".").rpartition(".")[2].lower() in candidates
                if is_match and not name.startswith("next_") and name not in self.observation_keys:
                    self.array_by_column.setdefault(column, name)

    def declare_spaces(self, spaces: Spaces, array_by_key: Mapping[str, str]) -> None:
        """Makes `spaces` the default. `array_by_key` names the array of each observation field."""
        self.observation_keys = {
            array_by_key[field.key]: field.key or "observation" for field in spaces.observation
        }
        self.unkeyed_name = array_by_key.get("")
        self.declared_fields = {array_by_key[field.key]: field for field in spaces.observation}
        self.declared_fields[self.label_names[0]] = spaces.action


@dataclass
class Episode:
    """One episode of a format that stores each episode separately."""

    name: str
    """For error messages."""
    arrays: Mapping[str, Any]
    """Each supports `len` and slicing, and reads its rows only when it is sliced."""


class RowView:
    """A range of the rows of an array, which are optionally converted when they are sliced."""

    def __init__(
        self, rows: Any, indices: range, convert_row: Callable[[Any], Array] | None = None
    ) -> None:
        self._rows, self._indices, self._convert_row = rows, indices, convert_row

    def __len__(self) -> int:
        return len(self._indices)

    def __getitem__(self, selection: slice) -> Array:
        indices = self._indices[selection]
        rows = self._rows[indices.start : indices.stop]
        if self._convert_row is None:
            return np.asarray(rows)
        return np.stack([self._convert_row(row) for row in rows])


def count_rows(arrays: Mapping[str, Any], names: Sequence[str]) -> int:
    """Returns the common length of the named arrays, or raises InvalidInput."""
    if missing := [name for name in names if name not in arrays]:
        raise InvalidInput(f"expected the arrays {format_names(missing)}")
    lengths = [len(arrays[name]) if getattr(arrays[name], "ndim", 1) else None for name in names]
    for name, length in zip(names, lengths, strict=True):
        if length is None or length != lengths[-1]:
            expected = f"{lengths[-1]} rows, like {names[-1]!r}" if length is not None else "rows"
            raise InvalidInput(f"column {name!r}: expected {expected}, got {length or 'none'}")
    return lengths[0] or 0


def read_episode_chunks(
    episodes: Iterable[Episode], names: Sequence[str], max_row_count: int
) -> Iterator[Chunk]:
    """Implements `Dataset.read_chunks`. Episodes without steps get no number."""
    stored_names = [name for name in names if name != LAST_STEP]
    number = 0
    for episode in episodes:
        try:
            length = count_rows(episode.arrays, stored_names)
            for start in range(0, length, max_row_count):
                rows = slice(start, min(start + max_row_count, length))
                chunk = {name: episode.arrays[name][rows] for name in stored_names}
                chunk[LAST_STEP] = np.arange(rows.start, rows.stop) == length - 1
                yield chunk | {EPISODE_NUMBER: np.full(rows.stop - start, number)}
        except (InvalidInput, OSError, ValueError) as error:
            raise InvalidInput(f"{episode.name}: {error}") from error
        number += length > 0


def sort_by_numeric_suffix(names: Iterable[str]) -> list[str]:
    """Sorts names such as `demo_2` before `demo_10`."""
    return sorted(names, key=lambda name: int(name.rpartition("_")[2]))


def join_relative_path(directory: Path, relative_path: str) -> Path:
    """Joins a path from a dataset's metadata, or raises InvalidInput if it leaves `directory`."""
    if Path(relative_path).is_absolute() or ".." in Path(relative_path).parts:
        raise InvalidInput(f"expected a path within the dataset, got {relative_path!r}")
    return directory / relative_path


def check_files_exist(directory: Path, paths: Iterable[Path], kind: str, hint: str = "") -> None:
    """Raises InvalidInput with the missing `paths`, which are called `kind`."""
    missing = [path for path in dict.fromkeys(paths) if not path.is_file()]
    if missing:
        names = format_names([str(path.relative_to(directory)) for path in missing])
        raise InvalidInput(f"the dataset is missing the {kind} {names}{hint}")
