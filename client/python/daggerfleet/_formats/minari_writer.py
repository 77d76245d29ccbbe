"""Writes Minari's datasets, in its HDF5 format."""

import json
import logging
import os
import re
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from daggerfleet._formats.dataset import EXTRA_COLUMNS
from daggerfleet._formats.minari import (
    EXTRA_INFO_PREFIX,
    MINARI_NAME_BY_COLUMN,
    SPACES_KEY,
    get_array_name,
)
from daggerfleet._formats.optional import import_optional
from daggerfleet._formats.spool import Columns, Spool, merge_labels_and_actions
from daggerfleet.errors import InvalidInput
from daggerfleet.spaces import Field, Spaces

_DATASET_ID_PATTERN = re.compile(r"([-\w][-\w/]*[-\w]/)?[-\w]+-v\d+")

_logger = logging.getLogger("daggerfleet")


def _serialize_field(field: Field) -> dict[str, Any]:
    low, high = (np.broadcast_to(bound, field.shape) for bound in (field.low, field.high))
    space: dict[str, Any] = {"dtype": field.dtype.name}
    if field.kind in ("BOX", "SPARSE_BINARY"):
        bounds = {"low": low.tolist(), "high": high.tolist()}
        return space | {"type": "Box", "shape": field.shape} | bounds
    if field.kind == "MULTI_BINARY":
        size = field.shape[0] if len(field.shape) == 1 else field.shape
        return {"type": "MultiBinary", "n": size}
    counts, space["start"] = (high - low + 1).astype(int).tolist(), low.astype(int).tolist()
    if field.kind == "DISCRETE":
        return space | {"type": "Discrete", "n": counts}
    return space | {"type": "MultiDiscrete", "nvec": counts}


def _serialize_observation_space(spaces: Spaces) -> dict[str, Any]:
    if spaces.single_field:
        return _serialize_field(spaces.single_field)
    root: dict[str, Any] = {"type": "Dict", "subspaces": {}}
    for field in spaces.observation:
        *parent_keys, leaf_key = field.key.split("/")
        parent = root
        for key in parent_keys:
            parent = parent["subspaces"].setdefault(key, {"type": "Dict", "subspaces": {}})
        parent["subspaces"][leaf_key] = _serialize_field(field)
    return root


def prepare_minari_export(
    path: Path, dataset_id: str | None = None
) -> Callable[[Spool, Path], None]:
    """Minari requires the id to be the path below its root. Elsewhere the default is the name."""
    import_optional("h5py", "hdf5")
    root = Path(os.environ.get("MINARI_DATASETS_PATH", "~/.minari/datasets")).expanduser().resolve()
    is_in_root = path.resolve().is_relative_to(root)
    if dataset_id is None:
        dataset_id = path.resolve().relative_to(root).as_posix() if is_in_root else path.name
    if not _DATASET_ID_PATTERN.fullmatch(dataset_id):
        # With such a directory in its root, Minari cannot list any dataset.
        message = f"Minari needs a dataset id such as demos-v0 or lab/demos-v0, got {dataset_id!r}"
        if is_in_root or dataset_id != path.name:
            raise InvalidInput(message)
        _logger.warning("%s: %s", path, message)
    return partial(_write_minari, dataset_id=dataset_id)


def _write_episode(group: Any, chunks: Iterable[Columns], length: int, spaces: Spaces) -> None:
    start = 0
    for chunk in chunks:
        stop = start + len(chunk["label"])
        steps = {name: chunk[column].copy() for column, name in MINARI_NAME_BY_COLUMN.items()}
        steps["actions"] = merge_labels_and_actions(chunk)
        states = {
            get_array_name("observations", field): chunk[field.column_name]
            for field in spaces.observation
        }
        states |= {EXTRA_INFO_PREFIX + column: chunk[column] for column in EXTRA_COLUMNS}
        if stop == length:
            # Minari requires an episode to end, and the state after its last action.
            steps["truncations"][-1] |= not steps["terminations"][-1]
            states = {name: np.concatenate([rows, rows[-1:]]) for name, rows in states.items()}
        for name, rows in (steps | states).items():
            shape = length + (name in states), *rows.shape[1:]
            array = group[name] if start else group.create_dataset(name, shape, rows.dtype)
            array[start : start + len(rows)] = rows
        start = stop


def _write_minari(spool: Spool, directory: Path, dataset_id: str) -> None:
    (directory / "data").mkdir(parents=True)
    path, spaces = directory / "data/main_data.hdf5", spool.spaces
    with import_optional("h5py", "hdf5").File(path, "w") as file:
        for number, chunks in spool.read_episodes():
            group, length = file.create_group(f"episode_{number}"), spool.episode_lengths[number]
            group.attrs.update(spool.episode_attributes[number], id=number, total_steps=length)
            _write_episode(group, chunks, length, spaces)
    metadata = {
        "dataset_id": dataset_id,
        "minari_version": "0.5.0",
        "data_format": "hdf5",
        "jpeg_encoding": False,
        "total_episodes": len(spool.episode_lengths),
        "total_steps": spool.row_count,
        "dataset_size": round(path.stat().st_size / 1e6, 1),
        "description": "Exported from daggerfleet.",
        "observation_space": json.dumps(_serialize_observation_space(spaces)),
        "action_space": json.dumps(_serialize_field(spaces.action)),
        SPACES_KEY: spaces.describe(),
    }
    (directory / "data/metadata.json").write_text(json.dumps(metadata))
