"""Reads the directory `meta` of a LeRobot dataset, in the layouts 2.0 to 3.0."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from daggerfleet._formats.dataset import EXTRA_PREFIX, join_relative_path
from daggerfleet._formats.optional import import_optional
from daggerfleet.errors import InvalidInput

EXTRA_FILE = f"meta/{EXTRA_PREFIX}json"
"""In an export: the spaces, the feature that holds each column, and the episodes' attributes."""


def _read_json_lines(path: Path) -> list[dict[str, Any]]:
    return [json.loads(line) for line in path.read_bytes().splitlines() if line.strip()]


def open_parquet(path: Path) -> Any:
    """Returns a `ParquetFile` that reads in small blocks."""
    parquet = import_optional("pyarrow.parquet", "lerobot")
    try:
        return parquet.ParquetFile(path, buffer_size=1 << 20, pre_buffer=False)
    except ValueError as error:
        raise InvalidInput(f"{path} is not a complete Parquet file: {error}") from error


def get_element_names(feature: Mapping[str, Any]) -> list[str]:
    """Flattens `names`, which is a list, a list of lists, or a dict of lists or of indices."""
    names = feature.get("names") or []
    if isinstance(names, dict):
        has_indices = all(isinstance(index, int) for index in names.values())
        names = sorted(names, key=names.__getitem__) if has_indices else list(names.values())
    flat = [name for entry in names for name in (entry if isinstance(entry, list) else [entry])]
    is_vector = feature["dtype"] not in ("image", "video") and len(feature.get("shape", ())) == 1
    return flat if is_vector and all(isinstance(name, str) for name in flat) else []


class LeRobotMetadata:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.info = json.loads((root / "meta/info.json").read_bytes())
        self.features: dict[str, dict[str, Any]] = self.info["features"]
        self.episodes = {entry["episode_index"]: entry for entry in self._read_episodes()}
        """By index. Empty if the files are missing."""
        self.tasks = self._read_tasks()
        """By index. Empty if the file is missing."""

    def get_data_path(self, episode: int) -> Path:
        return self._format_path("data_path", "data", episode)

    def get_video_path(self, feature_name: str, episode: int) -> Path:
        return self._format_path("video_path", f"videos/{feature_name}", episode, feature_name)

    def get_video_start_time(self, feature_name: str, episode: int) -> float:
        return float(self.episodes.get(episode, {}).get(f"videos/{feature_name}/from_timestamp", 0))

    def _format_path(
        self, pattern_key: str, prefix: str, episode: int, video_key: str = ""
    ) -> Path:
        pattern = self.info[pattern_key]
        if "episode_index" in pattern:  # Before 3.0, each episode has its own files.
            values = {
                "episode_index": episode,
                "episode_chunk": episode // self.info["chunks_size"],
            }
        elif episode in self.episodes:
            entry = self.episodes[episode]
            values = {name: entry[f"{prefix}/{name}"] for name in ("chunk_index", "file_index")}
        else:
            raise InvalidInput(f"episode {episode} is missing from meta/episodes")
        return join_relative_path(self.root, pattern.format(video_key=video_key, **values))

    def _read_episodes(self) -> list[dict[str, Any]]:
        if (path := self.root / "meta/episodes.jsonl").exists():
            return _read_json_lines(path)
        episodes = []
        for path in sorted(self.root.glob("meta/episodes/*/*.parquet")):
            with open_parquet(path) as file:
                names = [name for name in file.schema_arrow.names if not name.startswith("stats/")]
                episodes += file.read(names).to_pylist()
        return episodes

    def _read_tasks(self) -> dict[int, str]:
        rows: list[dict[str, Any]] = []
        if (path := self.root / "meta/tasks.jsonl").exists():
            rows = _read_json_lines(path)
        elif (path := self.root / "meta/tasks.parquet").exists():
            with open_parquet(path) as file:
                rows = file.read().to_pylist()
        # pandas gives this name to an index that has none.
        return {
            row["task_index"]: row.get("task") or row.get("__index_level_0__", "") for row in rows
        }
