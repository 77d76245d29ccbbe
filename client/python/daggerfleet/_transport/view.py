"""Builds the dashboard's live view of a step. core/data/view.cc is the C++ equivalent."""

import logging
import zlib
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from daggerfleet._transport.batches import ControlMode
from daggerfleet._transport.frame_codec import encode_jpeg_frame
from daggerfleet._transport.image_layout import ImageLayout, get_image_layout
from daggerfleet.spaces import Array, Field, Spaces
from daggerfleet.v1.console_pb2 import View

RenderFunction = Callable[[], Any]

_MAX_ELEMENTS = 64
_MAX_IMAGE_SIDE = 640
# For a noisy VGA frame, zlib takes 20 times as long as JPEG, and its output is 20 times as large.
_MIN_JPEG_BYTES = 256 << 10
_SAMPLE_BYTES = 8 << 10
_JPEG_QUALITY = 80
_DRIVERS = {
    ControlMode.POLICY: View.NOVICE,
    ControlMode.EXPERT: View.EXPERT,
    ControlMode.SAFETY_STOP: View.STOPPED,
    ControlMode.STANDBY: View.WAITING,
}

_logger = logging.getLogger("daggerfleet")


def to_driver(mode: ControlMode) -> View.Driver:
    return _DRIVERS[mode]


def convert_to_rgb(image: Array, layout: ImageLayout) -> Array:
    """Returns a downsampled HWC copy with three channels. Of a stack, it takes the last frame."""
    planes = image.reshape(layout.planes, layout.height, layout.width, layout.depth)
    is_planar_rgb = layout.depth == 1 and layout.planes == 3
    frame = np.moveaxis(planes[..., 0], 0, 2) if is_planar_rgb else planes[-1]
    stride = (max(layout.height, layout.width) - 1) // _MAX_IMAGE_SIDE + 1
    frame = frame[::stride, ::stride]
    return frame[..., :3].copy() if frame.shape[2] >= 3 else frame[..., :1].repeat(3, 2)


def _is_camera_image(rgb: Array) -> bool:
    """Returns whether the image is large, and zlib does not reduce a sample of it to a quarter."""
    if rgb.nbytes < _MIN_JPEG_BYTES:
        return False
    sample = rgb.reshape(-1)[rgb.size // 2 :][:_SAMPLE_BYTES]
    return len(zlib.compress(sample.data, 1)) > _SAMPLE_BYTES // 4


def add_image_to_view(rgb: Array, view: View) -> None:
    """Compresses the result of `convert_to_rgb` into `view`, with JPEG or else with zlib."""
    view.height, view.width = rgb.shape[:2]
    jpeg = None
    if _is_camera_image(rgb):
        jpeg = encode_jpeg_frame(ImageLayout(1, *rgb.shape), _JPEG_QUALITY, rgb)
    view.picture, view.is_jpeg = jpeg or zlib.compress(rgb.tobytes(), 1), bool(jpeg)


class ViewBuilder:
    """Extracts what the dashboard displays from a worker's steps. Not thread-safe."""

    def __init__(self, spaces: Spaces) -> None:
        self._layouts = [get_image_layout(field) for field in spaces.observation]
        self._render_failed = False

    def add_step(self, observation: Sequence[Array], action: Any, view: View) -> None:
        """Adds the first elements of the non-image fields, and of `action` unless it is None."""
        for value, layout in zip(observation, self._layouts, strict=True):
            if layout is None:
                remaining = _MAX_ELEMENTS - len(view.observation)
                view.observation.extend(map(float, value.flat[:remaining]))
        if action is not None:
            view.action.extend(map(float, np.ravel(action)[:_MAX_ELEMENTS]))

    def capture_image(
        self, observation: Sequence[Array], render: RenderFunction | None
    ) -> Array | None:
        """Returns the rendered frame as RGB, or else the observation's first uint8 image."""
        candidates = list(zip(observation, self._layouts, strict=True))
        frame = self._try_render(render)
        if isinstance(frame, np.ndarray) and frame.dtype == np.uint8:
            field = Field("", "BOX", np.uint8, frame.shape, 0, 255)
            candidates.insert(0, (frame, get_image_layout(field)))
        for value, layout in candidates:
            if layout and value.dtype == np.uint8:
                return convert_to_rgb(value, layout)
        return None

    def _try_render(self, render: RenderFunction | None) -> Any:
        """Disables rendering after an exception, since a viewer must not fail a rollout."""
        if render is None or self._render_failed:
            return None
        try:
            return render()
        except Exception as error:
            self._render_failed = True
            if not isinstance(error, NotImplementedError):
                _logger.warning("render() raised %r, so its frames will not be displayed", error)
            return None
