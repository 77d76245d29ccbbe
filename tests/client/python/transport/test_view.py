"""The dashboard's view of a step."""

import zlib

import numpy as np
import pytest
import simplejpeg
from gymnasium.spaces import Box, Dict

from daggerfleet._transport.view import ViewBuilder, add_image_to_view
from daggerfleet.spaces import Spaces
from daggerfleet.v1.console_pb2 import View
from harness.cameras import SimulatedCameras

RGB = np.random.default_rng(0).integers(256, size=(12, 16, 3), dtype=np.uint8)
RED_AS_GRAY = RGB[..., [0, 0, 0]]


def create_builder(observation_space):
    return ViewBuilder(Spaces.from_gymnasium(observation_space, Box(-1, 1, (1,))))


@pytest.mark.parametrize(
    ("image", "expected"),
    [
        (RGB, RGB),
        (RGB.transpose(2, 0, 1), RGB),
        (RGB[..., 0], RED_AS_GRAY),
        (np.stack([RGB * 0, RGB]), RGB),
        (np.stack([RGB[..., 1], RGB[..., 0]]), RED_AS_GRAY),
        (RGB.repeat(41, axis=1), RGB.repeat(41, axis=1)[::2, ::2]),
    ],
    ids=["HWC", "CHW", "HW", "stack of HWC", "stack of HW", "wider than 640"],
)
def test_observation_image_is_converted_to_rgb(image, expected):
    builder = create_builder(Box(0, 255, image.shape, np.uint8))
    np.testing.assert_array_equal(builder.capture_image([image], None), expected)


def test_rendered_frame_is_preferred_until_render_raises(caplog):
    builder = create_builder(Box(0, 255, RGB.shape, np.uint8))
    assert (builder.capture_image([RGB], lambda: ~RGB) == ~RGB).all()
    assert (builder.capture_image([RGB], lambda: 1 / 0) == RGB).all()
    assert (builder.capture_image([RGB], lambda: ~RGB) == RGB).all()
    assert "ZeroDivisionError" in caplog.text


def test_only_non_image_fields_are_listed_as_elements():
    space = Dict(camera=Box(0, 1, (3, 12, 12)), grid=Box(0, 9, (2, 2), np.uint8))
    view = View()
    create_builder(space).add_step([np.ones((3, 12, 12)), np.uint8([[1, 2], [3, 4]])], [0.5], view)
    assert (list(view.observation), list(view.action)) == ([1, 2, 3, 4], [0.5])


def test_camera_frame_is_sent_as_jpeg_and_a_rendered_frame_losslessly():
    frame, view = SimulatedCameras(rendering_count=1).capture_frames(0)["front"], View()
    add_image_to_view(frame, view)
    assert view.is_jpeg and len(view.picture) < frame.nbytes / 15
    assert np.abs(simplejpeg.decode_jpeg(view.picture) - frame.astype(int)).mean() < 4
    add_image_to_view(np.ones_like(frame), view)
    assert not view.is_jpeg and zlib.decompress(view.picture) == b"\1" * frame.nbytes
