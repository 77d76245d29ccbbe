"""Runs with many camera frames and few labels, and the cost of reading them."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium.spaces import Box
from numpy.typing import NDArray

import daggerfleet as df
from daggerfleet.v1.data_pb2 import Batch
from harness.server import Server
from harness.waiting import wait_until

# A recorder at 30 Hz sends four batches a second.
ROWS_PER_BATCH = 8
EPISODE_LENGTH = 1000
_FRAME_POOL_SIZE = 16


def get_read_bytes(server: Server) -> int:
    """Returns the bytes that the server's system calls have read, with or without a cache hit."""
    lines = Path(f"/proc/{server.process.pid}/io").read_text().splitlines()
    return int(dict(line.split(": ") for line in lines)["rchar"])


def make_frames(shape: tuple[int, int, int]) -> NDArray[np.uint8]:
    """Returns a few gradients with sensor noise, which compress like camera frames."""
    noise: NDArray[np.uint8] = np.random.default_rng(0).integers(
        0, 12, (_FRAME_POOL_SIZE, *shape), np.uint8
    )
    noise += np.linspace(0, 200, shape[1]).astype(np.uint8)[:, None]
    return noise


def create_camera_run(
    client: df.Client,
    frames: NDArray[np.uint8],
    frame_count: int,
    correction_count: int,
    **settings: Any,
) -> df.Run:
    """Creates the run "camera", in which each label leads to one version, and waits for the first.

    A policy controls every step, except for `correction_count` evenly spaced batches of labels.
    Their frames and labels do not depend on `frame_count`.
    """
    settings.setdefault("method", "hg")
    run = client.create_run(
        "camera",
        Box(0, 255, frames.shape[1:], np.uint8),
        Box(-1, 1, (1,)),
        model={"members": 2, "layers": [8], "image": {"height": 8, "width": 8}},
        learner={"samples_per_label": 4, "max_samples_per_label": 4, "final_samples_per_label": 4},
        rounds={"labels": 1},
        **settings,
    )
    run.handle.add_batches(
        lambda: _generate_batches(frames, frame_count, correction_count), run.handle.make_hello()
    )
    wait_until(lambda: run.status().versions)
    return run


def _generate_batches(
    frames: NDArray[np.uint8], frame_count: int, correction_count: int
) -> Iterator[Batch]:
    batch_count = frame_count // ROWS_PER_BATCH
    correction_indices = np.linspace(1, batch_count - 1, correction_count).astype(int).tolist()
    correction_numbers = {index: number for number, index in enumerate(correction_indices)}
    for batch_index in range(batch_count):
        offsets = np.arange(ROWS_PER_BATCH)
        episodes, steps = np.divmod(batch_index * ROWS_PER_BATCH + offsets, EPISODE_LENGTH)
        frame_indices = (correction_numbers.get(batch_index, batch_index) + offsets) % len(frames)
        is_correction = np.full(ROWS_PER_BATCH, batch_index in correction_numbers)
        actions = (frame_indices[:, None] / len(frames)).astype(np.float32)
        columns: dict[str, NDArray[Any]] = {
            "observation": frames[frame_indices],
            "action": actions,
            "label": actions,
            "labelled": is_correction,
            "expert_in_control": is_correction,
            "version": np.ones(ROWS_PER_BATCH, np.int64),
            "episode": episodes,
            "step": steps.astype(np.int32),
            "terminated": steps == EPISODE_LENGTH - 1,
        }
        batch = Batch(rows=ROWS_PER_BATCH)
        for name, values in columns.items():
            batch.columns.add(
                name=name, dtype=values.dtype.name, shape=values.shape[1:], data=values.tobytes()
            )
        if steps[-1] == EPISODE_LENGTH - 1:
            episode = int(episodes[-1])
            batch.episodes.add(episode=episode, success=episode % 3 > 0, task=f"task{episode % 4}")
        yield batch
