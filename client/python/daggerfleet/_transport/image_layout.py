"""Detects image fields and their axis order. core/data/image_layout.cc is the C++ equivalent."""

import math
from dataclasses import dataclass

import numpy as np

from daggerfleet.spaces import Field

_MIN_SIDE = 12
_MAX_CHANNELS = 64


@dataclass(frozen=True)
class ImageLayout:
    """An image's elements, viewed with shape (planes, height, width, depth).

    CHW has depth 1, and HWC has one plane. A stack of HWC frames has a plane for each frame.
    """

    planes: int
    height: int
    width: int
    depth: int


def _has_pixel_values(field: Field) -> bool:
    if field.dtype == np.uint8:
        return True
    if field.dtype.kind != "f" or len(field.shape) <= 2 or field.low.ndim or field.high.ndim:
        return False
    return float(field.low) == 0 and float(field.high) in (1, 255)


def get_image_layout(field: Field) -> ImageLayout | None:
    """Returns None unless the field is an image.

    An image is a Box of uint8 with 2 to 4 dimensions, or of floats in [0, 1] or [0, 255] with 3 or
    4 dimensions. Its sides are at least 12, and it has at most 64 channels.
    """
    return get_pixel_layout(field) if _has_pixel_values(field) else None


def is_colour_image(field: Field) -> bool:
    """Returns whether the field is an RGB image or a stack of them: uint8 in [0, 255]."""
    if field.dtype != np.uint8 or len(field.shape) < 3 or get_pixel_layout(field) is None:
        return False
    channel_count = min(field.shape[-3], field.shape[-1])
    return channel_count == 3 and bool((field.low == 0).all() and (field.high == 255).all())


def get_pixel_layout(field: Field) -> ImageLayout | None:
    """Like `get_image_layout`, for a Box of any dtype and bounds, such as a depth image."""
    shape, rank = field.shape, len(field.shape)
    if field.kind != "BOX" or not 2 <= rank <= 4:
        return None
    # Of the first and last axes of a frame, the shorter one holds the channels.
    is_channels_last = rank > 2 and shape[-1] < shape[-3]
    height_axis = rank - (3 if is_channels_last else 2)
    layout = ImageLayout(
        planes=math.prod(shape[:height_axis]),
        height=shape[height_axis],
        width=shape[height_axis + 1],
        depth=shape[-1] if is_channels_last else 1,
    )
    if min(layout.height, layout.width) < _MIN_SIDE or layout.planes * layout.depth > _MAX_CHANNELS:
        return None
    return layout
