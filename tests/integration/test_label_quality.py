"""What the default model learns from slow, corrupt, sparse and out-of-bounds labels."""

import time
from contextlib import ExitStack

import numpy as np
import pytest
from gymnasium.spaces import Box

from harness.cli import make_set_flags, run_cli
from harness.paths import DATA_DIRECTORY, EXAMPLES_DIRECTORY

KEYBOARD_LABELS_PATH = DATA_DIRECTORY / "keyboard/road.npz"
ROAD_CONFIG = EXAMPLES_DIRECTORY / "road-teach.yaml"


def train_run(client, observations, labels, action_bound=np.inf):
    """Returns a finished run that was trained on the labels with default settings."""
    observation_space = Box(-np.inf, np.inf, observations.shape[1:])
    run = client.create_run("run", observation_space, Box(-action_bound, action_bound, (1,)))
    run.add(np.float32(observations), np.float32(labels))
    run.finish()
    run.wait(60)
    return run


@pytest.mark.skipif(
    not KEYBOARD_LABELS_PATH.exists(), reason=f"the labels are not in {KEYBOARD_LABELS_PATH}"
)
def test_keyboard_labels_give_same_return_step_by_step_as_at_once(server, client, tmp_path):
    with np.load(KEYBOARD_LABELS_PATH) as data:
        observations, labels = data["observations"][:1500], data["actions"][:1500]

    def record_at_once(recorders):
        for recorder in recorders:
            recorder.add(observations, labels)

    def record_step_by_step(recorders):
        for observation, label in zip(observations, labels, strict=True):
            for recorder in recorders:
                recorder.step(observation, action=label, label=label)
            time.sleep(0.01)

    def create_run(name, seed):
        flags = make_set_flags(f"name={name}", f"seed={seed}")
        run_cli("runs", "create", ROAD_CONFIG, "--server", server.address, *flags)
        return client.run(name)

    def evaluate_run(run):
        run.wait(180)
        policy_path = tmp_path / f"{run.name}.onnx"
        run.policy().save(policy_path)
        score = run_cli("eval", ROAD_CONFIG, "--policy", policy_path, "--episodes", 100)
        return score["mean_return"]

    def compute_mean_return(record):
        """A single run's return varies by about 5%, so this averages over seeds."""
        runs = [create_run(f"{record.__name__}-{seed}", seed) for seed in range(5)]
        with ExitStack() as stack:
            record([stack.enter_context(run.recorder()) for run in runs])
        returns = [evaluate_run(run) for run in runs]
        print(record.__name__, returns)
        return np.mean(returns)

    assert compute_mean_return(record_step_by_step) >= 0.9 * compute_mean_return(record_at_once)


def test_corrupt_values_do_not_affect_other_inputs(client):
    observations, test_observations = np.random.default_rng(0).uniform(-1, 1, (2, 3000, 2))
    labels = np.sin(3 * observations[:, :1])
    observations[0], observations[1500, 0], labels[7] = -1e20, 65535, 1e9
    actions, _ = train_run(client, observations, labels).policy().act_batch(test_observations)
    assert np.sqrt(np.mean((actions - np.sin(3 * test_observations[:, :1])) ** 2)) < 0.02


def test_score_uses_labels_beyond_action_bounds(client):
    observations = np.linspace(-1, 1, 500, dtype=np.float32)[:, None]
    labels = 3 * observations
    run = train_run(client, observations, labels, action_bound=1)
    actions, _ = run.policy().act_batch(observations)
    (head,) = run.score(observations, labels).values()
    assert head.rmse == pytest.approx(np.sqrt(np.mean((actions - labels) ** 2)), rel=1e-3)
    # The loss measures what a policy can still learn, so it uses the clipped labels.
    assert run.versions()[-1].loss < 0.01
