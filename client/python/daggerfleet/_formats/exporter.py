"""Exports a run's dataset."""

import inspect
import os
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

from daggerfleet._formats.csv_command import export_csv
from daggerfleet._formats.lerobot_writer import prepare_lerobot_export
from daggerfleet._formats.minari_writer import prepare_minari_export
from daggerfleet._formats.npz import write_npz
from daggerfleet._formats.progress import TransferProgress
from daggerfleet._formats.spool import Spool
from daggerfleet._transport.run_handle import RunHandle
from daggerfleet.errors import InvalidInput
from daggerfleet.spaces import Spaces
from daggerfleet.v1.data_pb2 import Batch

_Writer = Callable[[Spool, Path], None]
"""Creates a file or a directory at the path."""


def export_data(
    handle: RunHandle, path: Path, format_name: str | None, options: Mapping[str, Any]
) -> None:
    """Implements `Run.export_data`."""
    path, options = path.expanduser(), dict(options)
    format_name = (format_name or path.suffix.removeprefix(".")).lower()
    quiet = bool(options.pop("quiet", False))
    # Each takes the format's options, and checks them before anything is downloaded.
    preparers: dict[str, Callable[..., _Writer | None]] = {
        "npz": lambda: write_npz,
        "csv": lambda: None,
        "minari": partial(prepare_minari_export, path),
        "lerobot": partial(prepare_lerobot_export, handle.name),
    }
    if format_name not in preparers:
        raise InvalidInput(f"format: expected npz, csv, minari or lerobot, got {format_name!r}")
    option_names = ["quiet", *inspect.signature(preparers[format_name]).parameters]
    if unknown := [name for name in options if name not in option_names]:
        raise InvalidInput(f"{format_name}: expected the options {option_names}, got {unknown}")
    if format_name in ("npz", "csv"):
        if path.is_dir():
            raise InvalidInput(f"{path} is a directory; choose a file name")
    elif path.exists() and (path.is_file() or any(path.iterdir())):
        raise InvalidInput(f"{path} already exists; choose a new directory")
    write = preparers[format_name](**options)
    with _create_parent_directory(path):
        if write is None:
            export_csv(handle, path, quiet)
        else:
            _write_atomically(handle, path, write, quiet)


@contextmanager
def _create_parent_directory(path: Path) -> Iterator[None]:
    """Removes the directories that it created if the body fails."""
    created = [parent for parent in path.absolute().parents if not parent.exists()]
    path.absolute().parent.mkdir(parents=True, exist_ok=True)
    try:
        yield
    except BaseException:
        with suppress(OSError):
            for directory in created:
                directory.rmdir()
        raise


def _download(handle: RunHandle, directory: Path, quiet: bool) -> Spool:
    run = handle.call("GetRun")
    spaces: Spaces = RunHandle(handle.channel, run).spaces  # An import may have added names.

    def read_batches() -> Iterator[Batch]:
        row_count = 0
        with closing(handle.read_batches()) as batches:
            for batch in batches:
                progress.update(row_count := row_count + batch.rows)
                yield batch

    with TransferProgress("Downloading", run.status.steps, enabled=not quiet) as progress:
        spool = handle.retry_transfer(lambda: Spool(spaces, read_batches(), directory))
    if not spool.row_count:
        raise InvalidInput(f"run {handle.name!r} has no steps")
    return spool


def _write_atomically(handle: RunHandle, path: Path, write: _Writer, quiet: bool) -> None:
    """Has `write` create a file or a directory at a temporary path, syncs it, and renames it."""
    # The name is hidden, because Minari takes every other directory for a dataset.
    with tempfile.TemporaryDirectory(".partial", ".", path.absolute().parent) as directory:
        spool, output = _download(handle, Path(directory), quiet), Path(directory, "output")
        with TransferProgress("Writing", spool.row_count, enabled=not quiet) as progress:
            spool.report_progress = progress.update
            write(spool, output)
        for written_path in (output, *output.rglob("*")):
            descriptor = os.open(written_path, os.O_RDONLY)
            os.fsync(descriptor)
            os.close(descriptor)
        output.replace(path)
