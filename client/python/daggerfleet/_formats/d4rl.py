"""Reads D4RL's HDF5 files, and others that have one array for each column."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from daggerfleet._formats.dataset import Dataset
from daggerfleet._formats.flat_arrays import Arrays, open_flat_arrays
from daggerfleet._formats.hdf5 import list_arrays, open_hdf5


def open_d4rl(path: Path) -> Dataset:
    @contextmanager
    def open_arrays() -> Iterator[Arrays]:
        with open_hdf5(path) as file:
            yield list_arrays(file)

    dataset = open_flat_arrays("D4RL", open_arrays)
    if "terminals" in dataset.array_names and "timeouts" not in dataset.array_names:
        dataset.warnings.append(
            "The file has no `timeouts`, so time limits do not separate its episodes."
        )
    return dataset
