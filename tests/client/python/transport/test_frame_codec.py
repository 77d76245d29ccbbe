"""The compression of single rows."""

import json

import numpy as np
import pytest
from google.protobuf.json_format import ParseDict
from hypothesis import given, settings
from hypothesis.extra.numpy import arrays
from hypothesis.strategies import sampled_from

import daggerfleet as df
from daggerfleet._transport.frame_codec import decode_frame, encode_frame
from daggerfleet.spaces import Field
from daggerfleet.v1.data_pb2 import Column
from harness.cameras import SimulatedCameras
from harness.paths import ROOT

VECTORS = json.loads((ROOT / "tests/vectors/sdk.json").read_text())["frame"]
RGB = SimulatedCameras(96, 128, rendering_count=1).capture_frames(0)["front"]


def make_field(image, high=255):
    return Field("", "BOX", image.dtype, image.shape, 0, high)


def decode(field, frame):
    row = np.empty(field.shape, field.dtype)
    decode_frame(field, frame, row)
    return row


@pytest.mark.parametrize("vector", VECTORS, ids=lambda vector: vector["name"])
def test_vector_is_decoded(vector):
    field = Field.from_json(vector["field"])
    expected = np.resize(np.array(vector["expected"], field.dtype), field.shape)
    assert (decode(field, ParseDict(vector["frame"], Column.Frame())) == expected).all()


@settings(max_examples=40)
@given(
    arrays(
        sampled_from(["?", "u1", "i1", "u2", "i4", "u8", "f2", "f4", "f8"]),
        sampled_from([(12, 13), (12, 13, 4), (3, 12, 13), (2, 12, 13, 3), (5,)]),
    )
)
def test_lossless_frame_has_the_same_bytes_and_leaves_its_input_unchanged(image):
    field, original_bytes = make_field(image), image.tobytes()
    assert decode(field, encode_frame(field, image)).tobytes() == image.tobytes() == original_bytes


@pytest.mark.parametrize(
    "image",
    [
        RGB,
        RGB.transpose(2, 0, 1),
        np.stack([RGB, RGB[::-1]]),
        np.stack([RGB, RGB[::-1]]).transpose(0, 3, 1, 2),
    ],
    ids=["HWC", "CHW", "stack of HWC", "stack of CHW"],
)
def test_jpeg_is_small_and_close_to_the_image(image):
    frame = encode_frame(make_field(image), image, 90)
    assert frame.codec == Column.JPEG and len(frame.data) < image.nbytes / 6
    assert np.abs(decode(make_field(image), frame) - image.astype(int)).mean() < 4


@pytest.mark.parametrize(
    ("image", "high"),
    [(RGB[..., 0], 255), (RGB[..., [0, 1, 2, 0]], 255), (RGB // 32, 7), (RGB.astype("u2"), 255)],
    ids=["grey", "four channels", "symbolic grid", "uint16"],
)
def test_only_colour_images_are_lossy(image, high):
    field = make_field(image, high)
    assert (decode(field, encode_frame(field, image, 90)) == image).all()


@pytest.mark.parametrize("codec", [Column.RAW, Column.DELTA_ZSTD, Column.JPEG])
def test_truncated_or_mismatched_frame_is_data_loss(codec):
    field = make_field(RGB)
    frame = encode_frame(field, RGB, 90 if codec == Column.JPEG else 0)
    data = RGB.tobytes() if codec == Column.RAW else frame.data
    for size in 0, 5, len(data) // 2:
        with pytest.raises(df.DataLoss, match="observation: corrupt frame"):
            decode(field, Column.Frame(codec=codec, data=data[:size]))
    with pytest.raises(df.DataLoss, match="observation: corrupt frame"):
        decode(make_field(RGB[1:]), Column.Frame(codec=codec, data=data))
