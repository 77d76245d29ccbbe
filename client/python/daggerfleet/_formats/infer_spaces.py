"""Infers the spaces of a new run from the dataset that is imported into it."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from daggerfleet._formats.selection import Selection
from daggerfleet.errors import InvalidInput
from daggerfleet.spaces import Array, Field, Spaces

MAX_INFERRED_CLASS_COUNT = 64
"""Integer labels with a larger range are positions, such as a servo's ticks."""


def concatenate_arrays(chunk: Mapping[str, Array], names: Sequence[str]) -> Array:
    """Returns the only named array, or else the vectors of all their elements."""
    if len(names) == 1:
        return chunk[names[0]]
    vectors = [chunk[name].reshape(len(chunk[name]), -1) for name in names]
    if any(np.ma.isMaskedArray(vector) for vector in vectors):
        return np.ma.MaskedArray(np.ma.concatenate(vectors, axis=1))
    return np.concatenate(vectors, axis=1)


def infer_spaces(selection: Selection) -> Spaces:
    """Uses the spaces that the file declares. The result has no element names."""
    observation = [_infer_field(selection, name) for name in selection.tensors if name != "label"]
    return Spaces(observation, _infer_action_field(selection))


def _get_declared_field(selection: Selection, column: str) -> Field | None:
    """Returns None unless the file declares the space of each array, as it is read."""
    names, key = selection.tensors[column], column.partition(".")[2]
    fields = []
    for name in names:
        field = selection.dataset.declared_fields.get(name)
        if field is None or math.prod(field.shape) != selection.first_row[name].size:
            return None
        fields.append(field)
    first = fields[0]
    if len(fields) == 1:
        return Field(key, first.kind, first.dtype, first.shape, first.low, first.high)
    if any(field.kind != "BOX" or field.dtype != first.dtype for field in fields):
        return None
    low = np.concatenate([np.broadcast_to(field.low, field.shape).ravel() for field in fields])
    high = np.concatenate([np.broadcast_to(field.high, field.shape).ravel() for field in fields])
    return Field(key, "BOX", first.dtype, low.shape, low, high)


def _infer_field(selection: Selection, column: str) -> Field:
    if declared := _get_declared_field(selection, column):
        return declared
    values = concatenate_arrays(selection.first_row, selection.tensors[column])
    dtype = np.dtype(values.dtype.name)
    bounds = (0, np.iinfo(dtype).max) if dtype in (np.uint8, np.uint16) else (-np.inf, np.inf)
    return Field(column.partition(".")[2], "BOX", dtype, values.shape[1:], *bounds)


def _find_action_range(selection: Selection) -> tuple[Array, Array]:
    """Returns the extremes of each element of the labels and executed actions, including 0."""
    sources = [selection.tensors["label"]]
    if (action_name := selection.array_by_column.get("action")) and [action_name] not in sources:
        sources.append([action_name])
    low = high = np.zeros(())
    for names in sources:
        for chunk in selection.read_chunks(names):
            values = np.asarray(concatenate_arrays(chunk, names), np.float64)
            values = values.reshape(len(values), -1)
            low, high = np.fmin(low, np.fmin.reduce(values)), np.fmax(high, np.fmax.reduce(values))
    return low, high


def _infer_action_field(selection: Selection) -> Field:
    field, label_type = _infer_field(selection, "label"), selection.options.label_type
    if label_type is None and _get_declared_field(selection, "label"):
        return field
    if label_type != "classes" and field.dtype.kind == "f":
        return field
    low, high = _find_action_range(selection)
    high = np.maximum(high, low + 1)
    has_few_values = (high - low).max() < MAX_INFERRED_CLASS_COUNT
    if label_type == "classes" or (label_type is None and has_few_values):
        if (low % 1).any() or (high % 1).any():
            raise InvalidInput("label_type is 'classes', but the labels are not integers")
        return Field(
            "", "MULTI_DISCRETE" if field.shape else "DISCRETE", "int64", field.shape, low, high
        )
    dtype = "float32" if max(-low.min(), high.max()) <= 1 << 24 else "float64"
    return Field("", "BOX", dtype, field.shape or (1,), -np.inf, np.inf)
