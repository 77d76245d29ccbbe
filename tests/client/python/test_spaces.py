"""Every kind of space, and the validation of values."""

import numpy as np
import onnxruntime
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Text, Tuple
from hypothesis import given
from hypothesis.extra.numpy import arrays, floating_dtypes, integer_dtypes

import daggerfleet as df
from daggerfleet.spaces import Spaces

UNIT_BOX = Box(-1, 1, (3,))


def train_on_samples(client, observation_space, action_space, expert, row_count=600):
    observation_space.seed(0)
    observations = [observation_space.sample() for _ in range(row_count)]
    run = client.create_run("r", observation_space, action_space, method="bc", labels=row_count)
    run.add(observations, [expert(sample) for sample in observations])
    run.wait()
    return run


@pytest.mark.parametrize(
    ("space", "expert"),
    [
        (Discrete(3, start=1), lambda x: 1 + x.argmax()),
        (Discrete(2, start=-5), lambda x: int(x[0] > 0) - 5),
        (MultiDiscrete([3, 2], start=[10, -1]), lambda x: [10 + x.argmax(), -int(x[1] > 0)]),
        (MultiBinary(3), lambda x: x > 0),
        (MultiBinary((3, 1)), lambda x: x[:, None] > 0),
        (Box(-2, 2, (), np.float64), lambda x: x[0]),
        (Box(-np.inf, np.inf, (1,)), lambda x: x[0] + 1000),
        (Box(np.float32([0, -9]), np.float32([0.5, -1])), lambda x: [x[0], x[1] - 5]),
        (Box(0, 4, (1, 3), np.int32), lambda x: 4 * (x[None] > 0)),
    ],
    ids=lambda value: "" if callable(value) else str(value),
)
def test_every_kind_of_action_is_learned(client, space, expert):
    policy = train_on_samples(client, UNIT_BOX, space, expert).policy()
    correct_count = 0
    for observation in (UNIT_BOX.sample() for _ in range(100)):
        action, doubt = policy.act(observation)
        assert action.dtype == space.dtype and space.contains(np.asarray(action)) and doubt >= 0
        expected = np.clip(
            expert(observation), getattr(space, "low", -99), getattr(space, "high", 99)
        )
        correct_count += np.allclose(action, expected, atol=0.05, rtol=0)
    assert correct_count >= 80


@pytest.mark.parametrize(
    ("space", "expert"),
    [
        (Discrete(7, start=1), lambda x: x % 2),
        (MultiDiscrete([3, 5]), lambda x: x[1] % 2),
        (MultiBinary(5), lambda x: x[3]),
        (Box(0, 1, ()), lambda x: x > 0.5),
        (Box(1e12, 1e12 + 1, (2,), np.float64), lambda x: x[1] > 1e12 + 0.5),
        (Box(0, 1, (2,), np.float16), lambda x: x[1] > 0.5),
        (Box(0, 255, (2, 3, 1), np.uint8), lambda x: x[1, 2, 0] > 127),
        (Box(0, 255, (1, 2, 3), np.uint8), lambda x: x[0, 1, 0] > 127),
        (Tuple([Discrete(3), UNIT_BOX]), lambda x: x[1][x[0]] > 0),
        (Dict([("z", UNIT_BOX), ("a", Dict(b=Discrete(2)))]), lambda x: x["z"][x["a"]["b"]] > 0),
    ],
    ids=lambda value: "" if callable(value) else str(value),
)
def test_every_kind_of_observation_is_learned(client, space, expert):
    policy = train_on_samples(client, space, Discrete(2), lambda x: int(expert(x))).policy()
    observations = [space.sample() for _ in range(100)]
    assert (
        policy.act_batch(observations)[0] == [int(expert(sample)) for sample in observations]
    ).mean() >= 0.9


def test_dict_keys_are_matched_by_name_and_name_the_onnx_inputs(client):
    run = train_on_samples(
        client, Dict([("z", UNIT_BOX), ("a", UNIT_BOX)]), UNIT_BOX, lambda x: x["z"]
    )
    a, z = np.float32([0.5, 0.5, 0.5]), np.float32([-0.5, 0, 0.25])
    session = onnxruntime.InferenceSession(run.policy().onnx)
    action, _ = session.run(None, {"z": z[None], "a": a[None]})
    assert action[0] == pytest.approx(z, abs=0.05)
    assert run.policy().act({"a": a, "z": z})[0] == pytest.approx(action[0], abs=1e-5)
    assert (run.dataset()["observation.z"] == run.dataset()["label"]).all()
    with pytest.raises(df.InvalidInput, match=r"expected the key 'z', got \['a'\]"):
        run.policy().act({"a": a})


@pytest.mark.parametrize(
    ("space", "value", "message"),
    [
        (UNIT_BOX, np.zeros(4), r"expected shape \(3,\), got \(4,\)"),
        (
            UNIT_BOX,
            np.array([0, np.nan, 0]),
            r"expected a finite float32 .*, got nan at index \[1\]",
        ),
        (UNIT_BOX, np.array([0, 1e300, 0]), r"expected a finite float32 .*, got 1e\+300"),
        (UNIT_BOX, None, r"expected float32 with shape \(3,\), got NoneType"),
        (UNIT_BOX, ["1", "2", "3"], "expected float32 .* got list"),
        (UNIT_BOX, (np.zeros(3), None), "expected float32 .* got tuple"),
        (Discrete(3, start=1), 0, "expected an integer from 1 to 3, got 0"),
        (Discrete(3), 1.5, "expected an integer from 0 to 2, got 1.5"),
        (Box(0, 255, (1,), np.uint8), [300], "expected an integer that fits uint8, got 300"),
    ],
)
def test_invalid_value_is_reported(space, value, message):
    with pytest.raises(df.InvalidInput, match=f"label: {message}"):
        Spaces.from_gymnasium(UNIT_BOX, space).action.check(value, "label")


def test_unsupported_space_is_reported():
    with pytest.raises(df.InvalidInput, match=r"observation\.note: expected a Box.*got Text"):
        Spaces.from_gymnasium(Dict(note=Text(5)), UNIT_BOX)


@given(arrays(floating_dtypes() | integer_dtypes(), 3))
def test_fast_path_agrees_with_the_general_check(value):
    field = Spaces.from_gymnasium(UNIT_BOX, UNIT_BOX).action

    def try_check(check, argument):
        try:
            return check(argument, "label").tobytes()
        except df.InvalidInput:
            return None

    assert try_check(field.check, value) == try_check(field.check_rows, value[None])


def test_element_names_survive_serialization():
    spaces = Spaces.from_gymnasium(UNIT_BOX, UNIT_BOX)
    named = Spaces(spaces.observation, spaces.action.with_names(["pan", "lift", "夹爪"]))
    assert Spaces.from_json(named.describe()).action.names == ("pan", "lift", "夹爪")


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ("xyz", "a list of strings"),
        (["x", "y"], "a name for each of 3 elements, got 2"),
        (["x", "y", "x"], "distinct names, got 'x' twice"),
        (["x", "y", ""], "1 to 128 bytes, got 0"),
    ],
)
def test_invalid_element_names_are_rejected(names, expected):
    with pytest.raises(df.InvalidInput, match=f"names: expected {expected}"):
        Spaces.from_gymnasium(UNIT_BOX, UNIT_BOX).action.with_names(names)


def test_large_box_has_one_pair_of_bounds():
    high = np.broadcast_to(np.uint8([255, 255, 255, 9]), (720, 1280, 4))
    (field,) = Spaces.from_gymnasium(Box(0, high, dtype=np.uint8), UNIT_BOX).observation
    assert (field.describe()["low"], field.describe()["high"]) == ([0], [255])


def test_non_finite_element_of_a_depth_image_is_located():
    spaces = Spaces.from_gymnasium(Dict(depth=Box(0, 10, (480, 640))), UNIT_BOX)
    depth = np.ones((480, 640), np.float32)
    assert spaces.encode({"depth": depth[::-1]}) == depth.tobytes()
    depth[7, 9] = np.nan
    with pytest.raises(df.InvalidInput, match=r"depth: .* got nan at index \[7, 9\]"):
        spaces.encode({"depth": depth})
