"""Reads Donkeycar's tubs: catalogs since its version 4, and one file for each record before."""

import json
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from daggerfleet._formats.dataset import (
    EPISODE_NUMBER,
    Chunk,
    Dataset,
    check_files_exist,
    join_relative_path,
)
from daggerfleet._formats.images import ImageSize, check_image_size, decode_image
from daggerfleet.errors import InvalidInput
from daggerfleet.spaces import Array, Field

_CAMERA_NAME = "cam/image_array"
_MODE_NAME = "user/mode"
_TIME_NAME = "_timestamp_ms"
# For each control of the driver: the modes in which it steers the car, and the autopilot's value.
_CONTROLS = {
    "user/angle": (("user",), "pilot/angle"),
    "user/throttle": (("user", "local_angle"), "pilot/throttle"),
}
_IMAGE_TYPES = "image_array", "image", "gray16_array"
# The car records only while its throttle is open, so a longer gap starts a new episode.
_MAX_STEP_MILLISECONDS = 1000

_Record = tuple[int, dict[str, Any]]  # A record's index, and its values.


class _CatalogTub:
    def __init__(self, directory: Path) -> None:
        lines = (directory / "manifest.json").read_text("utf-8").splitlines()
        if len(lines) < 5:
            raise InvalidInput(f"manifest.json: expected a Donkey tub's 5 lines, got {len(lines)}")
        inputs, types, _, _, catalogs = map(json.loads, lines[:5])
        self.type_by_name = dict(zip(inputs, types, strict=True))
        self.image_directory = directory / "images"
        self.deleted_indices = set(catalogs["deleted_indexes"])
        self.record_count: int = catalogs["current_index"]
        self._paths = [join_relative_path(directory, path) for path in catalogs["paths"]]
        check_files_exist(directory, self._paths, "catalogs")

    def read_records(self) -> Iterator[_Record]:
        index = 0
        for path in self._paths:
            with path.open("rb") as file:
                for line in filter(bytes.strip, file):
                    if index not in self.deleted_indices:
                        yield index, _parse_record(line, f"{path.name}, record {index}")
                    index += 1
        if index < self.record_count:
            raise InvalidInput(
                f"records are missing: manifest.json declares {self.record_count}, but the "
                f"catalogs have {index}"
            )


class _FileTub:
    def __init__(self, directory: Path) -> None:
        metadata = json.loads((directory / "meta.json").read_bytes())
        self.type_by_name = dict(zip(metadata["inputs"], metadata["types"], strict=True))
        self.image_directory = directory
        self._indices = sorted(int(path.stem[7:]) for path in directory.glob("record_*.json"))
        exclusions = directory / "exclude.json"
        self.deleted_indices = set(
            json.loads(exclusions.read_bytes()) if exclusions.exists() else ()
        )
        self.deleted_indices &= set(self._indices)
        self.record_count = len(self._indices)

    def read_records(self) -> Iterator[_Record]:
        for index in self._indices:
            if index not in self.deleted_indices:
                path = self.image_directory / f"record_{index}.json"
                yield index, _parse_record(path.read_bytes(), path.name)


def _parse_record(text: bytes, location: str) -> dict[str, Any]:
    try:
        return dict(json.loads(text))
    except ValueError as error:
        raise InvalidInput(f"{location}: expected a JSON object: {error}") from None


def _get_milliseconds(values: Mapping[str, Any]) -> float:
    return float(values.get(_TIME_NAME, values.get("milliseconds", 0)))


def _number_episodes(records: Iterator[_Record]) -> Iterator[tuple[int, _Record]]:
    """An episode ends at a deleted record, at the end of a session, and at a pause."""
    number, previous = -1, None
    for index, values in records:
        session, milliseconds = values.get("_session_id"), _get_milliseconds(values)
        number += (
            previous is None
            or previous[:2] != (index - 1, session)
            or abs(milliseconds - previous[2]) > _MAX_STEP_MILLISECONDS
        )
        previous = index, session, milliseconds
        yield number, (index, values)


def _read_control(name: str, records: Sequence[_Record]) -> Array:
    """Returns the executed values, masked where they are not the driver's."""
    modes, pilot_name = _CONTROLS[name]
    rows = [values for _, values in records]
    mask = [row.get(_MODE_NAME, "user") not in modes or row.get(name) is None for row in rows]
    executed = [
        row.get(pilot_name if is_masked else name) or 0.0
        for row, is_masked in zip(rows, mask, strict=True)
    ]
    return np.ma.masked_array(executed, mask, np.float32)


def _read_array(
    tub: _CatalogTub | _FileTub, name: str, records: Sequence[_Record], image_size: ImageSize
) -> Array:
    if name in _CONTROLS:
        return _read_control(name, records)
    if name == f"#{_MODE_NAME}":
        return np.array([values.get(_MODE_NAME, "user") == "user" for _, values in records])
    if name == f"#{_TIME_NAME}":
        return np.array([_get_milliseconds(values) / 1000 for _, values in records])
    rows = []
    for index, values in records:
        if (value := values.get(name)) is None:
            raise InvalidInput(f"record {index}: expected a value for {name!r}")
        if tub.type_by_name.get(name) in _IMAGE_TYPES:
            # Old tubs store the path on the car.
            path = tub.image_directory / Path(value).name
            check_files_exist(tub.image_directory, [path], "image")
            value = decode_image(path, image_size)
        rows.append(value)
    return np.array(rows, np.float32 if tub.type_by_name.get(name) == "float" else None)


def open_donkey_tub(directory: Path, image_size: ImageSize = None) -> Dataset:
    image_size = check_image_size(image_size)
    tub = (_CatalogTub if (directory / "manifest.json").exists() else _FileTub)(directory)

    def read_chunks(names: Sequence[str], max_row_count: int) -> Iterator[Chunk]:
        numbered_records = _number_episodes(tub.read_records())
        while rows := list(islice(numbered_records, max_row_count)):
            numbers, records = zip(*rows, strict=True)
            chunk = {name: _read_array(tub, name, records, image_size) for name in names}
            yield chunk | {EPISODE_NUMBER: np.array(numbers)}

    label_names = [name for name in _CONTROLS if name in tub.type_by_name]
    dataset = Dataset(
        "Donkey tub",
        [*tub.type_by_name, _TIME_NAME],
        read_chunks,
        tub.record_count - len(tub.deleted_indices),
        observation_keys={_CAMERA_NAME: "image"} if _CAMERA_NAME in tub.type_by_name else {},
        label_names=label_names,
        array_by_column={"expert_in_control": f"#{_MODE_NAME}", "time": f"#{_TIME_NAME}"},
        unkeyed_name=_CAMERA_NAME,
        declared_fields={
            name: Field("", "BOX", "float32", (1,), -1, 1, [name.removeprefix("user/")])
            for name in label_names
        },
        has_timestamp=True,
    )
    if tub.deleted_indices:
        dataset.warnings.append(
            f"Left out {len(tub.deleted_indices)} records that the tub deleted."
        )
    return dataset
