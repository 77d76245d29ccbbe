"""Helpers for the formats that use HDF5."""

from pathlib import Path
from typing import Any

from daggerfleet._formats.optional import import_optional
from daggerfleet.errors import InvalidInput


def open_hdf5(path: Path) -> Any:
    """Returns an `h5py.File` for reading."""
    try:
        return import_optional("h5py", "hdf5").File(path)
    except OSError as error:
        raise InvalidInput(f"{path.name} is not a complete HDF5 file: {error}") from error


def list_arrays(group: Any, prefix: str = "") -> dict[str, Any]:
    """Returns every `h5py.Dataset` below `group`, by relative path."""
    arrays = {}
    for name, member in group.items():
        if member is None:
            raise InvalidInput(f"{group.name}/{name} links to a file that is missing")
        if hasattr(member, "dtype"):
            arrays[prefix + name] = member
        else:
            arrays |= list_arrays(member, f"{prefix}{name}/")
    return arrays


def has_numeric_rows(array: Any) -> bool:
    return bool(array.ndim and array.dtype.kind in "biuf")
