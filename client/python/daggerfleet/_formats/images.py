"""Decodes image files without changing the meaning of their pixels."""

import io
from pathlib import Path
from typing import Any

import numpy as np

from daggerfleet._formats.optional import import_optional
from daggerfleet.errors import InvalidInput
from daggerfleet.spaces import Array

ImageSize = tuple[int, int] | None
"""Height and width, or None for the original size."""


def check_image_size(size: Any) -> ImageSize:
    if size is None:
        return None
    if np.shape(size) != (2,) or np.asarray(size).dtype.kind not in "iu" or min(size) < 1:
        raise InvalidInput(f"image_size: expected (height, width), got {size!r:.60}")
    return int(size[0]), int(size[1])


def resize_image(pixels: Array, size: ImageSize) -> Array:
    """`pixels` is RGB or has one channel, in HWC order."""
    if size is None:
        return pixels
    if pixels.dtype == np.uint8 and pixels.shape[2:] == (3,):
        image = import_optional("PIL.Image", "images").fromarray(pixels)
        return np.asarray(image.resize(size[::-1]))
    # Interpolating a depth image would invent surfaces between an object and its background.
    rows, columns = (
        (2 * np.arange(new) + 1) * old // (2 * new)
        for new, old in zip(size, pixels.shape, strict=False)
    )
    return np.asarray(pixels[np.ix_(rows, columns)])


def decode_image(file: bytes | Path, size: ImageSize = None, is_rgb: bool = True) -> Array:
    """Returns pixels in HWC order. An image with 16 or 32 bits keeps its values, in one channel.

    Other images are converted to RGB, or without `is_rgb` to one channel.
    """
    pil_image = import_optional("PIL.Image", "images")
    with pil_image.open(io.BytesIO(file) if isinstance(file, bytes) else file) as image:
        has_wide_pixels = image.mode[0] in "IF"
        pixels = np.asarray(image if has_wide_pixels else image.convert("RGB" if is_rgb else "L"))
    return resize_image(np.atleast_3d(pixels), size)
