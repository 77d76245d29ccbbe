"""Imports of other tools' datasets."""

import numpy as np
import pytest

import daggerfleet as df
from harness.datasets import DRIVING_DIRECTORY, load_steering_frames
from harness.envs import VariableLengthEnv
from harness.paths import DATA_DIRECTORY

SAMPLES_DIRECTORY = DATA_DIRECTORY / "formats"
requires_samples = pytest.mark.skipif(
    not SAMPLES_DIRECTORY.is_dir(), reason=f"the samples are not in {SAMPLES_DIRECTORY}"
)
NO_TRAINING = {"learner": "external"}


def get_episode_lengths(dataset):
    return np.unique(dataset["episode"], return_counts=True)[1].tolist()


def get_episode_returns(dataset):
    return np.bincount(np.unique(dataset["episode"], return_inverse=True)[1], dataset["reward"])


def test_invalid_element_is_reported_with_its_row_and_nothing_is_stored(client, tmp_path):
    observations = np.zeros((90_000, 3))
    observations[-1, 2] = np.inf
    np.savez(
        tmp_path / "a.npz", observations=observations, actions=np.zeros((len(observations), 1))
    )
    run = client.create_run(
        "existing", VariableLengthEnv.observation_space, VariableLengthEnv.action_space
    )
    for name in ("new", "existing"):
        with pytest.raises(
            df.InvalidInput, match=r"row 89999, column 'observation'.* element \[2\]"
        ):
            client.import_data(name, tmp_path / "a.npz")
    assert client.runs() == ["existing"] and run.status().steps == 0


@requires_samples
@pytest.mark.parametrize(
    ("sample", "episodes", "steps", "width", "mean_return"),
    [
        ("imitation/cartpole.npz", 57, 26_964, 4, 473),
        ("imitation/pendulum.npz", 56, 11_200, 3, -189),
        ("imitation/cartpole_arrow", 10, 4624, 4, 462),
        ("minari/hopper/expert-v0", 3, 3000, 11, 3728),
    ],
)
def test_imports_imitation_and_minari_trajectories(
    client, sample, episodes, steps, width, mean_return
):
    dataset = client.import_data("a", SAMPLES_DIRECTORY / sample, **NO_TRAINING).dataset()
    assert (
        dataset["observation"].shape == (steps, width)
        and len(get_episode_lengths(dataset)) == episodes
    )
    assert get_episode_returns(dataset).mean() == pytest.approx(mean_return, abs=1)
    if "cartpole" in sample:  # Episodes start near 0, and label 1 accelerates the cart.
        assert abs(dataset["observation"][dataset["step"] == 0]).max() < 0.05
        is_accelerating = np.diff(dataset["observation"][:, 1]) > 0
        assert (is_accelerating == dataset["label"][:-1])[dataset["step"][1:] > 0].all()


@requires_samples
def test_imports_robomimic(client):
    file = SAMPLES_DIRECTORY / "robomimic/lift_low_dim.hdf5"
    dataset = client.import_data("a", file, **NO_TRAINING).dataset()
    assert get_episode_lengths(dataset) == [482, 510, 392] and abs(
        dataset["label"]
    ).max() == pytest.approx(3.75)
    assert (
        sum(name.startswith("observation.") for name in dataset) == 9
        and not dataset["terminated"].any()
    )
    subset = client.import_data(
        "b", file, split="valid", observation=["object"], **NO_TRAINING
    ).dataset()
    assert len(get_episode_lengths(subset)) == 1 and "observation.robot0_eef_pos" not in subset


@requires_samples
@pytest.mark.parametrize(
    ("sample", "episodes", "shape", "video"),
    [("so101_v3", 4, (1492, 6), "images.top/chunk-000"), ("g1_v2.1", 3, (1215, 26), "000001.mp4")],
)
def test_imports_lerobot_without_videos(client, sample, episodes, shape, video):
    with pytest.raises(df.InvalidInput, match=f"{video}.*videos=False"):
        client.import_data("a", SAMPLES_DIRECTORY / "lerobot" / sample)
    dataset = client.import_data(
        "a", SAMPLES_DIRECTORY / "lerobot" / sample, videos=False, **NO_TRAINING
    ).dataset()
    assert dataset["observation"].shape == dataset["label"].shape == shape
    assert len(get_episode_lengths(dataset)) == episodes


@requires_samples
def test_imports_lerobot_with_a_video(client):
    options = {"episodes": [2], "image_size": (48, 64)} | NO_TRAINING
    dataset = client.import_data("a", SAMPLES_DIRECTORY / "lerobot/g1_v2.1", **options).dataset()
    frames = dataset["observation.images.cam_high"]
    assert frames.shape == (len(dataset["label"]), 48, 64, 3) and (frames[0] != frames[-1]).any()


@requires_samples
def test_imports_a_driving_log(client):
    dataset = client.import_data("a", DRIVING_DIRECTORY / "udacity", **NO_TRAINING).dataset()
    assert dataset["observation"].shape == (2200, 160, 320, 3)
    assert (dataset["label"] == 0).mean() == pytest.approx(0.704, abs=1e-3)
    assert dataset["label"].std() == pytest.approx(0.227, abs=1e-3)
    np.testing.assert_allclose(dataset["observation"][:3], load_steering_frames(3)[0], atol=1)


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        ({"expert_in_control": [True, False]}, [1, 0]),
        ({"expert_in_control": [True, False], "control_mode": [1, 2]}, [1, 2]),
        ({"control_mode": ["torque", "torque"]}, [1, 1]),
    ],
    ids=["earlier release", "stored", "another program's column"],
)
def test_control_mode_is_read_or_derived(client, tmp_path, columns, expected):
    np.savez(tmp_path / "a.npz", observation=np.zeros((2, 3)), label=np.zeros((2, 1)), **columns)
    run = client.import_data("a", tmp_path / "a.npz", learner="external")
    assert run.dataset()["control_mode"].tolist() == expected
