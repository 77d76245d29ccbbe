"""Compresses and decompresses one row of an observation field.

core/data/frame_codec.h is the C++ equivalent, and the headers beside it define the formats. Both
libraries release the GIL, so another thread can compress while a control loop runs.
"""

import struct
import threading

import numpy as np
import simplejpeg
import zstandard

from daggerfleet._transport.image_layout import ImageLayout, get_pixel_layout, is_colour_image
from daggerfleet.errors import DataLoss
from daggerfleet.spaces import Array, Field, Spaces
from daggerfleet.v1.data_pb2 import Column

LOSSLESS = 0
"""The value of `jpeg_quality` that disables JPEG."""

# Smaller rows come from simulators, whose workers are better used for stepping.
_MIN_LOSSLESS_ROW_BYTES = 128 << 10
_MAX_SIZE_RATIO = 0.9
_DELTA_HEADER = struct.Struct("<2I")
_MAX_JPEG_SIDE = 65_500
# From this quality, colour is stored at full resolution.
_MIN_QUALITY_WITHOUT_SUBSAMPLING = 95


class _ZstdContexts(threading.local):
    def __init__(self) -> None:
        self.compressor = zstandard.ZstdCompressor(level=1, write_checksum=True)
        self.decompressor = zstandard.ZstdDecompressor()


_contexts = _ZstdContexts()


def get_frame_fields(spaces: Spaces, jpeg_quality: int) -> dict[str, Field]:
    """Returns the fields that a worker compresses before it sends them, by column name."""
    return {
        field.column_name: field
        for field in spaces.observation
        if (jpeg_quality and is_colour_image(field))
        or (field.row_bytes >= _MIN_LOSSLESS_ROW_BYTES and get_pixel_layout(field))
    }


def encode_frame(field: Field, row: Array, jpeg_quality: int = LOSSLESS) -> Column.Frame:
    """Uses JPEG for a colour image, else DELTA_ZSTD if that saves at least 10%, else RAW."""
    row = np.ascontiguousarray(row)
    if layout := get_pixel_layout(field):
        uses_jpeg = jpeg_quality and is_colour_image(field)
        if uses_jpeg and (data := encode_jpeg_frame(layout, jpeg_quality, row)):
            return Column.Frame(codec=Column.JPEG, data=data)
        if data := _encode_deltas(layout, row):
            return Column.Frame(codec=Column.DELTA_ZSTD, data=data)
    return Column.Frame(codec=Column.RAW, data=row.tobytes())


def decode_frame(field: Field, frame: Column.Frame, row: Array) -> None:
    """Writes into `row`, a contiguous array of the field's type. Raises DataLoss if corrupt."""
    try:
        if frame.codec == Column.RAW:
            row[...] = np.frombuffer(frame.data, row.dtype).reshape(row.shape)
        elif frame.codec == Column.DELTA_ZSTD:
            _decode_deltas(frame.data, row)
        elif frame.codec == Column.JPEG and (layout := get_pixel_layout(field)):
            _decode_jpeg(layout, frame.data, row)
        else:
            raise ValueError(f"unsupported codec {frame.codec}")
    except (ValueError, struct.error, zstandard.ZstdError) as error:
        raise DataLoss(f"{field.column_name}: corrupt frame: {error}") from error


def _view_as_unsigned(row: Array) -> Array:
    return row.reshape(-1).view(f"u{row.itemsize}")


def _get_bias(elements: Array) -> Array:
    """Returns 0x80 in every byte but the most significant."""
    return np.array(int.from_bytes(b"\x80" * (elements.itemsize - 1)), elements.dtype)


def _encode_deltas(layout: ImageLayout, row: Array) -> bytes | None:
    # With channels: the pixel to the left, and then the previous channel. Else the pixel above.
    strides = (layout.depth, 1) if layout.depth > 1 else (layout.width, 0)
    elements = _view_as_unsigned(row)
    for stride in filter(None, strides):
        deltas = np.empty_like(elements)
        deltas[:stride] = elements[:stride]
        np.subtract(elements[stride:], elements[:-stride], out=deltas[stride:])
        elements = deltas
    if row.itemsize > 1:
        elements += _get_bias(elements)
        planes = np.empty((row.itemsize, row.size), np.uint8)
        for plane in planes:  # Faster than a transposition.
            plane[:] = elements
            elements >>= 8
        elements = planes
    data = _DELTA_HEADER.pack(*strides) + _contexts.compressor.compress(elements.reshape(-1).data)
    return data if len(data) <= _MAX_SIZE_RATIO * row.nbytes else None


def _decode_deltas(data: bytes, row: Array) -> None:
    strides, compressed = _DELTA_HEADER.unpack_from(data), memoryview(data)[_DELTA_HEADER.size :]
    if zstandard.frame_content_size(compressed) != row.nbytes:
        raise ValueError(f"expected a Zstandard frame that holds {row.nbytes} bytes")
    filtered = _contexts.decompressor.decompress(compressed)
    planes = np.frombuffer(filtered, np.uint8).reshape(row.itemsize, -1)
    elements = _view_as_unsigned(row)
    elements[:] = planes[-1]
    for plane in planes[-2::-1]:
        elements <<= 8
        elements |= plane
    elements -= _get_bias(elements)
    for stride in filter(None, reversed(strides)):
        lines = elements.reshape(-1, stride)
        np.cumsum(lines, 0, lines.dtype, lines)


def encode_jpeg_frame(layout: ImageLayout, quality: int, row: Array) -> bytes | None:
    """Returns None if the image is too large for JPEG, or would not become smaller."""
    if layout.depth == 1:
        row = np.ascontiguousarray(np.moveaxis(row, -3, -1))
    image = row.reshape(-1, layout.width, 3)
    if max(image.shape) > _MAX_JPEG_SIDE:
        return None
    subsampling = "444" if quality >= _MIN_QUALITY_WITHOUT_SUBSAMPLING else "420"
    data: bytes = simplejpeg.encode_jpeg(image, quality, "RGB", subsampling, fastdct=False)
    return data if len(data) < row.nbytes else None


def _decode_jpeg(layout: ImageLayout, data: bytes, row: Array) -> None:
    height, width, *_ = simplejpeg.decode_jpeg_header(data)
    if row.dtype != np.uint8 or width != layout.width or height * width * 3 != row.size:
        raise ValueError(
            f"expected {row.dtype} with shape {row.shape}, got {width} x {height} JPEG"
        )
    pixels = np.moveaxis(row, -3, -1) if layout.depth == 1 else row
    pixels[...] = simplejpeg.decode_jpeg(data, "RGB").reshape(pixels.shape)
