"""Writes small datasets in other tools' formats."""

import io
import json
from collections.abc import Mapping, Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

LEROBOT_FPS = 10


def encode_image(pixels: Any, format_name: str) -> bytes:
    Image.fromarray(pixels).save(file := io.BytesIO(), format_name)
    return file.getvalue()


def write_hdf5(path: Path, arrays: Mapping[str, Any]) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    with import_module("h5py").File(path, "w") as file:
        file.update(arrays)
    return path


def write_lerobot(
    root: Path,
    columns: Mapping[str, Any],
    episode_length: int,
    features: Mapping[str, Mapping[str, Any]] | None = None,
    tasks: Sequence[str] = ("lift",),
) -> Path:
    """Writes the layout 2.1. `features` is merged into the descriptions of the columns."""
    arrow, parquet = import_module("pyarrow"), import_module("pyarrow.parquet")
    row_count = len(next(iter(columns.values())))
    episodes, frames = np.divmod(np.arange(row_count), episode_length)
    columns = {
        "episode_index": episodes,
        "frame_index": frames,
        "timestamp": np.float32(frames / LEROBOT_FPS),
        "task_index": episodes % len(tasks),
        **columns,
    }
    descriptions = {
        name: {"dtype": values.dtype.name, "shape": values.shape[1:] or [1]}
        for name, values in columns.items()
        if isinstance(values, np.ndarray)
    }
    for name, feature in (features or {}).items():
        descriptions[name] = {**descriptions.get(name, {}), **feature}
    table = arrow.table({name: list(values) for name, values in columns.items()})
    episode_count = row_count // episode_length
    (root / "data/chunk-000").mkdir(parents=True)
    for episode in range(episode_count):
        path = root / f"data/chunk-000/episode_{episode:06d}.parquet"
        parquet.write_table(table.slice(episode * episode_length, episode_length), path)
    info = {
        "fps": LEROBOT_FPS,
        "total_frames": row_count,
        "chunks_size": 1000,
        "data_path": "data/chunk-{episode_chunk:03d}/episode_{episode_index:06d}.parquet",
        "video_path": "videos/{video_key}_{episode_index}.mp4",
        "features": descriptions,
    }
    lines_by_file: dict[str, list[Any]] = {
        "info.json": [info],
        "episodes.jsonl": [
            {"episode_index": i, "length": episode_length} for i in range(episode_count)
        ],
        "tasks.jsonl": [{"task_index": index, "task": task} for index, task in enumerate(tasks)],
    }
    (root / "meta").mkdir()
    for name, lines in lines_by_file.items():
        (root / "meta" / name).write_text("\n".join(map(json.dumps, lines)))
    return root


def write_lossless_video(path: Path, frames: Any, pixel_format: str) -> None:
    av = import_module("av")
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w") as container:
        options = {"x265-params": "lossless=1:log-level=none:pools=none"}
        stream = container.add_stream("libx265", LEROBOT_FPS, options)
        codec = stream.codec_context
        codec.height, codec.width = frames.shape[1:3]
        codec.pix_fmt = pixel_format
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, format=pixel_format)))
        container.mux(stream.encode())
