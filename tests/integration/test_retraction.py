"""Retracting an operator's labels, and undoing a retraction."""

import subprocess
import sys
import time
from datetime import datetime

import numpy as np
import pytest

import daggerfleet as df
from harness.cli import get_cli_error, run_cli
from harness.envs import Dock, add_labels, brake, matches_expert_return
from harness.raw_protocol import RawWorkStream, make_constant_batch
from harness.waiting import wait_until

RETRACT_COMMAND = "data", "retract", "robot"
DAY_SECONDS = 86_400
# Records one label. Modules whose names start with argv[1] see a clock that is a day slow.
SLOW_CLOCK_RECORDER = """
import inspect, sys, time
def get_slow_time(get_true_time=time.time):
    caller = inspect.currentframe().f_back.f_globals["__name__"]
    return get_true_time() - 86_400 * caller.startswith(sys.argv[1])
time.time = get_slow_time
import daggerfleet as df
with df.connect() as client, client.run("robot").recorder(worker="a") as recorder:
    recorder.step([1, 0], label=[0])
"""


@pytest.fixture
def run(client, server, monkeypatch):
    monkeypatch.setenv("DAGGERFLEET_SERVER", server.address)
    return client.create_run("robot", Dock.observation_space, Dock.action_space)


def test_retracting_a_worker_retrains_policy_and_undo_restores_its_rows(run, server):
    # One name is a prefix of the other, and `--worker=care` must match only the second.
    add_labels(run, "careful:1")
    add_labels(run, "care:2", sign=-1, row_count=900)
    run.wait()
    original_dataset = run.dataset()
    assert not matches_expert_return(run.policy())
    assert run_cli(*RETRACT_COMMAND, "--worker=care", "--dry-run")["labels"] == 900
    assert run.status().labels == 1500

    retraction_id = run_cli(*RETRACT_COMMAND, "--worker=care")["id"]
    server.restart()
    assert run.wait().labels == run_cli("check")["labels"] == 600
    assert set(run.dataset()["source"]) == {"careful:1"}
    assert matches_expert_return(run.policy())
    assert [retraction.id for retraction in run.retractions()] == [retraction_id]

    assert run_cli(*RETRACT_COMMAND, "--undo", retraction_id)["labels"] == 900
    assert run.wait().labels == 1500
    assert not matches_expert_return(run.policy())
    for name, column in run.dataset().items():
        assert (column == original_dataset[name]).all(), name


def test_retracted_labels_have_no_effect_on_weights(client):
    states = np.random.default_rng(0).uniform(-2, 2, (300, 2))
    actions = {}
    for name in "reference", "retracted":
        run = client.create_run(name, Dock.observation_space, Dock.action_space, labels=300)
        run.add(states, brake(states))
        if name == "retracted":
            add_labels(run, "faulty", sign=-1)
            run.wait()
            run.retract(worker="faulty")
        run.wait()
        actions[name] = run.policy().act_batch(states)[0]
    assert (actions["reference"] == actions["retracted"]).all()


def test_discarded_episode_that_was_trained_on_has_no_effect_on_weights(client):
    states = np.random.default_rng(0).uniform(-2, 2, (300, 2))
    actions = {}
    for name in "reference", "discarded":
        run = client.create_run(name, Dock.observation_space, Dock.action_space, labels=300)
        run.add(states, brake(states))
        if name == "discarded":
            with run.recorder() as recorder:
                for state in states[:50]:
                    recorder.step(state, label=-brake(state))
                recorder.flush()
                run.wait()
                recorder.end_episode(discard=True)
        assert run.wait().labels == 300
        actions[name] = run.policy().act_batch(states)[0]
    assert (actions["reference"] == actions["discarded"]).all()


def test_cli_accepts_episode_ids_and_the_names_that_the_dashboard_shows(run):
    add_labels(run, "a")
    first_id, second_id = np.unique(run.dataset()["episode"])[[1, 4]].tolist()
    name = ".".join(map(str, divmod(second_id, 2**32)))
    retraction = run_cli(*RETRACT_COMMAND, f"--episode={first_id},{name}")
    assert retraction["labels"] == 200
    assert not np.isin(run.dataset()["episode"], [first_id, second_id]).any()


def test_episode_and_time_filters_select_rows_and_overlap_counts_once(run):
    add_labels(run, "a")
    dataset = run.dataset()
    episodes, times = np.unique(dataset["episode"]), dataset["time"]
    by_episode = run.retract(episodes=episodes[[4, 1]])
    start_time = datetime.fromtimestamp((times[149] + times[150]) / 2).isoformat()
    by_time = run_cli(*RETRACT_COMMAND, "--since", start_time, f"--until={times[250]:.9f}")
    assert (by_episode.labels, by_time["labels"], run_cli("check")["steps"]) == (200, 50, 350)
    assert run.undo_retraction(by_episode).labels == 150
    assert (run.dataset()["time"] == np.r_[times[:150], times[250:]]).all()


def test_late_rows_are_hidden_only_if_recorded_before_retraction(run, server):
    with run.recorder(worker="a") as recorder:
        recorder.step([0, 0], label=[0])
        recorder.flush()
        server.kill()
        recorder.step([1, 0], label=[0])
        run_cli(*RETRACT_COMMAND, "--worker=a", "--data", server.data_directory)
        recorder.step([2, 0], label=[0])
        server.start()
        recorder.flush()
        assert run.dataset()["observation"].tolist() == [[2, 0]]
        assert run.status().labels == 1
        recorder.end_episode(discard=True)
    assert run_cli("check")["steps"] == 0
    assert run.undo_retraction(1).steps == 0


def test_retracting_every_label_fails_run_and_undo_recovers_it(run):
    add_labels(run, "a")
    run.wait()
    retraction = run.retract(until=time.time())
    wait_until(lambda: run.status().phase == "failed")
    run.undo_retraction(retraction)
    assert run.wait().labels == 600
    assert matches_expert_return(run.policy())


def test_empty_invalid_or_unmatched_filter_changes_nothing(run):
    add_labels(run, "alpha", row_count=10)
    for flags, expected_error in [
        ([], "expected a worker, an episode or a time"),
        (["--worker=beta"], "its workers include: alpha"),
        (["--since=2027"], "--since: expected a time such as"),
        (["--since=2020-01-02", "--until=2020-01-01"], "a time before"),
        (["--episode=1.2.3"], "episode: expected an episode id, or a name"),
        ([f"--episode={run.dataset()['episode'][0]},77"], "has no episode 77"),
        (["--undo=4"], "no retraction 4"),
    ]:
        assert expected_error in get_cli_error(*RETRACT_COMMAND, *flags)
    with pytest.raises(df.InvalidInput, match="episodes: expected None or at least one episode"):
        run.retract(worker="alpha", episodes=[])
    assert (run.status().labels, run.retractions()) == (10, [])


# In the second case the transport cannot measure the offset of the recorder's clock.
@pytest.mark.parametrize("modules", ["daggerfleet", "daggerfleet.recorder"])
def test_labels_of_a_slow_clock_are_not_hidden_by_an_earlier_retraction(run, modules):
    add_labels(run, "a", row_count=10)
    run.retract(worker="a")
    start_time = time.time()
    subprocess.run([sys.executable, "-c", SLOW_CLOCK_RECORDER, modules], check=True)
    assert run.status().labels == 1
    assert run.retract(since=start_time - 1, until=time.time() + 60).labels == 1


@pytest.mark.parametrize("skew", [-DAY_SECONDS, DAY_SECONDS])
def test_late_rows_are_dated_by_the_clock_that_recorded_them(create_counter_run, skew):
    run = create_counter_run(learner="external")
    hello = run.handle.make_hello(time=time.time() + skew)
    RawWorkStream(run, hello).send_batch(1, 1, time=time.time() + skew)
    recorded_time = time.time() + skew - 0.5
    run.retract(worker=hello.source)

    # After a reboot the clock is right, and the outbox is replayed. Then the clock jumps back.
    hello.time = time.time()
    stream = RawWorkStream(run, hello)
    stream.send_batch(2, 2, time=recorded_time)
    stream.send_batch(3, 3, time=time.time())
    stream.send_batch(4, 4, time=time.time() - 9 * DAY_SECONDS)
    assert run.dataset()["observation"][::2, 0].tolist() == [3, 4]


def test_import_with_old_times_is_not_hidden_by_an_earlier_retraction(create_counter_run):
    run = create_counter_run(learner="external")
    run.add(np.zeros((1, 3)), np.zeros((1, 2)))
    run.retract(until=time.time())
    run.handle.add_batches(lambda: [make_constant_batch(1, time=1000)], run.handle.make_hello())
    assert len(run.dataset()["time"]) == run.status().labels == 2


def test_excluding_an_episode_with_a_tag_retrains_without_it(client):
    sampling = {"episodes": {"exclude_tags": ["wrong"]}}
    run = client.create_run("robot", Dock.observation_space, Dock.action_space, sampling=sampling)
    states = np.random.default_rng(0).uniform(-2, 2, (900, 2))
    run.add(states[:600], brake(states[:600]))
    run.add(states, -brake(states), episodes=np.zeros(900, int), task="reversed")
    run.finish()
    version_count = run.wait().versions
    assert not matches_expert_return(run.policy())

    [episode] = run.list_episodes(task="reversed")
    run.update_episode(episode, success=False)  # The filter does not depend on the outcome.
    assert run.wait().versions == version_count
    run.update_episode(episode, tags=["wrong"])
    run.wait()
    assert matches_expert_return(run.policy())
