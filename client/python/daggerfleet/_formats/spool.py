"""A copy of a run's dataset in temporary files, which a writer can read episode by episode.

The server sends rows in their order of arrival, in which the episodes of workers are interleaved.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import Any, Literal

import numpy as np

from daggerfleet._formats.step_counter import StepCounter
from daggerfleet._transport.batch_reader import read_batch
from daggerfleet._transport.batches import get_row_size, make_schema
from daggerfleet.spaces import Array, Spaces
from daggerfleet.v1.data_pb2 import Batch, EpisodeAttributes

_CHUNK_BYTES = 8 << 20
_MAX_COLUMN_CHUNK_ROWS = 1 << 12
_INDEX_COLUMNS = (
    "source_index",  # Into `Spool.sources`.
    "number",  # Of the row's episode.
    "order",  # The rows' indices, sorted by episode.
)

Columns = dict[str, Array]


def _convert_attributes(attributes: EpisodeAttributes) -> dict[str, Any]:
    success = attributes.success if attributes.HasField("success") else None
    values = {"success": success, "task": attributes.task or None}
    tags = list(attributes.tags.names) or None
    return {name: value for name, value in (values | {"tags": tags}).items() if value is not None}


def merge_labels_and_actions(columns: Mapping[str, Array]) -> Array:
    """Returns each step's label, with the executed action for the elements that are unknown.

    Other tools cannot represent a missing label, so this is exported as their action.
    """
    is_known = (columns["labelled"] & ~columns["masked"].T).T
    merged: Array = np.where(is_known, columns["label"], columns["action"])
    return merged


class Spool:
    """Its memory grows only with the number of episodes, which are numbered from 0 in id order."""

    def __init__(self, spaces: Spaces, batches: Iterable[Batch], directory: Path) -> None:
        """Writes its files to `directory`, and replaces those of an earlier spool."""
        self.spaces = spaces
        self.row_count = 0
        self.report_progress: Callable[[int], None] = lambda _: None
        """Takes the number of rows that have been written. `read_episodes` calls it."""
        self._directory = directory
        self._schema = make_schema(spaces) | dict.fromkeys(_INDEX_COLUMNS, (np.dtype(np.int64), ()))
        self._file_names = {name: f"{index}.bin" for index, name in enumerate(self._schema)}
        source_indices, attributes, length_by_id = self._write_batches(batches)
        episode_ids = sorted(length_by_id)
        self.sources = list(source_indices)
        self.episode_lengths = [length_by_id[episode] for episode in episode_ids]
        self.episode_attributes = [attributes.get(episode, {}) for episode in episode_ids]
        """Each has those of the keys `success`, `task` and `tags` that are set."""
        self._write_order(np.array(episode_ids))

    def read_column(self, name: str) -> Iterator[Array]:
        """Yields chunks of a column in the order of arrival."""
        dtype, shape = self._schema[name]
        row_bytes = dtype.itemsize * math.prod(shape)
        row_count = min(_CHUNK_BYTES // row_bytes + 1, _MAX_COLUMN_CHUNK_ROWS)
        with (self._directory / self._file_names[name]).open("rb") as file:
            while data := file.read(row_count * row_bytes):
                yield np.frombuffer(data, dtype).reshape(-1, *shape)

    def read_episodes(self) -> Iterator[tuple[int, Iterator[Columns]]]:
        """Yields each episode's number, and its chunks, which have the columns of the schema."""
        for number, pairs in groupby(self._read_sorted_chunks(), key=itemgetter(0)):
            yield number, map(itemgetter(1), pairs)

    def _map_column(self, name: str, mode: Literal["r", "r+"] = "r") -> Array:
        """The pages that are accessed stay in memory until the result is deleted."""
        dtype, shape = self._schema[name]
        path = self._directory / self._file_names[name]
        return np.memmap(path, dtype, mode, shape=(self.row_count, *shape))

    def _write_batches(
        self, batches: Iterable[Batch]
    ) -> tuple[dict[str, int], dict[int, dict[str, Any]], dict[int, int]]:
        """Returns the index of each source, and each episode's attributes and length, by id."""
        source_indices: dict[str, int] = {}
        attributes, steps = {}, StepCounter()
        stored_names = list(make_schema(self.spaces))
        with ExitStack() as stack:
            files = {
                name: stack.enter_context((self._directory / file_name).open("wb"))
                for name, file_name in self._file_names.items()
            }
            for batch in batches:
                attributes.update(
                    {entry.episode: _convert_attributes(entry) for entry in batch.episodes}
                )
                if not batch.rows:
                    continue
                columns = read_batch(self.spaces, batch, stored_names)
                source_index = source_indices.setdefault(batch.source, len(source_indices))
                # This also allocates the other index columns, whose values are set later.
                columns |= dict.fromkeys(
                    _INDEX_COLUMNS, np.full(batch.rows, source_index, np.int64)
                )
                for name, file in files.items():
                    file.write(columns[name].data)
                steps.count_steps(columns["episode"])
                self.row_count += batch.rows
        return source_indices, attributes, steps.lengths

    def _write_order(self, episode_ids: Array) -> None:
        """A counting sort."""
        episode_starts = np.cumsum([0, *self.episode_lengths])
        steps, first_row = StepCounter(), 0
        for ids in self.read_column("episode"):
            rows, numbers = first_row + np.arange(len(ids)), np.searchsorted(episode_ids, ids)
            self._map_column("number", "r+")[rows] = numbers
            self._map_column("order", "r+")[episode_starts[numbers] + steps.count_steps(ids)] = rows
            first_row += len(ids)

    def _read_sorted_chunks(self) -> Iterator[tuple[int, Columns]]:
        """No chunk has rows of two episodes."""
        chunk_size = _CHUNK_BYTES // get_row_size(self.spaces) + 1
        for first_row in range(0, self.row_count, chunk_size):
            rows = np.array(self._map_column("order")[first_row : first_row + chunk_size])
            columns = {
                name: np.asarray(self._map_column(name)[rows]) for name in make_schema(self.spaces)
            }
            numbers, starts = np.unique(self._map_column("number")[rows], return_index=True)
            for number, start, end in zip(numbers, starts, [*starts[1:], None], strict=True):
                yield int(number), {name: values[start:end] for name, values in columns.items()}
            self.report_progress(first_row + len(rows))
