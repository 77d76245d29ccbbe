"""Simulated cameras, whose frames have texture and sensor noise but cost almost nothing."""

from typing import Any

import numpy as np
from gymnasium.spaces import Box, Dict
from numpy.typing import NDArray

PAN_SPACE = Box(-1, 1, (1,))
_COLOUR_NOISE_LEVELS = 3.0
_DEPTH_NOISE_MILLIMETRES = 3.0


class SimulatedCameras:
    """Two colour cameras and a depth camera that pan across a scene with a ball in its middle.

    Each frame is a crop of one of a few noisy renderings of the scene.
    """

    def __init__(
        self, height: int = 480, width: int = 640, *, seed: int = 0, rendering_count: int = 6
    ) -> None:
        colour_space = Box(0, 255, (height, width, 3), np.uint8)
        depth_space = Box(0, 10_000, (height, width), np.uint16)
        self.observation_space = Dict(front=colour_space, wrist=colour_space, depth=depth_space)
        self._width, self._max_offset = width, width // 2
        random = np.random.default_rng(seed)
        self._renderings = {
            key: [_add_noise(scene, random) for _ in range(rendering_count)]
            for key, scene in _render_scenes(height, width + self._max_offset).items()
        }
        self._frame_count = 0

    def capture_frames(self, pan: float) -> dict[str, NDArray[Any]]:
        """Returns new contiguous arrays. `pan` is from -1 to 1."""
        offset = round((pan + 1) / 2 * self._max_offset)
        self._frame_count += 1
        return {
            key: images[self._frame_count % len(images)][:, offset : offset + self._width].copy()
            for key, images in self._renderings.items()
        }


def _render_scenes(height: int, width: int) -> dict[str, NDArray[Any]]:
    y, x = np.mgrid[:height, :width].astype(np.float32)
    is_ball = np.hypot(x - width / 2, y - height / 2) < height / 5
    tiles = (x // 37 + y // 29) % 2
    scenes = {}
    for index, key in enumerate(("front", "wrist")):
        shading = [np.sin(x / 40 + channel + index) * np.cos(y / 55) for channel in range(3)]
        texture = 30 * tiles + 8 * np.sin(x * y / 900)
        scenes[key] = 100 + 50 * np.stack(shading, -1) + texture[..., None]
        scenes[key][is_ball] = 220, 50, 40
    scenes["depth"] = np.where(is_ball, 600, 2500 - 1200 * y / height + 40 * tiles)
    return scenes


def _add_noise(scene: NDArray[Any], random: np.random.Generator) -> NDArray[Any]:
    noise = random.standard_normal(scene.shape, np.float32)
    if scene.ndim == 3:
        return np.asarray((scene + _COLOUR_NOISE_LEVELS * noise).clip(0, 255), np.uint8)
    return np.asarray(scene + _DEPTH_NOISE_MILLIMETRES * noise, np.uint16)
