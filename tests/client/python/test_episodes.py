"""Describing, listing, filtering and changing episodes."""

import numpy as np
import pytest

import daggerfleet as df
from harness.envs import Dock

SPACES = Dock.observation_space, Dock.action_space
ATTRIBUTES = [
    {"success": True, "task": "lift", "tags": ["slow", "night"]},
    {"success": np.False_, "task": "lift", "tags": ["slow"]},
    {"success": 1.0, "task": "<b>pour</b>"},
    {},
]


@pytest.fixture
def run(client):
    """Episode k has k + 1 steps, whose observations are (k, step), and ATTRIBUTES[k]."""
    run = client.create_run("run", *SPACES, learner="external")
    with run.recorder(worker="robot:1") as recorder:
        for index, attributes in enumerate(ATTRIBUTES):
            for step in range(index + 1):
                recorder.step([index, step], label=[0], terminated=index == step == 1)
            if index == 2:
                recorder.flush()  # The attributes then follow in a batch without rows.
            recorder.end_episode(**attributes)
    return run


def list_indices(run, **filters):
    return [episode.steps - 1 for episode in run.list_episodes(**filters)]


def test_episodes_are_listed_and_downloaded_by_their_attributes(run):
    episodes = run.list_episodes()[::-1]
    assert [(episode.success, episode.task, sorted(episode.tags)) for episode in episodes] == [
        (True, "lift", ["night", "slow"]),
        (False, "lift", ["slow"]),
        (True, "<b>pour</b>", []),
        (None, "", []),
    ]
    for filters, expected in [
        ({"success": True}, [2, 0]),
        ({"success": False}, [1]),
        ({"success": True, "task": "lift"}, [0]),
        ({"task": ""}, [3]),
        ({"tags": ["slow"], "exclude_tags": ["night"]}, [1]),
        ({"ids": episodes[2:], "worker": "robot"}, [3, 2]),
        ({"ids": []}, []),
        ({"task": "unknown"}, []),
    ]:
        assert list_indices(run, **filters) == expected, filters
        observations = run.dataset(episodes=filters)["observation"]
        assert set(observations[:, 0]) == set(expected), filters
    assert list_indices(run, limit=2) == [3, 2]

    dataset = run.dataset(columns=["task", "row_id"], episodes=episodes[1:3])
    assert dataset["task"].tolist() == ["lift"] * 2 + ["<b>pour</b>"] * 3
    assert "observation" not in dataset
    assert (dataset["row_id"] == run.dataset()["row_id"][1:6]).all()


def test_update_changes_only_the_given_attributes(run):
    first = run.list_episodes()[-1]
    run.update_episode(first.id, success=False, tags=["slip"])
    (updated,) = run.list_episodes(ids=[first.id])
    assert (updated.success, updated.task, updated.tags) == (False, "lift", ["slip"])
    run.update_episode(first, task="stack")
    assert run.dataset(["task"], {"success": False, "tags": ["slip"]})["task"].tolist() == ["stack"]
    run.update_episode(first, success=None, task="", tags=[])
    (cleared,) = run.list_episodes(ids=[first.id])
    assert (cleared.success, cleared.task, cleared.tags) == (None, "", [])


def test_invalid_arguments_change_nothing(run):
    episodes = run.list_episodes()
    with pytest.raises(df.NotFound, match="999"):
        run.update_episode(999, success=True)
    for call, message in [
        (lambda: run.update_episode("0", success=True), "id: expected an episode's id"),
        (lambda: run.update_episode(episodes[0], success="no"), "success: expected True or False"),
        (lambda: run.update_episode(episodes[0], task="x" * 2000), "task"),
        (lambda: run.list_episodes(limit=-1), "limit"),
        (lambda: run.dataset(columns=["lable"]), "lable"),
        (lambda: run.dataset(episodes={"succes": True}), "expected the keys ids, success"),
        (lambda: run.dataset(episodes=[0.5]), "episodes: expected an episode's id"),
    ]:
        with pytest.raises(df.InvalidInput, match=message):
            call()
    assert run.list_episodes() == episodes

    with run.recorder() as recorder:
        recorder.step([9, 0], label=[0])
        with pytest.raises(df.InvalidInput, match="tags"):
            recorder.end_episode(success=False, tags=["x" * 200])
        recorder.step([9, 1], label=[0])
        recorder.end_episode(success=True)
        recorder.end_episode(success=False)  # There is no episode.
    (newest,) = run.list_episodes(limit=1)
    assert (newest.steps, newest.success) == (2, True)


def test_listing_reads_every_page_of_added_episodes(client):
    run, row_count = client.create_run("run", *SPACES, learner="external"), 1200
    rows = np.zeros((row_count, 2))
    run.add(rows, rows[:, :1], episodes=range(row_count), success=True, task="lift", tags=["a"])
    episodes = run.list_episodes(success=True, task="lift", tags=["a"])
    assert [episode.id for episode in episodes] == sorted(run.dataset()["episode"], reverse=True)


def test_purge_erases_retracted_episodes(run):
    retraction = run.retract(episodes=run.list_episodes(task="lift"))
    assert run.purge() == df.Purge(steps=3, labels=3, sharing_runs=[])
    with pytest.raises(df.Error, match="purge"):
        run.undo_retraction(retraction)
    assert list_indices(run) == [3, 2]


def test_samples_have_their_control_mode_task_and_weight(run):
    pytest.importorskip("torch")
    run.update(sampling={"weights": [{"episodes": {"task": "lift"}, "weight": 3}]})
    batch = next(iter(run.samples(1000, seed=0)))
    indices = batch["observation"][:, 0].long()
    assert batch["task"] == [ATTRIBUTES[index].get("task", "") for index in indices]
    assert (batch["control_mode"] == df.ControlMode.EXPERT).all()
    is_lift = indices < 2
    assert batch["weight"][is_lift][0] == pytest.approx(3 * batch["weight"][~is_lift][0])
    assert is_lift.float().mean() == pytest.approx(9 / 16, abs=0.06)
    assert isinstance(next(iter(run.samples()))["task"], str)
