"""Imports of NumPy's and D4RL's files."""

import hashlib
import tracemalloc

import numpy as np
import pytest
from gymnasium.spaces import Box, Dict

import daggerfleet as df
from daggerfleet._formats import content_hash
from harness.dataset_files import write_hdf5
from harness.paths import DATA_DIRECTORY

NO_TRAINING = {"learner": "external"}
OBSERVATIONS = np.arange(15.0).reshape(5, 3)
ACTIONS = np.arange(10.0).reshape(5, 2) / 10
PUSHT_PATH = DATA_DIRECTORY / "pusht/demonstrations.npz"


def write_npz(directory, **arrays):
    np.savez(directory / "a.npz", **arrays)
    return directory / "a.npz"


@pytest.mark.parametrize(
    "arrays",
    [
        {"episode_ends": [2, 5]},
        {"episode_lengths": [2, 0, 3]},
        {"episode_starts": [True, False, True, False, False]},
        {"episode_starts": [0, 2]},
        {"episode_index": ["a", "a", "b", "b", "b"]},
        {"done": [0, 1, 0, 0, 0]},
    ],
    ids=str,
)
def test_episode_boundaries_and_attributes_are_read(client, tmp_path, arrays):
    observations = np.asfortranarray(OBSERVATIONS)
    attributes = {"success": [False, True], "task": "push"}
    path = write_npz(tmp_path, state=observations, action=ACTIONS, **attributes, **arrays)
    run = client.import_data("a", path, **NO_TRAINING)
    assert run.dataset()["step"].tolist() == [0, 1, 0, 1, 2]
    assert run.dataset()["observation"].tolist() == OBSERVATIONS.tolist()
    assert [(e.steps, e.task) for e in run.list_episodes(success=True)] == [(3, "push")]


@pytest.mark.parametrize(
    ("arrays", "options", "message"),
    [
        ({"episode_ends": [2, 4]}, {}, "'episode_ends': expected consecutive episodes"),
        ({"rewards": np.zeros(4)}, {}, "'rewards': expected 5 rows"),
        ({"intervention": [0, 1, 2, 0, 0]}, {}, "row 2, .*from intervention"),
        ({"x": np.array([{}] * 5)}, {"observation": "x"}, "unpickling"),
        ({}, {"label": "torque"}, "label: expected some of obs, actions, got 'torque'"),
        ({}, {"label_type": "classes"}, "expected an integer"),
    ],
)
def test_invalid_file_is_reported_and_creates_no_run(client, tmp_path, arrays, options, message):
    path = write_npz(tmp_path, obs=OBSERVATIONS, actions=ACTIONS, **arrays)
    with pytest.raises(df.InvalidInput, match=message):
        client.import_data("a", path, **options, **NO_TRAINING)
    assert client.runs() == []


@pytest.mark.parametrize(
    ("labels", "label_type", "expected"),
    [
        ([0, 1, 25, 2, 3], None, "classes"),
        ([0, 90, 180, 45, 1], None, "numbers"),
        ([0, 90, 180, 45, 1], "classes", "classes"),
        ([0, 1, 2, 1, 0], "numbers", "numbers"),
    ],
)
def test_integer_labels_are_classes_or_numbers(client, tmp_path, labels, label_type, expected):
    path = write_npz(tmp_path, obs=OBSERVATIONS, actions=np.uint8(labels))
    run = client.import_data("a", path, label_type=label_type, **NO_TRAINING)
    assert run.import_report.label_type == expected
    assert run.dataset()["label"].ravel().tolist() == labels


def test_servo_positions_are_learned_as_numbers(client, tmp_path):
    observations = np.random.default_rng(0).uniform(-1, 1, (1500, 2)).astype(np.float32)
    positions = np.rint(2000 + 1500 * observations).astype(np.int16)
    path = write_npz(tmp_path, observations=observations[:1000], actions=positions[:1000])
    run = client.import_data("a", path, model={"members": 1})
    run.finish()
    run.wait()
    errors = run.policy().act_batch(observations[1000:])[0] - positions[1000:]
    assert np.sqrt(np.mean(errors**2)) < 5


def test_arrays_are_selected_for_the_spaces_of_an_existing_run(client, tmp_path):
    path = write_npz(tmp_path, q=OBSERVATIONS, v=-ACTIONS, left=ACTIONS[:, 0], right=ACTIONS[:, 1])
    options = {"label": ["right", "left"]}
    client.create_run("flat", Box(-99, 99, (5,)), Box(0, 1, (2,)), **NO_TRAINING)
    dataset = client.import_data("flat", path, observation=["v", "q"], **options).dataset()
    np.testing.assert_allclose(dataset["observation"], np.hstack([-ACTIONS, OBSERVATIONS]), 1e-6)
    np.testing.assert_allclose(dataset["label"], ACTIONS[:, ::-1], 1e-6)
    client.create_run("dict", Dict(joints=Box(0, 99, (3,))), Box(0, 1, (2,)), **NO_TRAINING)
    run = client.import_data("dict", path, observation={"joints": "q"}, **options)
    assert run.dataset()["observation.joints"].tolist() == OBSERVATIONS.tolist()
    assert run.import_report.ignored == ["v"]


def test_d4rl_episodes_end_at_terminals_and_timeouts(client, tmp_path):
    arrays = {
        "observations": OBSERVATIONS,
        "next_observations": OBSERVATIONS + 3,
        "actions": ACTIONS,
        "rewards": np.ones((5, 1)),
        "terminals": np.arange(5) == 0,
        "timeouts": np.arange(5) == 2,
        "infos/qpos": OBSERVATIONS,
        "metadata/algorithm": "SAC",
    }
    run = client.import_data("a", write_hdf5(tmp_path / "a.hdf5", arrays), **NO_TRAINING)
    dataset = run.dataset()
    assert dataset["step"].tolist() == [0, 0, 1, 0, 1] and dataset["reward"].sum() == 5
    assert dataset["truncated"].tolist() == arrays["timeouts"].tolist()
    assert run.import_report.ignored == ["infos/qpos", "metadata/algorithm", "next_observations"]


@pytest.mark.skipif(not PUSHT_PATH.exists(), reason=f"{PUSHT_PATH} does not exist")
def test_pusht_demonstrations_fit_the_environment(client):
    client.create_run("a", Box(0, 512, (5,), np.float64), Box(0, 512, (2,)), **NO_TRAINING)
    run = client.import_data("a", PUSHT_PATH)
    assert (len(np.unique(run.dataset()["episode"])), run.status().labels) == (206, 25_650)


def test_large_file_is_imported_and_exported_in_bounded_memory(client, tmp_path):
    observations = np.zeros((1200, 40_000), np.float32)  # 192 MB.
    observations[:, 0] = np.arange(1200)
    np.savez(tmp_path / "a.npz", obs=observations, actions=np.zeros((1200, 1)))
    del observations
    tracemalloc.start()
    try:
        run = client.import_data("a", tmp_path / "a.npz", **NO_TRAINING)
        run.export_data(tmp_path / "b.npz")
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak_bytes < 64e6
    assert np.load(tmp_path / "b.npz")["observation"][:, 0].tolist() == list(range(1200))


@pytest.mark.parametrize("is_large", [False, True])
def test_content_hash_does_not_depend_on_chunks(monkeypatch, is_large):
    if is_large:
        monkeypatch.setattr(content_hash, "_MAX_BUFFERED_BYTES", 100)
    hashes = set()
    for size in 1, 2, 5:
        with content_hash.ContentHash() as digest:
            for start in range(0, 5, size):
                digest.update({"b": ACTIONS[start:][:size], "a": OBSERVATIONS[start:][:size]})
            hashes.add(digest.finish())
    parts = [OBSERVATIONS.tobytes(), ACTIONS.tobytes()]
    first, second = [hashlib.sha256(part).digest() for part in parts] if is_large else parts
    assert hashes == {hashlib.sha256(b"a" + first + b"b" + second).hexdigest()}
