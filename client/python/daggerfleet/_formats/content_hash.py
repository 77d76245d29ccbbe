"""The identity of an import, by which the server recognizes a repeat."""

import hashlib
import tempfile
from collections.abc import Collection, Mapping
from contextlib import ExitStack
from typing import IO, Any, Self

import numpy as np

from daggerfleet.spaces import Array

_MAX_BUFFERED_BYTES = 1 << 30
_BLOCK_BYTES = 1 << 20


class ContentHash:
    """A SHA-256 of columns that arrive in chunks. It does not depend on the chunks' sizes.

    Stores contain these hashes, so the algorithm must not change. Up to 1 GiB, it hashes the name
    and the data of one column after another, so the data is buffered in temporary files. Above
    that, each column's own hash replaces its data.
    """

    def __init__(self, unhashed_columns: Collection[str] = ()) -> None:
        self._unhashed_columns = unhashed_columns
        self._files = ExitStack()
        self._buffers: dict[str, IO[bytes]] = {}
        self._column_hashes: dict[str, Any] = {}
        self._byte_count = 0
        self._is_control_mode_redundant = True

    def update(self, columns: Mapping[str, Array]) -> None:
        """Every call must have the same column names."""
        if "control_mode" in columns:
            is_redundant = np.array_equal(columns["control_mode"], columns["expert_in_control"])
            self._is_control_mode_redundant &= is_redundant
        for name in columns.keys() - self._unhashed_columns:
            data = np.ascontiguousarray(columns[name]).data
            self._byte_count += data.nbytes
            if self._column_hashes:
                self._column_hashes[name].update(data)
                continue
            if name not in self._buffers:
                buffer = tempfile.SpooledTemporaryFile(_BLOCK_BYTES)  # noqa: SIM115
                self._buffers[name] = self._files.enter_context(buffer)
            self._buffers[name].write(data)
        if self._byte_count > _MAX_BUFFERED_BYTES and not self._column_hashes:
            for name in self._buffers:
                self._column_hashes[name] = hashlib.sha256()
                self._hash_buffer(name, self._column_hashes[name])
            self._files.close()

    def finish(self) -> str:
        digest = hashlib.sha256()
        for name in sorted(self._buffers):
            # Without this column, a file has the same hash whichever release exported it.
            if name == "control_mode" and self._is_control_mode_redundant:
                continue
            digest.update(name.encode())
            if self._column_hashes:
                digest.update(self._column_hashes[name].digest())
            else:
                self._hash_buffer(name, digest)
        return digest.hexdigest()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._files.close()

    def _hash_buffer(self, name: str, digest: Any) -> None:
        self._buffers[name].seek(0)
        while block := self._buffers[name].read(_BLOCK_BYTES):
            digest.update(block)
