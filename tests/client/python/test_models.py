"""Images, sparse vectors, masked labels and control filters, through the SDK."""

import gymnasium as gym
import numpy as np
import onnxruntime
import pytest
import scipy.sparse
from gymnasium.spaces import Box, Dict, MultiBinary
from sklearn.linear_model import Ridge
from sklearn.metrics import explained_variance_score, f1_score

import daggerfleet as df
from harness.datasets import DRIVING_DIRECTORY, load_steering_frames
from harness.envs import compute_mean_return

CAMERA_SPACE = Box(0, 255, (16, 24), np.uint8)
CONTROL_SPACE = Box(np.float32([-1, 0]), np.float32([1, 1]))
SMALL_DRONET = {
    "model": {
        "preset": "dronet",
        "members": 2,
        "image": {"height": 8, "width": 24},
        "layers": [{"conv": 8, "norm": True}, 16],
    },
    "learner": {"learning_rate": 0.01},
}


def generate_scenes(count, seed):
    """Returns frames and labels. A stripe's column is the steering; a band is an obstacle."""
    rng = np.random.default_rng(seed)
    frames = rng.integers(60, size=(count, 16, 24), dtype=np.uint8)
    columns, has_obstacle = rng.integers(3, 21, count), rng.random(count) < 0.4
    frames[np.arange(count), :8, columns] = 255
    frames[has_obstacle, 12:] = 200
    return frames, np.float32([(columns - 11.5) / 9, ~has_obstacle]).T


class SceneEnv(gym.Env):
    observation_space, action_space = CAMERA_SPACE, CONTROL_SPACE

    def reset(self, *, seed=None, options=None):
        self.frames, self.steps = generate_scenes(7, seed)[0], 0
        return self.frames[0], {}

    def step(self, action):
        self.steps += 1
        return self.frames[self.steps], 0.0, False, self.steps == 6, {}


@pytest.fixture
def dronet_run(client):
    frames, labels = generate_scenes(400, 0)
    masked = np.ma.masked_array(labels.copy(), np.arange(800).reshape(-1, 2) % 4 % 3 == 0)
    masked.data[masked.mask] = np.nan
    run = client.create_run("dronet", CAMERA_SPACE, CONTROL_SPACE, labels=400, **SMALL_DRONET)
    run.add(frames, masked)
    run.wait()
    assert (run.dataset()["masked"] == masked.mask).all()
    return run


def test_heads_learn_from_unmasked_rows_and_scores_match_scikit_learn(dronet_run):
    frames, labels = generate_scenes(100, 1)
    heads, actions = dronet_run.score(frames, labels), dronet_run.policy().act_batch(frames)[0]
    assert heads["steering"].explained_variance > 0.8
    assert heads["collision"].accuracy > 0.95
    expected = explained_variance_score(labels[:, 0], actions[:, 0])
    assert heads["steering"].explained_variance == pytest.approx(expected, abs=1e-4)
    assert heads["collision"].f1 == pytest.approx(f1_score(labels[:, 1] == 0, actions[:, 1] < 0.5))
    assert dronet_run.versions()[-1].heads["collision"].accuracy > 0.95

    session = onnxruntime.InferenceSession(dronet_run.policy().onnx)
    action, _, collision = session.run(None, {"observation": frames})
    assert collision == pytest.approx(1 - action[:, 1], abs=1e-6)
    assert dronet_run.policy().outputs(frames[0])["collision"] == pytest.approx(
        collision[0], abs=1e-5
    )


def test_filter_uses_the_executed_action_after_a_takeover(dronet_run):
    frame, operator_action = generate_scenes(1, 2)[0][0], np.float32([1, 0])
    unfiltered = dronet_run.policy().act(frame)[0]
    filtered = pytest.approx([0.5, 0.7] * unfiltered + [0.5, 0.3] * operator_action, abs=1e-5)
    with dronet_run.recorder() as recorder:
        assert recorder.act(frame)[0] == pytest.approx(unfiltered)
        recorder.step(frame, label=operator_action)
        assert recorder.act(frame)[0] == filtered
        recorder.end_episode()
        assert recorder.act(frame)[0] == pytest.approx(unfiltered)
        with pytest.raises(df.InvalidInput, match="may be masked"):
            recorder.step(frame, label=np.ma.masked_array(operator_action, [True, False]))

    guard = df.Guard(dronet_run.policy(), operator_action, threshold=0)
    guard.act(frame)
    guard.threshold = np.inf
    assert guard.act(frame)[0] == filtered


def test_rollout_passes_the_previous_action_to_the_filter(client):
    settings = SMALL_DRONET | {"eval_episodes": 0, "keep_versions": 99, "sync": True}
    run = client.create_run(
        "r", CAMERA_SPACE, CONTROL_SPACE, labels=24, rounds={"labels": 12}, **settings
    )
    run.rollout(SceneEnv(), lambda frame: [frame[0].argmax() / 24, 1])
    dataset = run.dataset()
    rows = np.flatnonzero(dataset["version"])
    assert (dataset["step"][rows] > 0).any()
    for row in rows:
        previous = dataset["action"][row - 1] if dataset["step"][row] else None
        expected = run.policy(dataset["version"][row]).act(dataset["observation"][row], previous)[0]
        assert dataset["proposal"][row] == pytest.approx(expected, abs=1e-5)


def test_ridge_matches_scikit_learn(client):
    rng = np.random.default_rng(0)
    inputs = (rng.normal(size=(2300, 131)) @ rng.normal(size=(131, 131)) + 50).astype("f4")
    labels = (inputs[:, :3] + rng.normal(size=(2300, 3))).astype("f4")
    spaces = Box(-np.inf, np.inf, (131,)), Box(-np.inf, np.inf, (3,))
    run = client.create_run("ridge", *spaces, labels=2300, model={"preset": "ridge", "members": 1})
    run.add(inputs, labels)
    run.wait()
    scaled = (inputs - inputs.mean(0, np.float64)) / inputs.std(0, np.float64)
    expected = Ridge(2300 * 1e-3 / 2).fit(scaled, labels).predict(scaled)
    assert run.policy().act_batch(inputs)[0] == pytest.approx(expected, abs=1e-3)


def test_sparse_vectors_are_stored_compactly_and_select_an_svm(client, server):
    rng = np.random.default_rng(0)
    indices = [999_000 + rng.choice(40, rng.integers(1, 6), replace=False) for _ in range(2000)]
    labels = np.int8([[999_003 in row, (row < 999_010).any()] for row in indices])
    space = Dict({"ones": df.SparseBinary(1_000_000, 5)})
    run = client.create_run("svm", space, MultiBinary(2), labels=2000, model={"members": 2})
    run.pause()
    run.add([{"ones": row} for row in indices[:1000]], labels[:1000])
    columns, starts = np.concatenate(indices[1000:]), np.cumsum([0, *map(len, indices[1000:])])
    matrix = scipy.sparse.csr_array((np.ones(len(columns)), columns, starts), (1000, 1_000_000))
    run.add({"ones": matrix}, labels[1000:])
    assert (
        sum(file.stat().st_size for file in server.data_directory.rglob("*") if file.is_file())
        < 300_000
    )
    run.resume()
    run.wait()
    stored = run.dataset()["observation.ones"]
    assert [sorted(row[row >= 0]) for row in stored] == [sorted(row) for row in indices]
    policy = run.policy()
    assert policy.act({"ones": [999_030, 999_003]})[0].tolist() == [1, 1]
    assert policy.act({"ones": []})[0].tolist() == [0, 0]
    with pytest.raises(df.InvalidInput, match="at most 5 ones"):
        policy.act({"ones": range(6)})
    with pytest.raises(df.InvalidInput, match="got 1000000"):
        policy.act({"ones": [1_000_000]})


@pytest.mark.skipif(
    not DRIVING_DIRECTORY.exists(), reason=f"the driving frames are not in {DRIVING_DIRECTORY}"
)
def test_camera_frames_are_compressed_losslessly_to_half_size(client, server):
    frames, angles = load_steering_frames(100)
    run = client.create_run("frames", Box(0, 255, frames.shape[1:], np.uint8), Box(-1, 1, (1,)))
    run.pause()
    run.add(frames, angles)
    stored_bytes = sum(
        file.stat().st_size for file in server.data_directory.rglob("*") if file.is_file()
    )
    assert stored_bytes < frames.nbytes / 2
    assert (run.dataset()["observation"] == frames).all()


def make_pixel_pendulum():
    """Stacks two frames, so that the angular velocity is observable."""
    env = gym.make("Pendulum-v1", render_mode="rgb_array", max_episode_steps=100)
    env.unwrapped.screen_dim = 88
    return gym.wrappers.FrameStackObservation(gym.wrappers.AddRenderObservation(env), 2)


def swing_up(observation, env):
    angle, speed = env.unwrapped.state
    angle = (angle + np.pi) % (2 * np.pi) - np.pi
    energy_deficit = 15 * (1 - np.cos(angle)) - speed**2 / 2
    return np.clip(
        [-12 * angle - 2.5 * speed if abs(angle) < 0.5 else energy_deficit * speed], -2, 2
    )


@pytest.mark.timeout(600)
def test_pixel_task_trains_with_the_default_model(monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    result = df.train(make_pixel_pendulum, swing_up, labels=1500, eval_episodes=0, progress=False)
    env, seeds = make_pixel_pendulum(), range(10)
    policy_return = compute_mean_return(
        env, lambda observation: result.policy.act(observation)[0], seeds
    )
    expert_return = compute_mean_return(env, lambda observation: swing_up(observation, env), seeds)
    zero_action_return = compute_mean_return(env, lambda observation: [0], seeds)
    assert (policy_return - zero_action_return) / (expert_return - zero_action_return) > 0.5
