"""Reads trajectories saved by the `imitation` library, in its .npz and Arrow formats."""

import json
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from daggerfleet._formats.arrow import ArrowRows
from daggerfleet._formats.dataset import (
    Chunk,
    Dataset,
    Episode,
    RowView,
    check_files_exist,
    join_relative_path,
    read_episode_chunks,
)
from daggerfleet._formats.npy_archive import open_npy_archive
from daggerfleet._formats.optional import import_optional
from daggerfleet.errors import InvalidInput

IMITATION_NPZ_KEYS = frozenset({"obs", "acts", "indices", "terminal"})


def _make_episode(number: int, arrays: dict[str, Any], is_terminal: bool) -> Episode:
    """`arrays` has one more observation than actions, for the state after the last action."""
    if not arrays.keys() >= {"obs", "acts"}:
        raise InvalidInput(f"expected the columns obs and acts, got {list(arrays)}")
    is_last_step = np.arange(len(arrays["acts"])) == len(arrays["acts"]) - 1
    arrays["obs"] = RowView(arrays["obs"], range(len(arrays["obs"]) - 1))
    arrays["#terminal"] = is_last_step & is_terminal
    arrays["#truncated"] = is_last_step & (not is_terminal)
    return Episode(f"episode {number}", arrays)


def _make_dataset(
    array_names: Sequence[str],
    list_episodes: Callable[[], Iterator[Episode]],
    row_count: int | None,
) -> Dataset:
    def read_chunks(names: Sequence[str], max_row_count: int) -> Iterator[Chunk]:
        return read_episode_chunks(list_episodes(), names, max_row_count)

    columns = {"terminated": "#terminal", "truncated": "#truncated"}
    return Dataset(
        "imitation",
        array_names,
        read_chunks,
        row_count,
        observation_keys={"obs": "obs"},
        label_names=["acts"],
        array_by_column=columns | ({"reward": "rews"} if "rews" in array_names else {}),
        structural_names={"indices": "episode"} if "indices" in array_names else {},
        unkeyed_name="obs",
    )


def open_imitation_npz(path: Path) -> Dataset:
    """The file must have IMITATION_NPZ_KEYS."""
    with open_npy_archive(path) as arrays:
        array_names, row_count = list(arrays), len(arrays["acts"])
        starts, terminals = [0, *arrays["indices"][()].tolist()], arrays["terminal"][()].tolist()
        if len(terminals) != len(starts) or (np.diff([*starts, row_count]) < 0).any():
            raise InvalidInput("expected ascending `indices`, and one more value in `terminal`")
        if len(arrays["obs"]) != row_count + len(starts):
            raise InvalidInput(
                f"column 'obs': expected {row_count + len(starts)} rows, which is one more than "
                f"the actions of each episode, got {len(arrays['obs'])}"
            )

    def list_episodes() -> Iterator[Episode]:
        with open_npy_archive(path) as arrays:
            step_arrays = {
                name: rows for name, rows in arrays.items() if rows.shape[:1] == (row_count,)
            }
            for number, (start, end) in enumerate(
                zip(starts, [*starts[1:], row_count], strict=True)
            ):
                views = {
                    name: RowView(rows, range(start, end)) for name, rows in step_arrays.items()
                }
                views["obs"] = RowView(arrays["obs"], range(start + number, end + number + 1))
                yield _make_episode(number, views, bool(terminals[number]))

    return _make_dataset(array_names, list_episodes, row_count)


def open_imitation_arrow(directory: Path) -> Dataset:
    arrow = import_optional("pyarrow", "arrow")
    entries = json.loads((directory / "state.json").read_bytes())["_data_files"]
    paths = [join_relative_path(directory, entry["filename"]) for entry in entries]
    check_files_exist(directory, paths, "Arrow files")

    def read_record_batches() -> Iterator[Any]:
        for path in paths:
            with arrow.memory_map(str(path)) as file:
                yield from arrow.ipc.open_stream(file)

    def list_episodes() -> Iterator[Episode]:
        rows = ((batch, row) for batch in read_record_batches() for row in range(len(batch)))
        for number, (batch, row) in enumerate(rows):
            names = [field.name for field in batch.schema if hasattr(field.type, "value_type")]
            arrays = {name: ArrowRows(batch[name][row].values) for name in names}
            yield _make_episode(number, arrays, batch["terminal"][row].as_py())

    array_names = next((batch.schema.names for batch in read_record_batches()), None)
    if array_names is None:
        raise InvalidInput("the dataset has no steps")
    return _make_dataset(array_names, list_episodes, None)
