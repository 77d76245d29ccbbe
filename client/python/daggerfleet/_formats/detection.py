"""Detects the format of a dataset."""

from collections.abc import Callable
from pathlib import Path

from daggerfleet._formats.aloha import ALOHA_FILE_PATTERNS, is_aloha_file, open_aloha
from daggerfleet._formats.d4rl import open_d4rl
from daggerfleet._formats.dataset import Dataset
from daggerfleet._formats.donkey import open_donkey_tub
from daggerfleet._formats.hdf5 import open_hdf5
from daggerfleet._formats.imitation import open_imitation_arrow
from daggerfleet._formats.lerobot import open_lerobot
from daggerfleet._formats.minari import open_minari
from daggerfleet._formats.npz import open_npz
from daggerfleet._formats.robomimic import is_robomimic_file, open_robomimic
from daggerfleet.errors import InvalidInput

Reader = Callable[..., Dataset]
"""Takes a path. Its other parameters are the format's options in `Client.import_data`."""

# A directory's format is identified by a file in it. None is CSV.
_READER_BY_MARKER_PATTERN: dict[str, Reader | None] = {
    "meta/info.json": open_lerobot,
    "state.json": open_imitation_arrow,
    "driving_log.csv": None,
    "manifest.json": open_donkey_tub,
    "record_*.json": open_donkey_tub,
    **dict.fromkeys(ALOHA_FILE_PATTERNS, open_aloha),
}


def _find_hdf5_reader(path: Path) -> Reader:
    with open_hdf5(path) as file:
        if is_robomimic_file(file):
            return open_robomimic
        return open_aloha if is_aloha_file(file) else open_d4rl


def find_reader(path: Path) -> tuple[Reader | None, Path]:
    """Returns the reader, or None for CSV, and the path to pass to it. Raises InvalidInput."""
    if path.is_file():
        if path.name == "main_data.hdf5":
            return open_minari, path.parent
        if path.suffix.lower() in (".hdf5", ".h5"):
            return _find_hdf5_reader(path), path
        return (open_npz if path.suffix.lower() == ".npz" else None), path
    if not path.exists():
        raise InvalidInput("no such file or directory")
    for pattern, reader in _READER_BY_MARKER_PATTERN.items():
        if any(path.glob(pattern)):
            return reader, path
    minari_directories = sorted(file.parent for file in path.glob("**/metadata.json"))
    if len(minari_directories) != 1:
        found = f"; found {', '.join(map(str, minari_directories))}" if minari_directories else ""
        raise InvalidInput(
            "expected one dataset of LeRobot, Minari, ALOHA or imitation, a Donkey tub, or a "
            f"driving log{found}"
        )
    return open_minari, minari_directories[0]
