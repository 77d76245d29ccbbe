"""Converts the selected arrays of a dataset to validated batches of a run."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np

from daggerfleet._formats.content_hash import ContentHash
from daggerfleet._formats.dataset import EPISODE_NUMBER, Chunk
from daggerfleet._formats.episode_updates import EpisodeUpdates
from daggerfleet._formats.infer_spaces import concatenate_arrays
from daggerfleet._formats.selection import ATTRIBUTE_NAMES, Selection
from daggerfleet._formats.step_counter import StepCounter
from daggerfleet._transport.batches import (
    SCALAR_DTYPES,
    ControlMode,
    get_rows_per_chunk,
    split_into_batches,
)
from daggerfleet.errors import InvalidElement, InvalidInput
from daggerfleet.spaces import Array, Field, Spaces
from daggerfleet.v1.data_pb2 import Batch

_MAX_UPDATES_PER_BATCH = 256


def _make_fields(spaces: Spaces) -> dict[str, Field]:
    """Returns the field against which each column is validated."""
    dtypes = SCALAR_DTYPES | {"labelled": "bool", "expert_in_control": "bool"}
    fields = {name: Field("", "BOX", dtype, (), 0, 0) for name, dtype in dtypes.items()}
    fields |= {field.column_name: field for field in spaces.observation}
    return fields | {
        "label": spaces.action,
        "action": spaces.action,
        "masked": Field("", "BOX", bool, spaces.action.shape, 0, 1),
        "control_mode": Field("", "DISCRETE", "uint8", (), 0, max(ControlMode)),
    }


def _reshape_rows(values: Array, shape: tuple[int, ...]) -> Array:
    """Gives the rows `shape` if that cannot transpose them, and otherwise returns `values`."""
    actual, expected = (
        [size for size in sizes if size != 1] for sizes in (values.shape[1:], shape)
    )
    is_flattening = len(shape) == 1 and math.prod(actual) == shape[0]
    return values.reshape(len(values), *shape) if actual == expected or is_flattening else values


class Converter:
    """Makes one pass over a dataset. Row numbers in errors count from 0 over the whole dataset."""

    def __init__(
        self, selection: Selection, spaces: Spaces, element_orders: Mapping[str, Sequence[int]]
    ) -> None:
        self._selection, self._spaces, self._element_orders = selection, spaces, element_orders
        self._fields = _make_fields(spaces)
        self._steps = StepCounter()
        self._updates = EpisodeUpdates(selection)
        self.step_count = 0
        self.label_count = 0
        self.content_hash = ""
        """Set when `generate_batches` is exhausted."""

    @property
    def episode_count(self) -> int:
        return len(self._steps.lengths)

    def list_warnings(self) -> list[str]:
        return self._updates.list_warnings()

    def generate_batches(
        self, jpeg_quality: int, report_progress: Callable[[int], None]
    ) -> Iterator[Batch]:
        """May be called only once. Raises InvalidInput."""
        with ContentHash({"time"} if self._selection.dataset.has_timestamp else ()) as content_hash:
            for columns in self._generate_merged_columns():
                content_hash.update(columns)
                yield from split_into_batches(columns, self._spaces, jpeg_quality)
                updates = self._updates.take_updates()
                for start in range(0, len(updates), _MAX_UPDATES_PER_BATCH):
                    yield Batch(episodes=updates[start : start + _MAX_UPDATES_PER_BATCH])
                report_progress(self.step_count)
            self.content_hash = content_hash.finish()

    def convert_chunk(self, chunk: Chunk) -> dict[str, Array]:
        """Returns the columns to store, in the run's dtypes. Raises InvalidInput."""
        selection = self._selection
        columns = {
            column: self._check_column(column, chunk[name])
            for column, name in selection.array_by_column.items()
            if column not in ATTRIBUTE_NAMES
        }
        for column in selection.tensors.keys() - {"label"}:
            values = concatenate_arrays(chunk, selection.tensors[column])
            columns[column] = self._check_column(column, values)
        self._add_labels(concatenate_arrays(chunk, selection.tensors["label"]), columns)
        columns["episode"] = chunk[EPISODE_NUMBER].astype(np.int64)
        columns.setdefault("step", self._steps.count_steps(columns["episode"]))
        self._updates.add_chunk(chunk)
        self.step_count += len(columns["episode"])
        self.label_count += int(columns["labelled"].sum())
        return columns

    def _generate_merged_columns(self) -> Iterator[dict[str, Array]]:
        """Merges the chunks of short episodes, which would otherwise be a small batch each."""
        min_row_count = get_rows_per_chunk(self._spaces)
        parts: list[dict[str, Array]] = []
        first_row = 0
        for chunk in self._selection.read_chunks():
            parts.append(self.convert_chunk(chunk))
            if self.step_count - first_row >= min_row_count:
                yield _concatenate_columns(parts)
                parts, first_row = [], self.step_count
        if parts:
            yield _concatenate_columns(parts)

    def _add_labels(self, values: Array, columns: dict[str, Array]) -> None:
        """Adds `label`, and the columns that follow from it if the dataset does not have them."""
        action, row_count = self._spaces.action, len(values)
        is_masked = (
            np.ma.isMaskedArray(values) and self._selection.options.intervention is not False
        )
        mask, values = np.ma.getmaskarray(values), np.ma.getdata(values)
        labelled = columns.get("labelled", np.ones(row_count, bool))
        if is_masked:
            mask = self._check_column("masked", mask)
            labelled = ~mask.reshape(row_count, -1).all(axis=1)
            columns["masked"] = (mask.T & labelled).T
        if self._selection.labels_only_interventions:
            labelled = labelled & columns["expert_in_control"]
        if "labelled" in columns and not labelled.all():  # Those rows may hold anything, even NaN.
            labels = np.empty((row_count, *action.shape), action.dtype)
            labels[:] = action.make_neutral_value()
            labels[labelled] = self._check_column("label", values, labelled)
        else:
            labels = self._check_column("label", values)
        columns.setdefault("action", labels)
        if not labelled.all():
            labels = labels.copy()
            labels[~labelled] = action.make_neutral_value()
        columns.setdefault("expert_in_control", labelled)
        columns.update(label=labels, labelled=labelled)

    def _check_column(self, column: str, values: Array, is_checked: Array | None = None) -> Array:
        """Validates and returns the rows for which `is_checked` is true, by default all."""
        field, selection = self._fields[column], self._selection
        values = _reshape_rows(values, field.shape)
        order = self._element_orders.get("label" if column in ("action", "masked") else column)
        if order and values.shape[1:] == field.shape:
            values = values.reshape(len(values), -1)[:, order].reshape(values.shape)
        names = selection.tensors.get(column) or [selection.array_by_column.get(column, column)]
        name = f"column {column!r}" + (f" (from {', '.join(names)})" if names != [column] else "")
        if values.shape[1:] != field.shape and field.kind != "SPARSE_BINARY":
            raise InvalidInput(
                f"row {self.step_count}, {name}: expected the shape {field.shape}, "
                f"got {values.shape[1:]}"
            )
        rows = np.arange(len(values)) if is_checked is None else np.flatnonzero(is_checked)
        try:
            checked_values = values if is_checked is None else values[rows]
            return field.check_rows(checked_values, name)
        except InvalidElement as error:
            row, *element = error.index
            suffix = f" at element {element}" if element else ""
            raise InvalidInput(
                f"row {self.step_count + rows[row]}, {error.description}{suffix}"
            ) from None


def _concatenate_columns(parts: Sequence[dict[str, Array]]) -> dict[str, Array]:
    if len(parts) == 1:
        return parts[0]
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
