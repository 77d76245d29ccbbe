"""Reads robomimic's HDF5 datasets."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from daggerfleet._formats.dataset import (
    LAST_STEP,
    Chunk,
    Dataset,
    Episode,
    read_episode_chunks,
    sort_by_numeric_suffix,
)
from daggerfleet._formats.hdf5 import has_numeric_rows, list_arrays, open_hdf5
from daggerfleet.errors import InvalidInput
from daggerfleet.import_report import format_names


def is_robomimic_file(file: Any) -> bool:
    group = file.get("data")
    return hasattr(group, "keys") and all(hasattr(member, "keys") for member in group.values())


def _list_demo_names(file: Any, split: str | None) -> list[str]:
    if split is not None and split not in (splits := list(file.get("mask", ()))):
        raise InvalidInput(f"split: expected one of {splits}, got {split!r}")
    names = sort_by_numeric_suffix(file[f"mask/{split}"].asstr()[:] if split else file["data"])
    if missing := [name for name in names if name not in file["data"]]:
        raise InvalidInput(f"the split {split!r} has the missing demos {format_names(missing)}")
    if not names:
        raise InvalidInput("the dataset has no episodes")
    return names


def _read_task(data_group: Any) -> str | None:
    """LIBERO's files have an instruction. Others name only the environment."""
    for attribute, key in ("problem_info", "language_instruction"), ("env_args", "env_name"):
        if isinstance(task := json.loads(data_group.attrs.get(attribute, "{}")).get(key), str):
            return task
    return None


def _read_outcome(demo: Any) -> bool | None:
    """`dones` marks the successful steps or the last step or both, and success has the reward 1."""
    if "dones" not in demo or "rewards" not in demo:
        return None
    dones, rewards = demo["dones"][:], demo["rewards"][:]
    if dones[:-1].any() or (dones[-1:].any() and rewards[-1] >= 1):
        return True
    return None if dones.any() and rewards.any() else False


def open_robomimic(path: Path, split: str | None = None) -> Dataset:
    """`split` names a list of demos in the group `mask`."""
    with open_hdf5(path) as file:
        demo_names = _list_demo_names(file, split)
        arrays = list_arrays(file["data"][demo_names[0]])
        observation_keys = {
            name: name.removeprefix("obs/")
            for name, array in arrays.items()
            if name.startswith("obs/") and has_numeric_rows(array)
        }
        lengths = [len(file["data"][name].get("actions", ())) for name in demo_names]
        outcomes = [_read_outcome(file["data"][name]) for name in demo_names]
        task, declared_row_count = _read_task(file["data"]), file["data"].attrs.get("total", 0)

    def read_chunks(names: Sequence[str], max_row_count: int) -> Iterator[Chunk]:
        with open_hdf5(path) as file:
            episodes = (Episode(name, file["data"][name]) for name in demo_names)
            yield from read_episode_chunks(episodes, names, max_row_count)

    # Datasets without a success check have zeros in both columns, which does not mean failure.
    has_outcomes = any(outcomes)
    kept_outcomes = [outcome for outcome, length in zip(outcomes, lengths, strict=True) if length]
    dataset = Dataset(
        "robomimic",
        list(arrays),
        read_chunks,
        sum(lengths),
        observation_keys,
        label_names=["actions"] if "actions" in arrays else [],
        array_by_column={"truncated": LAST_STEP}
        | ({"reward": "rewards"} if "rewards" in arrays else {}),
        structural_names={"dones": "success"} if has_outcomes else {},
        episode_attributes={
            number: {"task": task, "success": outcome if has_outcomes else None}
            for number, outcome in enumerate(kept_outcomes)
        },
    )
    if split is None and declared_row_count > sum(lengths):
        dataset.warnings.append(
            f"The file declares {declared_row_count} steps, but has only {sum(lengths)}."
        )
    return dataset
