"""Reads Minari's datasets, in its HDF5 format."""

import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from daggerfleet._formats.dataset import (
    EXTRA_PREFIX,
    Chunk,
    Dataset,
    Episode,
    RowView,
    check_files_exist,
    read_episode_chunks,
    sort_by_numeric_suffix,
)
from daggerfleet._formats.hdf5 import list_arrays, open_hdf5
from daggerfleet._formats.images import decode_image
from daggerfleet.errors import InvalidInput
from daggerfleet.spaces import Array, Field, Spaces

MINARI_NAME_BY_COLUMN = {
    "reward": "rewards",
    "terminated": "terminations",
    "truncated": "truncations",
}
SPACES_KEY = f"{EXTRA_PREFIX}spaces"
EXTRA_INFO_PREFIX = f"infos/{EXTRA_PREFIX}"


def _parse_space(space: Mapping[str, Any], key: str = "") -> Iterator[Field]:
    """Yields no field for a space that is not numeric, such as Text."""
    match space["type"]:
        case "Box":
            yield Field(key, "BOX", space["dtype"], space["shape"], space["low"], space["high"])
        case "Discrete":
            low = space["start"]
            yield Field(key, "DISCRETE", space["dtype"], (), low, low + space["n"] - 1)
        case "MultiDiscrete":
            low, counts = np.array(space["start"]), np.array(space["nvec"])
            yield Field(key, "MULTI_DISCRETE", space["dtype"], counts.shape, low, low + counts - 1)
        case "MultiBinary":
            yield Field(key, "MULTI_BINARY", "int8", np.ravel(space["n"]), 0, 1)
        case "Dict" | "Tuple":
            subspaces = space["subspaces"]
            items = subspaces.items() if isinstance(subspaces, dict) else enumerate(subspaces)
            for part, subspace in items:
                yield from _parse_space(subspace, f"{key}/{part}" if key else str(part))


def get_array_name(group_name: str, field: Field) -> str:
    return f"{group_name}/{field.key}" if field.key else group_name


def _list_episode_arrays(group: Any) -> dict[str, Any]:
    """Names a Tuple's members as a run does."""
    return {name.replace("/_index_", "/"): rows for name, rows in list_arrays(group).items()}


def _make_episode(group: Any, fields: Mapping[str, Field]) -> Episode:
    """Observations, and usually infos, have one more row than there are steps."""
    arrays, length = _list_episode_arrays(group), len(group["rewards"])
    for name, rows in arrays.items():
        if name.startswith("observations"):
            shape = fields[name].shape if name in fields else rows.shape[1:]

            def decode_jpeg(row: Array, shape: tuple[int, ...] = shape) -> Array:
                return decode_image(row.tobytes(), is_rgb=shape[2:] == (3,))

            is_jpeg = len(shape) > 1 and rows.ndim <= 2 and rows.shape[1:] != shape
            arrays[name] = RowView(rows, range(len(rows) - 1), decode_jpeg if is_jpeg else None)
        elif name.startswith("infos/") and rows.shape[:1] == (length + 1,):
            # The first info is that of the reset. An export instead repeats its last row.
            first_row = 0 if name.startswith(EXTRA_INFO_PREFIX) else 1
            arrays[name] = RowView(rows, range(first_row, first_row + length))
    return Episode(group.name.lstrip("/"), arrays)


def _read_attributes(group: Any) -> dict[str, Any]:
    attributes = {name: group.attrs.get(name) for name in ("success", "task", "tags")}
    return {name: np.asarray(value).tolist() for name, value in attributes.items()}


def _check_totals(metadata: Mapping[str, Any], lengths: Sequence[int]) -> None:
    for key, actual in ("total_episodes", len(lengths)), ("total_steps", sum(lengths)):
        if metadata.get(key, 0) > actual:
            raise InvalidInput(
                f"data is missing: metadata.json has {key} {metadata[key]}, but main_data.hdf5 "
                f"has {actual}"
            )
    if not lengths:
        raise InvalidInput("the dataset has no episodes")


def open_minari(directory: Path) -> Dataset:
    """`directory` contains metadata.json and main_data.hdf5."""
    metadata = json.loads((directory / "metadata.json").read_bytes())
    if (data_format := metadata.get("data_format", "hdf5")) != "hdf5":
        raise InvalidInput(f"data_format: expected Minari's hdf5 format, got {data_format}")
    path = directory / "main_data.hdf5"
    check_files_exist(directory, [path], "file")
    if SPACES_KEY in metadata:
        spaces = Spaces.from_json(metadata[SPACES_KEY])
        observation_fields, action_fields = spaces.observation, [spaces.action]
    else:
        observation_fields = list(_parse_space(json.loads(metadata["observation_space"])))
        action_fields = list(_parse_space(json.loads(metadata["action_space"])))
    observation = {get_array_name("observations", field): field for field in observation_fields}
    fields = observation | {get_array_name("actions", field): field for field in action_fields}
    with open_hdf5(path) as file:
        episode_names = sort_by_numeric_suffix(file)
        lengths = [len(file[name]["rewards"]) for name in episode_names]
        _check_totals(metadata, lengths)
        episode_names = [
            name for name, length in zip(episode_names, lengths, strict=True) if length
        ]
        array_names = list(_list_episode_arrays(file[episode_names[0]]))
        attributes = [_read_attributes(file[name]) for name in episode_names]

    def read_chunks(names: Sequence[str], max_row_count: int) -> Iterator[Chunk]:
        with open_hdf5(path) as file:
            episodes = (_make_episode(file[name], fields) for name in episode_names)
            yield from read_episode_chunks(episodes, names, max_row_count)

    extra_columns = {
        name.removeprefix(EXTRA_INFO_PREFIX): name
        for name in array_names
        if name.startswith(EXTRA_INFO_PREFIX)
    }
    if "observations/mission" in array_names and "observations/mission" not in fields:
        extra_columns["task"] = "observations/mission"  # MiniGrid's and BabyAI's instruction.
    return Dataset(
        "Minari",
        array_names,
        read_chunks,
        sum(lengths),
        observation_keys={name: field.key or "observation" for name, field in observation.items()},
        label_names=["actions"] if "actions" in fields else [],
        array_by_column=MINARI_NAME_BY_COLUMN | extra_columns,
        structural_names=dict.fromkeys(MINARI_NAME_BY_COLUMN.values(), ""),
        unkeyed_name="observations",
        declared_fields=fields,
        episode_attributes=dict(enumerate(attributes)),
    )
