"""Reads the arrays of an .npz file in slices. `numpy.load` would read each one whole."""

import math
import shutil
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np

from daggerfleet.errors import InvalidInput
from daggerfleet.spaces import Array


class ArchivedArray:
    """Slicing is fastest in ascending order. Python objects are never unpickled."""

    def __init__(self, name: str, file: IO[bytes], files: ExitStack) -> None:
        self._name, self._file, self._files = name, file, files
        is_version_1 = np.lib.format.read_magic(file) == (1, 0)
        read_header: Any = getattr(np.lib.format, f"read_array_header_{1 if is_version_1 else 2}_0")
        shape, is_fortran_order, dtype = read_header(file)
        self.shape: tuple[int, ...] = shape
        self.ndim, self.size = len(shape), math.prod(shape)
        self._is_pickled = dtype.hasobject
        self.dtype: np.dtype[Any] = np.dtype("V1") if self._is_pickled else dtype
        self._is_fortran_order = is_fortran_order and self.ndim > 1
        self._data_offset = file.tell()
        self._extracted_file: IO[bytes] | None = None

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: slice | tuple[()]) -> Array:
        if self._is_pickled:
            raise InvalidInput(
                f"column {self._name!r}: expected numbers, got Python objects, which are not "
                "loaded because unpickling them could execute code"
            )
        if self._is_fortran_order:
            return np.array(self._map_extracted_file()[rows], order="C")
        start, shape = 0, self.shape
        if isinstance(rows, slice):
            start, stop, _ = rows.indices(len(self))
            shape = (max(stop - start, 0), *shape[1:])
        offset = self._data_offset + start * math.prod(shape[1:]) * self.dtype.itemsize
        if self._file.tell() != offset:
            self._file.seek(offset)
        data = self._file.read(byte_count := math.prod(shape) * self.dtype.itemsize)
        if len(data) != byte_count:
            raise InvalidInput(f"column {self._name!r}: the file ends before the array does")
        return np.frombuffer(data, self.dtype).reshape(shape)

    def _map_extracted_file(self) -> Array:
        """In Fortran order a row is not contiguous, so it needs random access."""
        if self._extracted_file is None:
            self._extracted_file = self._files.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
            shutil.copyfileobj(self._file, self._extracted_file)
            self._extracted_file.flush()
        return np.memmap(self._extracted_file, self.dtype, "r", shape=self.shape, order="F")


@contextmanager
def open_npy_archive(path: Path) -> Iterator[dict[str, ArchivedArray]]:
    with ExitStack() as files:
        archive = files.enter_context(zipfile.ZipFile(path))
        members = {name[:-4]: name for name in archive.namelist() if name.endswith(".npy")}
        yield {
            name: ArchivedArray(name, files.enter_context(archive.open(member)), files)
            for name, member in members.items()
        }
