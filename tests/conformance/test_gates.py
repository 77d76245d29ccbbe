"""The expert gate in both SDKs, against a real server. worker.py describes the task."""

import numpy as np
import pytest

from harness.counter_task import LANGUAGES, get_step_keys

pytestmark = pytest.mark.parametrize("language", LANGUAGES)

SMALL_SYNC_RUN = {"sync": True, "labels": 200, "rounds": {"first_labels": 20, "labels": 20}}


@pytest.fixture
def collect_run(language, create_counter_run, start_worker):
    """Collects a whole run. Returns it, and its rows that had a policy, in episode order."""

    def collect(env_count=3, **settings):
        run = create_counter_run(eval_episodes=0, **settings)
        worker = start_worker(language, envs=env_count)
        worker.wait()
        dataset = run.dataset()
        labelled, expert_in_control = dataset["labelled"], dataset["expert_in_control"]
        # The expert is queried only on labelled steps, but its counter has observed every step.
        assert get_step_keys(dataset["observation"][labelled]) == worker.read_ledger_keys()
        assert (dataset["label"][labelled, 0] == dataset["step"][labelled] / 16).all()
        assert run.status().expert_calls == labelled.sum()
        actions = np.where(expert_in_control[:, None], dataset["label"], dataset["proposal"])
        assert (dataset["action"] == actions).all()
        order = np.lexsort((dataset["step"], dataset["episode"]))
        indices = order[dataset["version"][order] > 0]
        return run, {name: column[indices] for name, column in dataset.items()}

    return collect


def get_previous_expert_control(rows):
    """Returns, for each row, whether the expert controlled the previous step of its episode."""
    return np.r_[False, rows["expert_in_control"][:-1]] & (rows["step"] > 0)


def test_fixed_doubt_threshold_gives_expert_control_with_hysteresis(collect_run):
    gate = {"doubt": 0.02, "release": 0.5}
    _, rows = collect_run(method="ensemble", gate=gate, **SMALL_SYNC_RUN)
    expected = rows["doubt"] >= np.where(get_previous_expert_control(rows), 0.01, 0.02)
    assert (rows["expert_in_control"] == expected).all()
    assert (rows["labelled"] == expected).all()
    assert 0 < expected.mean() < 1


@pytest.mark.parametrize("doubt_threshold", [None, 0.05])
def test_discrepancy_rule_with_and_without_doubt_threshold(collect_run, doubt_threshold):
    gate = {"discrepancy": 0.05, "doubt": doubt_threshold, "release": 0.5}
    run, rows = collect_run(method="ensemble", gate=gate, **SMALL_SYNC_RUN)
    labels = run.dataset()["label"][:, 0]
    scales = np.array([1] + [labels[: version.labels].std() for version in run.versions()])
    discrepancy = abs(rows["label"] - rows["proposal"])[:, 0] / scales[rows["version"]] / np.sqrt(2)
    release_factor = np.where(get_previous_expert_control(rows), 0.5, 1)
    expected = discrepancy >= 0.05 * release_factor
    expected |= rows["doubt"] >= (doubt_threshold or np.inf) * release_factor
    assert rows["labelled"].all()
    assert (rows["expert_in_control"] == expected).all()
    assert 0 < expected.mean() < 1


@pytest.mark.parametrize("sync", [False, True])
@pytest.mark.parametrize(
    "gate",
    [{"ask_rate": 0.2}, {"ask_rate": 0.3, "takeover": 2}, {"ask_rate": 0.05, "rule": "random"}],
)
def test_measured_query_rate_matches_ask_rate(collect_run, gate, sync):
    run, rows = collect_run(method="ensemble", gate=gate, labels=1500, sync=sync)
    assert run.status().labels / run.status().steps == pytest.approx(gate["ask_rate"], rel=0.2)
    if "rule" not in gate:
        most_used_version = rows["version"] == np.bincount(rows["version"]).argmax()
        doubts, labelled = rows["doubt"][most_used_version], rows["labelled"][most_used_version]
        assert np.median(doubts[labelled]) > np.median(doubts[~labelled])


def test_hg_labels_only_supervisor_steps_and_tau_averages_last_quarter(collect_run):
    run, rows = collect_run(env_count=1, method="hg", labels=600, sync=True)
    supervisor_steps = np.isin(rows["step"], [2, 4, 5, 6])
    assert (rows["labelled"] == supervisor_steps).all()
    assert (rows["expert_in_control"] == supervisor_steps).all()
    takeover_doubts = rows["doubt"][np.isin(rows["step"], [2, 4])]
    thresholds = run.policy("latest").thresholds
    assert thresholds.takeovers == len(takeover_doubts)
    last_quarter = takeover_doubts[-((len(takeover_doubts) + 3) // 4) :]
    assert thresholds.tau == pytest.approx(last_quarter.mean())


@pytest.mark.parametrize("sync", [False, True])
def test_run_ends_when_gate_stops_querying_expert(collect_run, sync):
    run, _ = collect_run(method="ensemble", gate={"doubt": 1e6}, labels=1000, sync=sync)
    assert "not needed in 30 episodes" in run.status().reason
    assert run.status().labels < 1000


def test_calibration_counts_failures_and_is_stored_in_policy_file(collect_run):
    run, _ = collect_run(labels=200, calibration={"episodes": 120, "lead_steps": 2})
    calibration = run.policy().thresholds.calibration
    assert calibration == run.status().thresholds.calibration
    assert (calibration.episodes, calibration.failures) == (120, 40)
    assert calibration.threshold > 0
    steps_before_failure = sum(steps * rate for _, steps, rate in calibration.curve)
    assert steps_before_failure == pytest.approx(3 * 40)
