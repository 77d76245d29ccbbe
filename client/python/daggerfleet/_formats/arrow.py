"""Conversion from Apache Arrow columns to NumPy arrays."""

from typing import Any

import numpy as np

from daggerfleet._formats.optional import import_optional
from daggerfleet.errors import InvalidInput
from daggerfleet.spaces import Array


def convert_arrow_column(column: Any, first_row: int = 0) -> Array:
    """Returns an array with an axis for each level of lists. Raises InvalidInput if ragged.

    `first_row` is the number of the column's first row in error messages.
    """
    arrow, shape = import_optional("pyarrow", "arrow"), [len(column)]
    values = column.combine_chunks() if isinstance(column, arrow.ChunkedArray) else column
    values = getattr(values, "storage", values)
    while hasattr(values.type, "value_type"):
        lengths = np.asarray(values.value_lengths().fill_null(0))
        if len(mismatches := np.flatnonzero(lengths != lengths[:1])):
            index = mismatches[0]
            row = first_row + index * shape[0] // len(values)
            raise InvalidInput(f"row {row}: expected {lengths[0]} values, got {lengths[index]}")
        shape.append(int(lengths[0]) if len(lengths) else 0)
        values = values.flatten()
    return np.asarray(values.to_numpy(zero_copy_only=False)).reshape(shape)


class ArrowRows:
    """An Arrow array whose slices are NumPy arrays."""

    def __init__(self, column: Any) -> None:
        self._column = column

    def __len__(self) -> int:
        return len(self._column)

    def __getitem__(self, rows: slice) -> Array:
        return convert_arrow_column(self._column[rows], rows.start)
