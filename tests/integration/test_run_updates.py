"""Changing a run's settings, and what a fork starts with."""

from contextlib import closing

import pytest

import daggerfleet as df
from harness.counter_task import LANGUAGES, CounterWorker
from harness.envs import Dock, add_labels, brake, matches_expert_return
from harness.proxy import Proxy
from harness.waiting import wait_until

DOCK_SPACES = Dock.observation_space, Dock.action_space
FAST_LEARNER = {"samples_per_label": 2, "final_samples_per_label": 1}


class RecordingExpert:
    """Keeps the observation of each call."""

    def __init__(self):
        self.observations = []

    def act(self, observation):
        self.observations.append(tuple(observation))
        return brake(observation)


@pytest.mark.parametrize("sync", [False, True])
def test_finished_run_is_extended_and_retrained_with_no_expert_call_repeated(client, sync):
    run = client.create_run("dock", *DOCK_SPACES, labels=2000, sync=sync)
    expert = RecordingExpert()
    run.rollout(Dock, expert)
    assert run.wait().labels == 2000
    first_fit = run.versions()[-1]

    run.update(labels=4000)
    run.rollout(Dock, expert)
    extended = run.wait()
    assert (extended.labels, extended.expert_calls) == (4000, 4000)
    assert run.versions()[first_fit.number].updates > first_fit.updates
    assert (run.dataset()["control_mode"][2000:] == df.ControlMode.POLICY).all()
    file_size = len(run.policy("latest").onnx)

    run.update(model={"members": 2, "layers": [32, 32]})
    run.rollout(Dock, expert)
    retrained = run.wait()
    assert retrained.best > extended.versions and retrained.evaluation
    assert len(run.policy().onnx) < file_size / 2 and matches_expert_return(run.policy())
    assert len(expert.observations) == len(set(expert.observations)) == retrained.labels == 4000


@pytest.mark.parametrize(("language", "sync"), [("python", False), ("c++", True)])
def test_connected_worker_follows_updates_and_spends_the_budget_exactly(
    create_counter_run, start_worker, language, sync
):
    run = create_counter_run(labels=100_000, sync=sync, learner=FAST_LEARNER, rounds={"labels": 40})
    worker = start_worker(language, delay=0.002)
    wait_until(lambda: run.status().versions)
    run.update(model={"members": 2}, max_episode_steps=4)
    budget = run.status().labels + 400
    run.update(labels=budget)
    worker.wait()
    assert run.wait().labels == budget
    assert sorted(worker.get_stored_keys(run.dataset())) == sorted(worker.read_ledger_keys())
    assert max(step for _, step in worker.read_ledger_keys()[-100:]) == 3


def test_update_survives_a_crash_and_an_invalid_one_changes_nothing(client, server):
    run = client.create_run("dock", *DOCK_SPACES, labels=600, seconds=900, learner=FAST_LEARNER)
    add_labels(run, "teacher")
    version_count = run.wait().versions
    with pytest.raises(df.InvalidInput, match=r"model\.members"):
        run.update(labels=900, model={"members": 0})
    run.update(labels=600)
    assert (run.status().phase, run.status().versions) == ("finished", version_count)

    run.update(labels=900, seconds=None)
    server.kill()
    server.start()
    config = client.run("dock").handle.config
    assert config.labels == 900 and not config.HasField("seconds")
    assert run.status().phase == "collecting"


def test_fork_trains_its_own_versions_and_continues_after_the_first_round(client):
    source = client.create_run("source", *DOCK_SPACES, labels=600)
    add_labels(source, "teacher")
    source_status = source.wait()
    fork = client.fork_run("source", "fork", labels=3000, model={"members": 2})
    expert = RecordingExpert()
    fork.rollout(Dock, expert)
    assert (fork.wait().labels, len(expert.observations)) == (3000, 2400)
    assert fork.versions()[0].labels == 600 and matches_expert_return(fork.policy())
    assert (fork.dataset()["control_mode"][600:] == df.ControlMode.POLICY).all()
    assert source.status() == source_status
    with pytest.raises(df.AlreadyExists):
        client.fork_run("source", "fork")


@pytest.mark.parametrize("language", LANGUAGES)
def test_supervisor_that_is_cut_off_alone_stays_within_the_budget(
    create_counter_run, start_worker, spawn, server, tmp_path, language
):
    budget = 600
    settings = {"learner": FAST_LEARNER, "controls": {"safe": [-1, 1]}}
    run = create_counter_run(method="hg", labels=budget, **settings)
    run.pause()
    options = {"evaluates": False, "delay": 0.003}
    with closing(Proxy(server.address)) as proxy:
        isolated = CounterWorker(
            spawn, language, tmp_path / "ledger", server=proxy.address, run="counter", **options
        )
        connected = start_worker(language, **options)
        wait_until(lambda: run.status().workers == 2)
        run.resume()
        wait_until(lambda: len(isolated.read_ledger_keys()) > 40)
        proxy.refuses_connections = True
        proxy.reset_connections()
        wait_until(lambda: "reserved for disconnected" in run.status().waiting_reason)
        proxy.refuses_connections = False
        isolated.wait()
        connected.wait()
    call_count = len(isolated.read_ledger_keys()) + len(connected.read_ledger_keys())
    assert call_count == run.wait().labels == budget
