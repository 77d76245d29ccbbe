"""Several workers, in both languages, on one server."""

import signal

import numpy as np

from harness.counter_task import LANGUAGES, get_step_keys
from harness.server import Server
from harness.waiting import wait_until


def test_acked_steps_are_stored_once_after_worker_and_server_crashes(
    server, create_counter_run, start_worker
):
    run = create_counter_run(labels=9000)
    survivors = [start_worker("c++", envs=3, delay=0.001), start_worker("python", delay=0.001)]
    killed_worker = start_worker("python", envs=2, delay=0.001)
    wait_until(
        lambda: all(worker.get_stored_keys(run.dataset()) for worker in [*survivors, killed_worker])
    )
    acked_keys = killed_worker.get_stored_keys(run.dataset())
    killed_worker.process.kill()
    status_before = run.status()
    server.restart()
    status_after = run.status()
    survivors.append(start_worker("c++", delay=0.001))
    for worker in survivors:
        worker.wait()

    assert status_after.labels >= status_before.labels
    assert status_after.round >= status_before.round
    assert status_after.versions >= status_before.versions
    dataset = run.dataset()
    keys = get_step_keys(dataset["observation"])
    assert len(keys) == len(set(keys)) == run.status().labels == 9000
    for worker in survivors:
        assert worker.get_stored_keys(dataset) == worker.read_ledger_keys() != []
    stored_keys = killed_worker.get_stored_keys(dataset)
    assert len(stored_keys) >= len(acked_keys)
    assert stored_keys == killed_worker.read_ledger_keys()[: len(stored_keys)]


def test_label_budget_limits_expert_calls_across_workers(create_counter_run, start_worker):
    run = create_counter_run(labels=2003)
    run.pause()
    workers = [
        start_worker(language, envs=env_count, delay=0.0005)
        for language in LANGUAGES
        for env_count in (1, 5)
    ]
    wait_until(lambda: run.status().workers == 4)
    assert run.status().labels == 0
    run.resume()
    for worker in workers:
        worker.wait()
    expert_calls = [key for worker in workers for key in worker.read_ledger_keys()]
    assert len(expert_calls) == len(set(expert_calls)) == 2003
    assert all(worker.read_ledger_keys() for worker in workers)


def test_credits_of_suspended_worker_are_reclaimed_when_lease_expires(
    create_counter_run, start_worker
):
    run = create_counter_run(labels=600, rounds={"lease_seconds": 1})
    suspended_worker = start_worker("c++", delay=0.01)
    wait_until(suspended_worker.read_ledger_keys)
    suspended_worker.process.send_signal(signal.SIGSTOP)
    start_worker("c++").wait()
    assert (run.status().phase, run.status().labels) == ("finished", 600)


def test_policy_staleness_is_bounded(create_counter_run, start_worker):
    run = create_counter_run(labels=3000, rounds={"labels": 100})
    start_worker("c++").wait()
    labels_by_version = np.array([0] + [version.labels for version in run.versions()])
    assert (np.arange(3000) - labels_by_version[run.dataset()["version"]]).max() <= 300
    assert run.status().regret is not None
    assert sum(version.own_loss is not None for version in run.versions()) > 10


def test_sync_run_is_reproducible_across_worker_sets_and_crashes(
    server, create_counter_run, start_worker
):
    def collect_run(languages, *, crash=False):
        run = create_counter_run(labels=1500, sync=True, seed=7)
        run.pause()
        workers = [start_worker(language, delay=0.0005) for language in languages]
        wait_until(lambda: run.status().workers == len(languages))
        run.resume()
        if crash:
            wait_until(lambda: run.status().labels > 700)
            workers.pop().process.kill()
            server.restart()
        for worker in workers:
            worker.wait()
        assert all(worker.read_ledger_keys() for worker in workers)
        result = run.policy("latest").onnx, run.dataset()["observation"].tobytes()
        run.delete()
        return result

    expected = collect_run(["c++"])
    assert collect_run(["c++", "python", "c++"]) == expected
    assert collect_run(["c++"] * 3, crash=True) == expected


def test_workers_ignore_grpc_proxy_variable(
    create_counter_run, start_worker, monkeypatch, tmp_path
):
    run = create_counter_run(labels=50)
    stopped_server = Server(tmp_path / "proxy")  # Reserves a port on which nothing listens.
    stopped_server.kill()
    monkeypatch.setenv("grpc_proxy", f"http://{stopped_server.address}")
    monkeypatch.setenv("no_proxy", "")
    for language in LANGUAGES:
        start_worker(language).wait()
    assert run.status().labels == 50
