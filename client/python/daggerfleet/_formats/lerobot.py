"""Reads LeRobot's datasets in the layouts 2.0 to 3.0, also with openpi's feature names."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import numpy as np

from daggerfleet._formats.arrow import convert_arrow_column
from daggerfleet._formats.dataset import (
    EPISODE_NUMBER,
    EXTRA_COLUMNS,
    EXTRA_PREFIX,
    Chunk,
    Dataset,
    check_files_exist,
    join_relative_path,
)
from daggerfleet._formats.images import ImageSize, check_image_size, decode_image
from daggerfleet._formats.lerobot_features import get_feature_name
from daggerfleet._formats.lerobot_metadata import EXTRA_FILE, LeRobotMetadata, get_element_names
from daggerfleet._formats.lerobot_rows import INDEX_NAMES, LeRobotRows
from daggerfleet._formats.lerobot_video import VideoReader, is_depth_map
from daggerfleet.errors import InvalidInput
from daggerfleet.spaces import Array, Spaces

_TASK_NAME = "#task_index"
_FEATURE_BY_COLUMN = {
    "reward": "next.reward",
    "terminated": "next.done",
    "truncated": "next.truncated",
    "time": "timestamp",
    "success": "next.success",
}
_EXTRA_FEATURE_BY_COLUMN = {column: EXTRA_PREFIX + column for column in (*EXTRA_COLUMNS, "reward")}
_STRUCTURAL_NAMES = {"episode_index": "episode", "frame_index": "", "index": ""}
# In openpi's layouts, the observation is these features and the cameras.
_OPENPI_STATE_NAMES = "state", "joint_position", "gripper_position"


class _FeatureReader:
    def __init__(self, metadata: LeRobotMetadata, rows: LeRobotRows, image_size: ImageSize) -> None:
        self._metadata, self._rows, self._image_size = metadata, rows, image_size

    def read_chunks(self, names: Sequence[str], max_row_count: int) -> Iterator[Chunk]:
        metadata, episode_indices = self._metadata, self._rows.episode_indices
        video_names = [name for name in names if self._get_dtype(name) == "video"]
        check_files_exist(
            metadata.root,
            (
                metadata.get_video_path(name, int(i))
                for name in video_names
                for i in episode_indices
            ),
            "videos",
            "; to import it without its cameras, pass videos=False",
        )
        stored_names = [name for name in names if name not in video_names]
        with ExitStack() as stack:
            videos = {
                name: stack.enter_context(closing(VideoReader(metadata, name, self._image_size)))
                for name in video_names
            }
            first_row, columns = 0, [name.removeprefix("#") for name in stored_names]
            for batch in self._rows.read_batches(columns, max_row_count):
                episodes, frames = (
                    convert_arrow_column(batch[name]).ravel() for name in INDEX_NAMES
                )
                chunk = {
                    name: self._convert_column(name, batch, first_row) for name in stored_names
                }
                chunk |= {
                    name: video.read_frames(episodes, frames) for name, video in videos.items()
                }
                yield chunk | {EPISODE_NUMBER: np.searchsorted(episode_indices, episodes)}
                first_row += len(batch)

    def _get_dtype(self, name: str) -> str:
        return str(self._metadata.features[name.removeprefix("#")]["dtype"])

    def _convert_column(self, name: str, batch: Any, first_row: int) -> Array:
        column = batch[name.removeprefix("#")]
        try:
            if self._get_dtype(name) == "image":
                return np.stack([self._decode_cell(name, cell) for cell in column.to_pylist()])
            values = convert_arrow_column(column, first_row)
        except (InvalidInput, OSError, ValueError) as error:
            raise InvalidInput(f"column {name!r}, {error}") from error
        if name != _TASK_NAME:
            return values
        indices, inverse = np.unique(values.ravel(), return_inverse=True)
        tasks = [self._metadata.tasks.get(index) or str(index) for index in indices.tolist()]
        return np.array(tasks, object)[inverse]

    def _decode_cell(self, name: str, cell: Mapping[str, Any] | None) -> Array:
        if not cell or not (cell["bytes"] or cell["path"]):
            raise InvalidInput("an image is missing")
        feature = self._metadata.features[name]
        is_rgb = (
            not is_depth_map(feature) and len(feature["shape"]) == 3 and 1 not in feature["shape"]
        )
        file = cell["bytes"] or join_relative_path(self._metadata.root, cell["path"])
        return decode_image(file, self._image_size, is_rgb)


def _find_observation(features: Mapping[str, Any], videos: bool) -> dict[str, str]:
    """Returns the key of each feature of the default observation."""
    dtypes = {name: feature["dtype"] for name, feature in features.items()}
    names = [name for name in features if name.startswith(("observation.", "observations."))] or [
        name
        for name in features
        if name in _OPENPI_STATE_NAMES or dtypes[name] in ("image", "video")
    ]
    excluded_dtypes = ("string", "language", *(() if videos else ("video",)))
    return {name: name.split(".", 1)[-1] for name in names if dtypes[name] not in excluded_dtypes}


def _find_label(features: Mapping[str, Any]) -> list[str]:
    names = [name for name in ("action", "actions") if name in features][:1]
    return names or [name for name in features if name.startswith(("action.", "actions."))]


def _restore_export(dataset: Dataset, extra: Mapping[str, Any], episode_indices: Array) -> None:
    """Reads the exact data of an export, and not the features that are derived for LeRobot."""
    spaces, feature_by_column = Spaces.from_json(extra), extra.get("features", {})
    dataset.label_names = [feature_by_column.get("label", "action")]
    array_by_key = {
        field.key: feature_by_column.get(field.column_name, get_feature_name(field))
        for field in spaces.observation
    }
    dataset.declare_spaces(spaces, array_by_key)
    derived_names = ["timestamp", "next.reward", *extra.get("derived_features", ())]
    dataset.structural_names |= dict.fromkeys(derived_names, "")
    if "episodes" in extra:
        del dataset.array_by_column["task"]
        dataset.array_by_column.pop("success", None)
        attributes = (extra["episodes"][index] for index in episode_indices.tolist())
        dataset.episode_attributes = dict(enumerate(attributes))


def open_lerobot(
    root: Path,
    videos: bool = True,
    image_size: ImageSize = None,
    episodes: Sequence[int] | None = None,
) -> Dataset:
    """`episodes` selects a subset. Without `videos`, the default observation has no videos."""
    metadata = LeRobotMetadata(root)
    rows, features = LeRobotRows(metadata, episodes), metadata.features
    candidates = *_FEATURE_BY_COLUMN.items(), *_EXTRA_FEATURE_BY_COLUMN.items()
    columns = {column: name for column, name in candidates if name in features}
    dataset = Dataset(
        "LeRobot",
        list(features),
        _FeatureReader(metadata, rows, check_image_size(image_size)).read_chunks,
        rows.row_count,
        _find_observation(features, videos),
        _find_label(features),
        array_by_column=columns | ({"task": _TASK_NAME} if "task_index" in features else {}),
        structural_names=dict(_STRUCTURAL_NAMES),
        unkeyed_name="observation.state" if "observation.state" in features else "state",
        element_names={name: get_element_names(feature) for name, feature in features.items()},
        has_timestamp=columns.get("time") == "timestamp",
    )
    if (root / EXTRA_FILE).exists():
        _restore_export(dataset, json.loads((root / EXTRA_FILE).read_bytes()), rows.episode_indices)
    elif "task_index" in features and not metadata.tasks:
        dataset.warnings.append("The file of tasks is missing, so each task is named by its index.")
    return dataset
