"""The default models for depth images and for large frames."""

import numpy as np
import pytest
from gymnasium.spaces import Box, Dict

import daggerfleet as df

ACTION_SPACE = Box(-1, 1, (1,))


def render_depths(count, seed, height=32, width=32):
    """Returns metres to a wall behind a near ball, and the ball's position from -1 to 1."""
    random = np.random.default_rng(seed)
    y, x = np.mgrid[-1 : 1 : height * 1j, -1 : 1 : width * 1j].astype(np.float32)
    ball_y, ball_x, tilt = np.float32(random.uniform(-0.8, 0.8, (3, count, 1, 1)))
    wall = np.float32(random.uniform(2, 3, (count, 1, 1))) + 0.3 * tilt * x
    return wall - np.float32(np.hypot(y - ball_y, x - ball_x) < 0.2), ball_x[:, 0]


@pytest.mark.parametrize(
    ("space", "units_per_metre"),
    [(Box(0, 65535, (32, 32), np.uint16), 1000), (Box(0, np.inf, (32, 32, 1)), 1)],
)
def test_depth_is_learned_whatever_part_of_its_bounds_it_uses(client, space, units_per_metre):
    def render_frames(count, seed):
        depths, positions = render_depths(count, seed)
        return (depths * units_per_metre).astype(space.dtype).reshape(-1, *space.shape), positions

    run = client.create_run("depth", space, ACTION_SPACE, labels=300, model={"members": 1})
    run.add(*render_frames(300, seed=0))
    run.wait()

    frames, positions = render_frames(200, seed=1)
    assert np.sqrt(np.mean((run.policy().act_batch(frames)[0] - positions) ** 2)) < 0.06


def test_large_frames_and_depth_get_small_encoders(client):
    colour = Box(0, 255, (720, 1280, 3), np.uint8)
    space = Dict(camera=colour, depth=Box(0, 10, (480, 640)), history=Box(-1, 1, (16, 14)))

    image = client.create_run("robot", space, ACTION_SPACE).handle.config.model.image

    assert (image.height, image.width, list(image.fields)) == (48, 85, ["camera", "depth"])


def test_image_fields_can_be_chosen(client):
    space = Dict(camera=Box(0, 255, (32, 32, 3), np.uint8), table=Box(-1, 1, (32, 32)))
    run = client.create_run("chosen", space, ACTION_SPACE, model={"image": {"fields": ["camera"]}})
    assert list(run.handle.config.model.image.fields) == ["camera"]
    with pytest.raises(df.InvalidInput, match=r"model\.image\.fields: .* got 'lidar'"):
        client.create_run("wrong", space, ACTION_SPACE, model={"image": {"fields": ["lidar"]}})
