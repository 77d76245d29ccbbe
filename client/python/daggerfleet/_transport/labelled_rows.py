"""Converts the arguments of `Run.add` and `Run.score` to batches, a slice at a time."""

import time
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any, TypeVar

import numpy as np

from daggerfleet._transport.batches import get_row_size, number_steps, split_into_batches
from daggerfleet.errors import InvalidElement, InvalidInput
from daggerfleet.spaces import Array, Field, Spaces, check_row_count
from daggerfleet.v1.data_pb2 import Batch, EpisodeAttributes

_Checked = TypeVar("_Checked")

# Validation makes several temporary copies of this many bytes.
_SLICE_BYTES = 8 << 20


class _ColumnSource:
    """The user's values for one column, which may be larger than memory, as in a memmap."""

    def __init__(self, values: Any, name: str) -> None:
        if hasattr(values, "tocsr"):  # A SciPy sparse matrix.
            values = values.tocsr()
        try:
            self.row_count: int = values.shape[0] if hasattr(values, "tocsr") else len(values)
        except TypeError:
            raise InvalidInput(
                f"{name}: expected a sequence with one value for each row, got {values!r:.60}"
            ) from None
        is_sliceable = hasattr(values, "shape") or isinstance(values, list | tuple | str | Mapping)
        self._values = values if is_sliceable else list(values)

    def check_slice(self, rows: slice, check: Callable[[Any], _Checked]) -> _Checked:
        """Returns `check` of the rows. The index in an error refers to the whole column."""
        is_whole = rows.start == 0 and rows.stop >= self.row_count
        try:
            return check(self._values if is_whole else self._values[rows])
        except InvalidElement as error:
            error.index = (error.index[0] + rows.start, *error.index[1:])
            error.args = (f"{error.description} at index {list(error.index)}",)
            raise


class LabelledRows:
    """Observations and their labels. Elements are validated as their batches are generated."""

    def __init__(self, spaces: Spaces, observations: Any, labels: Any) -> None:
        """Raises InvalidInput unless all columns have the same number of rows."""
        self._spaces = spaces
        self._observations: dict[Field, _ColumnSource] = {}
        for field in spaces.observation:
            if field.key and isinstance(observations, list | np.ndarray):
                values = [field.extract(row) for row in observations]
            else:
                values = field.extract(observations)
            self._observations[field] = _ColumnSource(values, field.column_name)
        self._labels = _ColumnSource(labels, "label")
        self._row_count = self._observations[spaces.observation[0]].row_count
        for field, source in self._observations.items():
            if source.row_count != self._row_count:
                raise InvalidInput(
                    f"{field.column_name}: expected {self._row_count} rows, got {source.row_count}"
                )
        check_row_count("label", self._labels.row_count, self._row_count)

    def generate_scoring_batches(self) -> Iterator[Batch]:
        for _, columns in self._generate_slices():
            yield from split_into_batches(columns, self._spaces)

    def generate_demonstration_batches(
        self, episode_ids: Any, attributes: EpisodeAttributes | None, jpeg_quality: int
    ) -> Iterator[Batch]:
        """Yields steps that the expert controls. Each episode gets a copy of `attributes`."""
        if episode_ids is None:
            episode_ids = np.zeros(self._row_count, np.int64)
        episode_ids = Field("", "BOX", "int64", (), 0, 0).check_rows(episode_ids, "episodes")
        check_row_count("episodes", len(episode_ids), self._row_count)
        (episodes, steps), now, start = number_steps(episode_ids), time.time(), 0
        for rows, columns in self._generate_slices():
            columns["action"], columns["expert_in_control"] = columns["label"], columns["labelled"]
            columns["episode"], columns["step"] = episodes[rows], steps[rows]
            columns["time"] = np.full(len(columns["step"]), now)
            for batch in split_into_batches(columns, self._spaces, jpeg_quality):
                batch_rows, start = slice(start, start + batch.rows), start + batch.rows
                if attributes is not None:
                    for episode in episodes[batch_rows][steps[batch_rows] == 0].tolist():
                        attributes.episode = episode
                        batch.episodes.append(attributes)
                yield batch

    def _generate_slices(self) -> Iterator[tuple[slice, dict[str, Array]]]:
        size = max(1, _SLICE_BYTES // get_row_size(self._spaces))
        for start in range(0, max(self._row_count, 1), size):
            rows = slice(start, start + size)
            columns = {
                field.column_name: source.check_slice(
                    rows, partial(field.check_rows, name=field.column_name)
                )
                for field, source in self._observations.items()
            }
            columns |= self._labels.check_slice(rows, self._spaces.action.check_labels)
            yield rows, columns | {"labelled": np.ones(len(columns["label"]), bool)}
