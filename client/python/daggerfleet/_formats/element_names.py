"""Matches the elements of a dataset's arrays to those of a run's fields by name."""

import math
from collections.abc import Sequence
from contextlib import suppress

from daggerfleet._formats.selection import Selection
from daggerfleet.errors import InvalidInput
from daggerfleet.spaces import Field, Spaces


def _normalize_name(name: str) -> str:
    return name.lower().replace(" ", "_").replace("-", "_")


def _get_element_names(selection: Selection, column: str) -> list[str]:
    """Returns the file's names for the elements of a tensor, or none unless all have one."""
    dataset, arrays = selection.dataset, selection.tensors[column]
    names: list[str] = []
    for array in arrays:
        size, declared = selection.first_row[array].size, dataset.declared_fields.get(array)
        array_names = dataset.element_names.get(array) or (declared.names if declared else ())
        if len(array_names) == size:
            names += array_names
        elif size == 1 and len(arrays) > 1:
            names.append(array)
        else:
            return []
    return names if len(set(map(_normalize_name, names))) == len(names) else []


def _find_order(
    column: str, expected: Sequence[str], actual: Sequence[str], is_selected: bool
) -> list[int] | None:
    index_by_name = {_normalize_name(name): index for index, name in enumerate(actual)}
    order = [index_by_name.get(_normalize_name(name)) for name in expected]
    is_reordered = any(index not in (None, position) for position, index in enumerate(order))
    if set(order) == set(range(len(actual))):
        return [index for index in order if index is not None] if is_reordered else None
    if is_selected and not is_reordered:
        return None
    raise InvalidInput(
        f"{column}: the run has the elements ({', '.join(expected)}), but the data has "
        f"({', '.join(actual)}); if they are the same and in this order, select the array with "
        f"{column.partition('.')[0]}="
    )


def match_element_names(
    selection: Selection, spaces: Spaces
) -> tuple[Spaces, dict[str, list[int]]]:
    """Returns `spaces` with the file's names where they had none, and how to reorder each column.

    Arrays without names keep their order. So do arrays that the user selected, if the field has
    other names. Raises InvalidInput for any other difference.
    """
    orders = {}

    def match_field(column: str, field: Field) -> Field:
        names = _get_element_names(selection, column)
        if len(names) != math.prod(field.shape):
            return field
        if not field.names:
            with suppress(InvalidInput):  # A field cannot store empty or very long names.
                return field.with_names(names)
            return field
        is_selected = getattr(selection.options, column.partition(".")[0]) is not None
        if order := _find_order(column, field.names, names, is_selected):
            orders[column] = order
        return field

    observation = [match_field(field.column_name, field) for field in spaces.observation]
    return Spaces(observation, match_field("label", spaces.action)), orders
