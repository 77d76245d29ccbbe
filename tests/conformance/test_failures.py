"""How both SDKs report errors and recover from interruptions. worker.py describes the task."""

import signal
import time

import pytest

from harness.counter_task import LANGUAGES
from harness.waiting import wait_until

pytestmark = pytest.mark.parametrize("language", LANGUAGES)


@pytest.mark.parametrize(
    ("fault", "expected_label_count", "expected_error"),
    [
        ("expert", 136, "the planner gave up"),
        ("nan", 136, "label: expected a finite"),
        ("shape", 136, "label: expected"),
        ("environment", 137, "the motor burnt out"),
        ("observation", 137, "observation: expected a finite"),
    ],
)
def test_fault_in_user_code_is_reported_and_loses_no_label(
    language, create_counter_run, start_worker, fault, expected_label_count, expected_error
):
    run = create_counter_run(labels=1000, sync=True, seed=1)
    worker = start_worker(language, fault=fault, at=137, evaluates=False)
    assert expected_error in worker.wait(expect_failure=True)
    assert worker.get_stored_keys(run.dataset()) == worker.read_ledger_keys()
    assert run.status().labels == expected_label_count


def test_mismatched_spaces_are_rejected_before_first_step(
    language, create_counter_run, start_worker
):
    create_counter_run(labels=10)
    worker = start_worker(language, fault="spaces")
    expected_error = "observation: run 'counter' has a Box of float64 with shape (3,), got a Box"
    assert expected_error in worker.wait(expect_failure=True)
    assert worker.read_ledger_keys() == []


def test_unknown_run_error_lists_existing_runs(language, create_counter_run, start_worker):
    create_counter_run(labels=10)
    stderr = start_worker(language, "countr").wait(expect_failure=True)
    assert "no run is named 'countr'; the server has counter" in stderr


def test_worker_fails_when_its_run_is_deleted_and_recreated(
    language, create_counter_run, start_worker
):
    run = create_counter_run(labels=100_000)
    worker = start_worker(language, delay=0.001)
    wait_until(lambda: run.status().labels)
    run.delete()
    create_counter_run(labels=100_000)
    assert "run 'counter' was deleted" in worker.wait(expect_failure=True)


def test_worker_reports_why_its_run_failed(language, create_counter_run, start_worker):
    run = create_counter_run(labels=1000, learner={"learning_rate": 1e5})
    stderr = start_worker(language).wait(expect_failure=True)
    assert "run 'counter' failed: training diverged" in stderr
    assert (run.status().phase, run.status().versions) == ("failed", 0)


def test_sigint_flushes_partial_batch(language, create_counter_run, start_worker):
    run = create_counter_run(labels=300)
    worker = start_worker(language, delay=0.01)
    wait_until(lambda: len(worker.read_ledger_keys()) > 20)
    worker.process.send_signal(signal.SIGINT)
    worker.wait()
    ledger = worker.read_ledger_keys()
    assert worker.get_stored_keys(run.dataset()) == ledger
    assert len(ledger) < 300
    second_worker = start_worker(language)
    second_worker.wait()
    assert len(ledger) + len(second_worker.read_ledger_keys()) == 300


def test_worker_waits_for_server_and_survives_restarts(
    language, create_counter_run, start_worker, server
):
    run = create_counter_run(labels=3000)
    server.kill()
    worker = start_worker(language, envs=3, delay=0.001)
    time.sleep(1)
    for label_count in 400, 1200:
        server.start()
        wait_until(lambda count=label_count: len(worker.read_ledger_keys()) > count)
        server.kill()
    server.start()
    worker.wait()
    ledger = worker.read_ledger_keys()
    assert worker.get_stored_keys(run.dataset()) == ledger
    assert len(ledger) == run.status().labels == 3000
