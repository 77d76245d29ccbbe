"""Reads and writes NumPy's .npz files, with one array for each column."""

import json
import zipfile
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from daggerfleet._formats.dataset import EXTRA_PREFIX, Dataset
from daggerfleet._formats.flat_arrays import open_flat_arrays
from daggerfleet._formats.imitation import IMITATION_NPZ_KEYS, open_imitation_npz
from daggerfleet._formats.npy_archive import open_npy_archive
from daggerfleet._formats.spool import Spool
from daggerfleet._transport.batches import get_row_size, make_schema
from daggerfleet.spaces import Array, Spaces

_SPACES_KEY = f"{EXTRA_PREFIX}spaces"


def open_npz(path: Path) -> Dataset:
    with open_npy_archive(path) as arrays:
        if IMITATION_NPZ_KEYS.issubset(arrays):
            return open_imitation_npz(path)
        declared = arrays[_SPACES_KEY][()].item() if _SPACES_KEY in arrays else None
    dataset = open_flat_arrays("NumPy", partial(open_npy_archive, path))
    if declared is not None:
        spaces = Spaces.from_json(json.loads(declared))
        dataset.declare_spaces(
            spaces, {field.key: field.column_name for field in spaces.observation}
        )
        dataset.structural_names[_SPACES_KEY] = ""
    return dataset


def _write_array(
    archive: zipfile.ZipFile, name: str, dtype: Any, shape: tuple[int, ...], parts: Iterable[Array]
) -> None:
    header = {"descr": np.dtype(dtype).str, "fortran_order": False, "shape": shape}
    with archive.open(f"{name}.npy", "w", force_zip64=True) as file:
        np.lib.format.write_array_header_1_0(file, header)
        for part in parts:
            file.write(part.tobytes())


def write_npz(spool: Spool, path: Path) -> None:
    attributes = spool.episode_attributes
    # Each is a value for each entry of a table, and the column that indexes the table.
    tables = {
        "source": (np.array(spool.sources, str), "source_index"),
        "success": (np.array([entry.get("success") for entry in attributes], np.float32), "number"),
        "task": (np.array([entry.get("task", "") for entry in attributes], str), "number"),
        "tags": (
            np.array(
                [json.dumps(entry["tags"]) if "tags" in entry else "" for entry in attributes]
            ),
            "number",
        ),
    }
    row_bytes, written_bytes = get_row_size(spool.spaces), 0

    def read_column(name: str) -> Iterator[Array]:
        nonlocal written_bytes
        for part in spool.read_column(name):
            yield part
            written_bytes += part.nbytes
            spool.report_progress(written_bytes // row_bytes)

    with zipfile.ZipFile(path, "w") as archive:
        for name, (dtype, shape) in make_schema(spool.spaces).items():
            _write_array(archive, name, dtype, (spool.row_count, *shape), read_column(name))
        for name, (table, index_column) in tables.items():
            parts = (table[indices] for indices in spool.read_column(index_column))
            _write_array(archive, name, table.dtype, (spool.row_count,), parts)
        spaces = np.array(json.dumps(spool.spaces.describe()))
        _write_array(archive, _SPACES_KEY, spaces.dtype, (), [spaces])
