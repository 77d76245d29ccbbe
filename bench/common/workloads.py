"""A temporary server, and the synthetic data that the benchmarks send to it."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium.spaces import Box
from numpy.typing import NDArray

import daggerfleet as df
from harness.server import Server

# An observation and a label take 92 bytes.
VECTOR_SPACES = Box(-np.inf, np.inf, (17,)), Box(-1, 1, (6,))
FRAME_SPACES = Box(0, 255, (84, 84, 3), np.uint8), Box(-1, 1, (2,))
RANDOM = np.random.default_rng(0)


@contextmanager
def start_temporary_server(*flags: str) -> Iterator[tuple[Server, df.Client]]:
    """The parent of the server's data directory is temporary too, and may hold scratch files."""
    with (
        tempfile.TemporaryDirectory() as directory,
        Server(Path(directory, "data"), *flags) as server,
        df.connect(server.address) as client,
    ):
        yield server, client


def make_vector_rows(row_count: int) -> tuple[NDArray[Any], NDArray[Any]]:
    """Returns random observations and their labels, in `VECTOR_SPACES`."""
    observations = RANDOM.standard_normal((row_count, 17), np.float32)
    return observations, np.tanh(observations[:, :6])
