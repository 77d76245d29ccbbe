"""A robot with a program as its supervisor, in both SDKs."""

import time

import pytest

import daggerfleet as df
from harness.counter_task import LANGUAGES
from harness.waiting import wait_until

pytestmark = pytest.mark.parametrize("language", LANGUAGES)

SAFE_ACTION = [-1, 1]
LEARNER = {"samples_per_label": 2, "final_samples_per_label": 1}


@pytest.mark.parametrize("options", [{}, {"evaluates": True}])
def test_supervisor_is_bypassed_only_on_request(
    language, create_counter_run, start_worker, options
):
    run = create_counter_run(method="hg", labels=150, learner=LEARNER, eval_episodes=2)
    start_worker(language, **options).wait()
    assert (run.status().evaluation_steps > 0) == bool(options)


def test_outage_collection_stays_within_the_budget(
    language, create_counter_run, start_worker, server
):
    budget = 500
    run = create_counter_run(
        method="hg", labels=budget, learner=LEARNER, controls={"safe": SAFE_ACTION}
    )
    worker = start_worker(language, evaluates=False, delay=0.003)
    wait_until(lambda: run.status().labels)
    server.kill()
    wait_until(lambda: len(worker.read_ledger_keys()) > 0.9 * budget)
    time.sleep(0.6)
    assert len(worker.read_ledger_keys()) <= budget
    server.start()
    worker.wait()
    assert run.status().labels == budget


def test_pause_stops_the_robot_with_the_safe_action(language, create_counter_run, start_worker):
    run = create_counter_run(method="hg", learner="external", controls={"safe": SAFE_ACTION})
    worker = start_worker(language, delay=0.02)
    wait_until(lambda: run.status().labels)
    run.pause()

    def has_stopped():
        last_row = {name: column[-1] for name, column in run.dataset().items()}
        if last_row["control_mode"] == df.ControlMode.SAFETY_STOP:
            return last_row["action"].tolist() == SAFE_ACTION
        is_last_label = tuple(last_row["observation"][:2]) == worker.read_ledger_keys()[-1]
        return is_last_label and (last_row["terminated"] or last_row["truncated"])

    time.sleep(0.3)
    label_count = len(worker.read_ledger_keys())
    wait_until(has_stopped)
    time.sleep(0.3)
    assert len(worker.read_ledger_keys()) == label_count
    run.resume()
    wait_until(lambda: len(worker.read_ledger_keys()) > label_count)
