"""Decides which arrays of a dataset become which columns of a run."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import chain
from typing import Any

from daggerfleet._formats.dataset import Chunk, Dataset
from daggerfleet.errors import InvalidInput
from daggerfleet.import_report import format_names
from daggerfleet.spaces import Spaces

ATTRIBUTE_NAMES = "success", "task", "tags"
"""The keys of `array_by_column` that describe a row's episode."""
_CHUNK_BYTES = 8 << 20
_MAX_CHUNK_ROWS = 1 << 16
# They describe the default label, so they do not apply to one that the user selects.
_LABEL_COLUMNS = "labelled", "masked"


@dataclass(frozen=True)
class ColumnOptions:
    """The options of `Client.import_data` that every format has."""

    observation: str | Sequence[str] | Mapping[str, str | Sequence[str]] | None = None
    label: str | Sequence[str] | None = None
    intervention: str | bool | None = None
    label_type: str | None = None

    def __post_init__(self) -> None:
        if self.label_type not in (None, "classes", "numbers"):
            raise InvalidInput(
                f"label_type: expected 'classes' or 'numbers', got {self.label_type!r:.60}"
            )
        if not isinstance(self.intervention, str | None) and self.intervention is not False:
            raise InvalidInput(
                f"intervention: expected a column name or False, got {self.intervention!r:.60}"
            )


@dataclass
class Selection:
    """The arrays of `dataset` that an import reads."""

    dataset: Dataset
    options: ColumnOptions
    tensors: dict[str, list[str]]
    """For each observation column and for `label`: the arrays that are concatenated."""
    array_by_column: dict[str, str]
    """As in `Dataset`, but `intervention` has become `expert_in_control`."""
    labels_only_interventions: bool
    """The label is the executed action, which is the expert's only where `expert_in_control`."""
    first_row: Chunk

    def list_array_names(self) -> list[str]:
        """The label is last."""
        names = [*self.array_by_column.values(), *chain(*self.tensors.values())]
        return list(dict.fromkeys(reversed(names)))[::-1]

    def read_chunks(self, names: Sequence[str] | None = None) -> Iterator[Chunk]:
        """Yields chunks of bounded size, by default with every selected array."""
        names = names or self.list_array_names()
        row_bytes = sum(self.first_row[name].nbytes for name in names)
        row_count = min(_CHUNK_BYTES // max(row_bytes, 1) + 1, _MAX_CHUNK_ROWS)
        return self.dataset.read_chunks(names, row_count)


def list_names(option: str, value: Any) -> list[str]:
    """Converts the value of an option that takes a name or a list of names."""
    is_iterable = hasattr(value, "__iter__") and not isinstance(value, str | set | Mapping)
    names = list(value) if is_iterable else [value]
    if not names or not all(isinstance(name, str) for name in names):
        raise InvalidInput(f"{option}: expected a name or a list of names, got {value!r:.60}")
    return names


def select_arrays(dataset: Dataset, options: ColumnOptions, spaces: Spaces | None) -> Selection:
    """`spaces` are those of the destination run, or None for a new run. Raises InvalidInput."""
    label = _select_label(dataset, options)
    observation = _select_observation(dataset, options, label)
    if spaces is not None:
        observation = _match_observation(dataset, observation, spaces, options)
    if not observation:
        raise _make_missing_error(dataset, "observation")
    tensors = {
        f"observation.{key}" if key else "observation": names
        for key, names in sorted(observation.items())
    }
    array_by_column, labels_only_interventions = _select_other_columns(dataset, options, label)
    selection = Selection(
        dataset, options, tensors | {"label": label}, array_by_column, labels_only_interventions, {}
    )
    first_row = selection.first_row = _read_first_row(dataset, selection.list_array_names())
    for name in chain(*selection.tensors.values()):
        if first_row[name].dtype.kind not in "biuf":
            raise InvalidInput(f"column {name!r}: expected numbers, got {first_row[name].dtype}")
    # A label that the user selected may be in another space than the executed action.
    label_size = sum(first_row[name].size for name in label)
    expected_sizes = {"action": label_size} if options.label is not None else {}
    # Other programs use these names for other data, such as a one-hot vector.
    expected_sizes |= dict.fromkeys(ATTRIBUTE_NAMES, 1)
    for column, size in expected_sizes.items():
        if column in array_by_column and first_row[array_by_column[column]].size != size:
            del array_by_column[column]
    return selection


def _read_first_row(dataset: Dataset, names: Sequence[str]) -> Chunk:
    chunks: Any = dataset.read_chunks(names, 1)
    with closing(chunks):
        first_row: Chunk | None = next(chunks, None)
    if first_row is None:
        raise InvalidInput("the dataset has no steps")
    return first_row


def _normalize_key(key: str) -> str:
    return key.replace("/", ".").removeprefix("observation.")


def _find_array(dataset: Dataset, key: str) -> str | None:
    """`key` is the name of an array, or its default key."""
    if key in dataset.array_names:
        return key
    aliases = [*dataset.observation_keys.items(), *((name, name) for name in dataset.array_names)]
    matches = (name for name, alias in aliases if _normalize_key(alias) == _normalize_key(key))
    return next(matches, None)


def _resolve_names(dataset: Dataset, option: str, value: Any) -> list[str]:
    names = []
    for key in list_names(option, value):
        if (name := _find_array(dataset, key)) is None:
            raise InvalidInput(
                f"{option}: expected some of {format_names(dataset.array_names)}, got {key!r}"
            )
        names.append(name)
    return names


def _make_missing_error(dataset: Dataset, option: str) -> InvalidInput:
    return InvalidInput(
        f"no array is recognized as the {option}; pass {option}= with some of "
        f"{format_names(dataset.array_names)}"
    )


def _select_label(dataset: Dataset, options: ColumnOptions) -> list[str]:
    if options.label is not None:
        return _resolve_names(dataset, "label", options.label)
    if not dataset.label_names:
        raise _make_missing_error(dataset, "label")
    return list(dataset.label_names)


def _select_observation(
    dataset: Dataset, options: ColumnOptions, label: Sequence[str]
) -> dict[str, list[str]]:
    """Returns the arrays of each key, in the order in which the user listed them."""
    if isinstance(options.observation, Mapping):
        return {
            key: _resolve_names(dataset, "observation", options.observation[key])
            for key in list_names("observation", list(options.observation))
        }
    if options.observation is None:
        names = [name for name in dataset.observation_keys if name not in label]
    else:
        names = _resolve_names(dataset, "observation", options.observation)
    is_unkeyed = names == [dataset.unkeyed_name] or not dataset.observation_keys.keys() & names
    if len(names) == 1 and is_unkeyed:
        return {"": names}
    observation = {
        dataset.observation_keys.get(name, name.removeprefix("observation.")): [name]
        for name in names
    }
    if len(observation) != len(names):
        raise InvalidInput(f"observation: expected distinct keys, got {format_names(names)}")
    return observation


def _match_observation(
    dataset: Dataset, observation: dict[str, list[str]], spaces: Spaces, options: ColumnOptions
) -> dict[str, list[str]]:
    """Returns the arrays of each key of `spaces`."""
    names = list(chain(*observation.values()))
    is_selected = options.observation is not None
    if len(spaces.observation) == 1 and (len(names) == 1 or (is_selected and spaces.single_field)):
        key = spaces.observation[0].key
        if is_selected or not key or list(observation) == [""]:
            return {key: names}
    if spaces.single_field and names:
        first_row, size = _read_first_row(dataset, names), math.prod(spaces.single_field.shape)
        if len(matches := [name for name in names if first_row[name].size == size]) == 1:
            return {"": matches}
    names_by_key = {_normalize_key(key): arrays for key, arrays in observation.items()}
    matched = {}
    for field in spaces.observation:
        if arrays := names_by_key.pop(_normalize_key(field.key), None):
            matched[field.key] = arrays
        elif field.key and (name := _find_array(dataset, field.key)):
            matched[field.key] = [name]
    has_unused_selection = is_selected and not set(names) <= set(chain(*matched.values()))
    if len(matched) < len(spaces.observation) or has_unused_selection:
        expected = [field.column_name for field in spaces.observation]
        example = "[NAME, ...]" if spaces.single_field else "{KEY: NAME, ...}"
        raise InvalidInput(
            f"observation: the run has {expected}, but the data has {names or dataset.array_names}"
            f"; select the arrays with observation={example}"
        )
    return matched


def _select_other_columns(
    dataset: Dataset, options: ColumnOptions, label: Sequence[str]
) -> tuple[dict[str, str], bool]:
    """Returns `Selection.array_by_column` and `Selection.labels_only_interventions`."""
    columns = dict(dataset.array_by_column)
    if list(label) != list(dataset.label_names):
        columns = {column: name for column, name in columns.items() if column not in _LABEL_COLUMNS}
    intervention = columns.pop("intervention", None)
    if options.intervention is False or options.intervention == "none":
        return columns, False
    if options.intervention is not None:
        intervention = _resolve_names(dataset, "intervention", options.intervention)[0]
        columns.pop("control_mode", None)
        return columns | {"expert_in_control": intervention}, True
    if "expert_in_control" in columns:
        return columns, "labelled" not in columns and [columns.get("action")] == list(label)
    if intervention is not None:
        return columns | {"expert_in_control": intervention}, "labelled" not in columns
    return columns, False
