"""Incompressible images, whose bytes can be searched for in a store's files."""

from contextlib import suppress
from pathlib import Path

import numpy as np
from gymnasium.spaces import Box
from numpy.typing import NDArray

import daggerfleet as df

IMAGE_SHAPE = 96, 128, 3


def create_image_run(client: df.Client, name: str) -> df.Run:
    """Creates a run that does not train."""
    image_space = Box(0, 255, IMAGE_SHAPE, np.uint8)
    return client.create_run(name, image_space, Box(-1, 1, (1,)), learner="external")


def make_noise_images(count: int, seed: int = 0) -> NDArray[np.uint8]:
    return np.random.default_rng(seed).integers(0, 256, (count, *IMAGE_SHAPE), np.uint8)


def count_directory_bytes(directory: Path, pattern: str = "*") -> int:
    """Ignores files that are deleted meanwhile."""
    total = 0
    for path in directory.rglob(pattern):
        with suppress(FileNotFoundError):
            total += path.stat().st_size
    return total
