"""Reads the HDF5 recordings of ALOHA, Mobile ALOHA and ACT, with one file for each episode."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

from daggerfleet._formats.dataset import (
    LAST_STEP,
    Chunk,
    Dataset,
    Episode,
    RowView,
    read_episode_chunks,
)
from daggerfleet._formats.hdf5 import has_numeric_rows, list_arrays, open_hdf5
from daggerfleet._formats.images import ImageSize, check_image_size, decode_image, resize_image
from daggerfleet.import_report import format_names
from daggerfleet.spaces import Array

ALOHA_FILE_PATTERNS = "episode_*.hdf5", "episode_*.h5"


def is_aloha_file(file: Any) -> bool:
    return "action" in file and hasattr(file.get("observations"), "keys")


def _decode_frame(row: Any, size: ImageSize) -> Array:
    """`row` is a JPEG file padded with zeros."""
    # The recorder passes RGB frames to OpenCV, which assumes BGR, which swaps the channels.
    return decode_image(bytes(row), size)[..., ::-1]


def _list_episode_arrays(file: Any, size: ImageSize) -> dict[str, Any]:
    arrays = list_arrays(file)
    for name, rows in arrays.items():
        if name.startswith("observations/images/") and rows.ndim <= 2:
            arrays[name] = RowView(rows, range(len(rows)), partial(_decode_frame, size=size))
        elif (
            name.startswith("observations/")
            and rows.ndim > 2
            and size
            and min(rows.shape[1:3]) > 11
        ):
            arrays[name] = RowView(rows, range(len(rows)), partial(resize_image, size=size))
    return arrays


def _get_episode_index(path: Path) -> int:
    suffix = path.stem.rpartition("_")[2]
    return int(suffix) if suffix.isdecimal() else -1


def open_aloha(path: Path, image_size: ImageSize = None) -> Dataset:
    """`path` is one episode's file, or a directory of them."""
    image_size, paths = check_image_size(image_size), [path]
    if path.is_dir():
        paths = sorted(file for pattern in ALOHA_FILE_PATTERNS for file in path.glob(pattern))
        paths.sort(key=_get_episode_index)
    array_names: dict[str, None] = {}
    observation_keys, row_count = {}, 0
    for episode_path in paths:
        with open_hdf5(episode_path) as file:
            row_count += len(file.get("action", ()))
            for name, rows in list_arrays(file).items():
                array_names[name] = None
                is_readable = has_numeric_rows(rows) or name.startswith("observations/images/")
                if name.startswith("observations/") and is_readable:
                    observation_keys[name] = name.removeprefix("observations/")

    def list_episodes() -> Iterator[Episode]:
        for episode_path in paths:
            with open_hdf5(episode_path) as file:
                yield Episode(episode_path.name, _list_episode_arrays(file, image_size))

    def read_chunks(names: Sequence[str], max_row_count: int) -> Iterator[Chunk]:
        return read_episode_chunks(list_episodes(), names, max_row_count)

    dataset = Dataset(
        "ALOHA",
        list(array_names),
        read_chunks,
        row_count,
        observation_keys,
        label_names=[name for name in ("action", "base_action") if name in array_names],
        array_by_column={"truncated": LAST_STEP},
        structural_names={"compress_len": ""},
    )
    # There is no index file, and users delete bad episodes, so a gap is not an error.
    indices = [-1, *(index for index in map(_get_episode_index, paths) if index >= 0)]
    gaps = [
        str(previous + 1) if index == previous + 2 else f"{previous + 1} to {index - 1}"
        for previous, index in pairwise(indices)
        if index > previous + 1
    ]
    if gaps and path.is_dir():
        dataset.warnings.append(f"The files of these episodes are missing: {format_names(gaps)}.")
    return dataset
