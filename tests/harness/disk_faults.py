"""Damages the files of a store, and limits the resources of its server."""

import random
import resource
import struct
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

# A serialized `Column.Frame` with the codec DELTA_ZSTD starts with these bytes.
_FRAME_PREFIX = b"\x08\x01\x12"


def flip_bit(path: Path, offset: int | None = None) -> None:
    """Changes one bit in place, by default in the middle of the file."""
    with path.open("r+b") as file:
        position = file.seek(path.stat().st_size // 2 if offset is None else offset)
        byte = file.read(1)[0]
        file.seek(position)
        file.write(bytes([byte ^ 4]))


def list_blob_files(data_directory: Path) -> list[Path]:
    """Returns the largest first."""
    return sorted(data_directory.glob("store/*.blob"), key=lambda path: -path.stat().st_size)


def list_frame_files(data_directory: Path) -> list[Path]:
    """Returns the blob files that start with a compressed frame."""
    paths = []
    for path in sorted(data_directory.glob("store/*.blob")):
        with suppress(FileNotFoundError), path.open("rb") as file:
            if file.read(len(_FRAME_PREFIX)) == _FRAME_PREFIX:
                paths.append(path)
    return paths


def list_index_files(data_directory: Path) -> list[Path]:
    """Returns RocksDB's tables and logs that are not empty, without their mirrors."""
    patterns = "*.sst", "*.log", "MANIFEST-*", "CURRENT"
    paths = [path for pattern in patterns for path in data_directory.glob(f"store/{pattern}")]
    return sorted(path for path in paths if path.stat().st_size)


def tear_last_write(data_directory: Path, generator: random.Random) -> None:
    """Appends what a power failure can leave: a log record of the right size with wrong bytes."""
    payload = generator.randbytes(generator.randrange(1, 3000))
    with max(data_directory.glob("store/*.log")).open("ab") as log:
        log.write(struct.pack("<IHB", generator.getrandbits(32), len(payload), 1) + payload)


@contextmanager
def limit_resource(pid: int, kind: int, soft_limit: int) -> Iterator[None]:
    """Sets a soft limit of the process `pid`, which may exit meanwhile."""
    original_limits = resource.prlimit(pid, kind)
    resource.prlimit(pid, kind, (soft_limit, original_limits[1]))
    try:
        yield
    finally:
        with suppress(ProcessLookupError):
            resource.prlimit(pid, kind, original_limits)
