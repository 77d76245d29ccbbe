"""Writes LeRobot's datasets in the layout 3.0."""

import io
import json
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import closing
from functools import partial
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np

from daggerfleet._formats.dataset import EXTRA_COLUMNS, EXTRA_PREFIX
from daggerfleet._formats.lerobot_features import FeatureMap, is_image_feature
from daggerfleet._formats.lerobot_metadata import EXTRA_FILE
from daggerfleet._formats.optional import import_optional
from daggerfleet._formats.spool import Columns, Spool
from daggerfleet._formats.statistics import RunningStatistics
from daggerfleet._transport.episode_attributes import check_task
from daggerfleet.errors import InvalidInput
from daggerfleet.spaces import Array

_FILE_PATTERN = "chunk-{chunk_index:03d}/file-{file_index:03d}.parquet"
_FILES_PER_CHUNK = 1000
_FILE_MEGABYTES = 100
_ROW_GROUP_BYTES = 16 << 20
_MAX_ROW_GROUP_PARTS = 256
# A larger array has one value of each statistic, and not one for each element.
_MAX_ELEMENT_STATISTICS = 4096
_SAMPLED_PIXELS_PER_FRAME = 4096


def _convert_to_arrow(values: Array) -> Any:
    arrow, row_shape = import_optional("pyarrow", "lerobot"), values.shape[1:]
    if is_image_feature(values.dtype, row_shape):
        pil_image, cells = import_optional("PIL.Image", "lerobot"), []
        for frame in values:
            pil_image.fromarray(frame).save(png := io.BytesIO(), "PNG", compress_level=1)
            cells.append({"bytes": png.getvalue()})
        cell_type = arrow.struct([("bytes", arrow.binary()), ("path", arrow.string())])
        return arrow.array(cells, cell_type)
    column = arrow.array(values.ravel())
    for size in reversed(() if row_shape == (1,) else row_shape):
        offsets = np.arange(0, len(column) + 1, size, dtype=np.int32)
        column = arrow.ListArray.from_arrays(offsets, column)
    return column


def _select_statistics_rows(values: Array) -> Array:
    """Returns rows that have the shape of the feature's statistics."""
    shape = values.shape[1:]
    if is_image_feature(values.dtype, shape):  # For each channel, in [0, 1].
        stride = math.isqrt(shape[0] * shape[1] // _SAMPLED_PIXELS_PER_FRAME) or 1
        return values[:, ::stride, ::stride].reshape(-1, 3, 1, 1) / 255
    if len(shape) > 1 and math.prod(shape) > _MAX_ELEMENT_STATISTICS:
        return values.reshape(-1, *[1] * len(shape))
    return values.reshape(len(values), *(shape or (1,)))


def _summarize_features(statistics: Mapping[str, RunningStatistics], count: int) -> dict[str, Any]:
    return {
        name: {key: value.tolist() for key, value in feature.summarize().items()}
        | {"count": [count]}
        for name, feature in statistics.items()
    }


def _describe_feature(values: Array, element_names: Sequence[str]) -> dict[str, Any]:
    shape = values.shape[1:]
    if is_image_feature(values.dtype, shape):
        return {"dtype": "image", "shape": shape, "names": ["height", "width", "channels"]}
    names = list(element_names) if element_names and len(shape) <= 1 else None
    return {"dtype": values.dtype.name, "shape": shape or [1], "names": names}


def _make_task_table(tasks: Sequence[str]) -> Any:
    """LeRobot reads this table with pandas, and needs the task's text as the index."""
    column = {
        "name": "task",
        "field_name": "task",
        "pandas_type": "unicode",
        "numpy_type": "object",
        "metadata": None,
    }
    metadata = json.dumps({"index_columns": ["task"], "column_indexes": [], "columns": [column]})
    columns = {"task_index": np.arange(len(tasks)), "task": tasks}
    return import_optional("pyarrow", "lerobot").table(columns, metadata={"pandas": metadata})


class _ParquetSeries:
    """Appends Arrow tables to numbered files, in row groups of bounded size."""

    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._file_count = self._file_bytes = self._pending_bytes = 0
        self._pending_tables: list[Any] = []
        self._writer: Any = None

    def start_episode(self) -> dict[str, int]:
        """Starts a new file if the current one is full, and returns the file's indices."""
        if self._file_bytes >= _FILE_MEGABYTES << 20:
            self.close()
            self._file_count, self._file_bytes = self._file_count + 1, 0
        return self._get_file_indices()

    def append(self, table: Any) -> None:
        self._pending_tables.append(table)
        self._pending_bytes += table.nbytes
        self._file_bytes += table.nbytes
        if (
            self._pending_bytes >= _ROW_GROUP_BYTES
            or len(self._pending_tables) >= _MAX_ROW_GROUP_PARTS
        ):
            self._write_row_group()

    def close(self) -> None:
        try:
            self._write_row_group()
        finally:
            if self._writer:
                self._writer.close()
            self._writer = None

    def _get_file_indices(self) -> dict[str, int]:
        chunk_index, file_index = divmod(self._file_count, _FILES_PER_CHUNK)
        return {"chunk_index": chunk_index, "file_index": file_index}

    def _write_row_group(self) -> None:
        tables, self._pending_tables, self._pending_bytes = self._pending_tables, [], 0
        if not tables:
            return
        if not self._writer:
            path = self._directory / _FILE_PATTERN.format(**self._get_file_indices())
            path.parent.mkdir(parents=True, exist_ok=True)
            parquet = import_optional("pyarrow.parquet", "lerobot")
            self._writer = parquet.ParquetWriter(path, tables[0].schema)
        self._writer.write_table(import_optional("pyarrow", "lerobot").concat_tables(tables))


class _LeRobotWriter:
    def __init__(self, spool: Spool, root: Path, fps: float, task: str, run_name: str) -> None:
        self._spool, self._root, self._fps = spool, root, fps
        self._arrow = import_optional("pyarrow", "lerobot")
        self._feature_map = FeatureMap(spool.spaces)
        default_attributes = {"task": task} if task else {}
        self._attributes = [default_attributes | entry for entry in spool.episode_attributes]
        self._tasks = [entry.get("task", run_name) for entry in self._attributes]
        self._task_indices = {task: index for index, task in enumerate(dict.fromkeys(self._tasks))}
        self._has_outcomes = any("success" in entry for entry in self._attributes)
        self._descriptions: dict[str, dict[str, Any]] = {}
        self._statistics: dict[str, RunningStatistics] = defaultdict(RunningStatistics)
        self._row_count = 0

    def write(self) -> None:
        with (
            closing(_ParquetSeries(self._root / "data")) as data_files,
            closing(_ParquetSeries(self._root / "meta/episodes")) as episode_files,
        ):
            for number, chunks in self._spool.read_episodes():
                entry = self._write_episode(number, chunks, data_files)
                entry |= {f"meta/episodes/{k}": v for k, v in episode_files.start_episode().items()}
                episode_files.append(self._arrow.Table.from_pylist([entry]))
        task_table = _make_task_table(list(self._task_indices))
        import_optional("pyarrow.parquet", "lerobot").write_table(
            task_table, self._root / "meta/tasks.parquet"
        )
        documents = {
            "meta/info.json": self._make_info(),
            "meta/stats.json": _summarize_features(self._statistics, self._row_count),
            EXTRA_FILE: self._make_extra_document(),
        }
        for name, document in documents.items():
            (self._root / name).write_text(json.dumps(document, indent=2))

    def _write_episode(
        self, number: int, chunks: Iterable[Columns], files: _ParquetSeries
    ) -> dict[str, Any]:
        """Returns the episode's row of meta/episodes."""
        file_indices, first_row = files.start_episode(), self._row_count
        statistics: dict[str, RunningStatistics] = defaultdict(RunningStatistics)
        for columns in chunks:
            features = self._compute_features(number, columns, self._row_count - first_row)
            files.append(self._arrow.table({k: _convert_to_arrow(v) for k, v in features.items()}))
            for name, values in features.items():
                if not name.startswith(EXTRA_PREFIX):
                    rows = _select_statistics_rows(values)
                    statistics[name].add_rows(rows)
                    self._statistics[name].add_rows(rows)
                if name not in self._descriptions:
                    feature = self._feature_map.features.get(name)
                    names = feature.element_names if feature else ()
                    self._descriptions[name] = _describe_feature(values, names)
            self._row_count += len(columns["label"])
        summaries = _summarize_features(statistics, self._row_count - first_row)
        return {
            "episode_index": number,
            "tasks": [self._tasks[number]],
            "length": self._row_count - first_row,
            "dataset_from_index": first_row,
            "dataset_to_index": self._row_count,
            **{f"data/{key}": index for key, index in file_indices.items()},
            **{f"stats/{name}/{k}": v for name in summaries for k, v in summaries[name].items()},
        }

    def _compute_features(self, number: int, columns: Columns, first_frame: int) -> Columns:
        row_count = len(columns["label"])
        frame_indices = first_frame + np.arange(row_count)
        features = {
            name: entry.compute(columns) for name, entry in self._feature_map.features.items()
        }
        features |= {
            "intervention": columns["expert_in_control"],
            "next.reward": columns["reward"].astype(np.float32),
            "timestamp": (frame_indices / self._fps).astype(np.float32),
            "frame_index": frame_indices,
            "episode_index": np.full(row_count, number),
            "index": self._row_count + np.arange(row_count),
            "task_index": np.full(row_count, self._task_indices[self._tasks[number]]),
        }
        if self._has_outcomes:
            is_last_step = frame_indices == self._spool.episode_lengths[number] - 1
            features["next.success"] = is_last_step & self._attributes[number].get("success", False)
        return features | {
            EXTRA_PREFIX + name: columns[name] for name in (*EXTRA_COLUMNS, "reward")
        }

    def _make_info(self) -> dict[str, Any]:
        return {
            "codebase_version": "v3.0",
            "robot_type": None,
            "total_episodes": len(self._tasks),
            "total_frames": self._row_count,
            "total_tasks": len(self._task_indices),
            "chunks_size": _FILES_PER_CHUNK,
            "data_files_size_in_mb": _FILE_MEGABYTES,
            "video_files_size_in_mb": 500,
            "fps": self._fps,
            "splits": {"train": f"0:{len(self._tasks)}"},
            "data_path": f"data/{_FILE_PATTERN}",
            "video_path": None,
            "features": self._descriptions,
        }

    def _make_extra_document(self) -> dict[str, Any]:
        feature_by_column = self._feature_map.feature_by_column
        exact_names = feature_by_column.values()
        return self._spool.spaces.describe() | {
            "features": feature_by_column,
            "derived_features": [
                name
                for name in self._descriptions
                if name not in exact_names and not name.startswith(EXTRA_PREFIX)
            ],
            "episodes": self._attributes,
        }


def _write_lerobot(spool: Spool, root: Path, fps: float, task: str, run_name: str) -> None:
    _LeRobotWriter(spool, root, fps, task, run_name).write()


def prepare_lerobot_export(
    run_name: str, fps: float = 30, task: str = ""
) -> Callable[[Spool, Path], None]:
    """`task`, or else `run_name`, is the task of the episodes that have none."""
    import_optional("pyarrow.parquet", "lerobot")
    if not isinstance(fps, Real) or not 0 < float(fps) < math.inf:
        raise InvalidInput(f"fps: expected a positive number, got {fps!r:.60}")
    fps = int(fps) if fps == int(fps) else float(fps)
    return partial(_write_lerobot, fps=fps, task=check_task(task), run_name=run_name)
