"""`daggerfleet eval`, with and without a guard."""

import pytest

import daggerfleet as df
from harness.cli import get_cli_error, make_set_flags, run_cli
from harness.paths import EXAMPLES_DIRECTORY

ROAD_CONFIG = EXAMPLES_DIRECTORY / "road.yaml"


@pytest.fixture(scope="module")
def undertrained_runs(tmp_path_factory):
    """The results of three calibrated road runs, with seeds 0 to 2."""
    flags = make_set_flags("method=dagger", "labels=1000", "sync=true", "calibration.episodes=200")
    return [
        run_cli(
            "train", ROAD_CONFIG, "--data", tmp_path_factory.mktemp("data"), "--seed", seed, *flags
        )
        for seed in range(3)
    ]


def evaluate_run(run, *flags, episode_count=40):
    policy_flags = "--policy", run["policy"], "--episodes", episode_count
    return run_cli("eval", ROAD_CONFIG, *policy_flags, *flags)


def count_events(score):
    return score["collisions"] + score["departures"]


def test_incompatible_or_invalid_policy_file_is_rejected():
    policy_path = run_cli("train", ROAD_CONFIG, "--set", "labels=50")["policy"]
    error = get_cli_error("eval", EXAMPLES_DIRECTORY / "pendulum.yaml", "--policy", policy_path)
    assert "shape (7,), got a Box" in error
    assert "not an ONNX policy" in get_cli_error("eval", ROAD_CONFIG, "--policy", ROAD_CONFIG)


@pytest.fixture(scope="module")
def tuned_guard_scores(undertrained_runs):
    """Scores of one policy: alone, with a tuned guard, and with random handover at its rate."""

    def evaluate(*flags):
        return evaluate_run(undertrained_runs[0], *flags, episode_count=100)

    # Find the lowest threshold that hands over at most 18% of the steps of other episodes.
    threshold, tuning_flags = 0.02, ("--guard=expert", "--seed=5000", "--threshold")
    while evaluate(*tuning_flags, threshold)["handed_over"] > 0.18:
        threshold *= 1.25
    guarded = evaluate("--guard", "expert", "--threshold", threshold)
    return evaluate(), guarded, evaluate("--guard", "expert", "--random", guarded["handed_over"])


def test_tuned_guard_hands_over_less_than_a_fifth_of_steps(tuned_guard_scores):
    _, guarded, random_handover = tuned_guard_scores
    assert guarded["handed_over"] < 0.2
    assert random_handover["handed_over"] == pytest.approx(guarded["handed_over"], abs=0.02)


@pytest.mark.xfail(
    raises=AssertionError,
    strict=False,  # The weights, and so the outcome, may differ between CPU models.
    reason="at a handover rate below 20%, this policy's doubt does not predict its failures",
)
def test_tuned_guard_beats_random_handover_at_same_rate(tuned_guard_scores):
    unguarded, guarded, random_handover = tuned_guard_scores
    assert 5 * guarded["failures"] < unguarded["failures"]
    assert guarded["failures"] < random_handover["failures"]


def test_guard_reduces_failures_with_calibrated_threshold(undertrained_runs):
    unguarded_events = guarded_events = 0
    for run in undertrained_runs:
        # Calibration yields no threshold for a policy that rarely fails.
        if threshold := run["thresholds"]["calibration"]["guard_threshold"]:
            score = evaluate_run(run, "--guard", "expert")
            assert score["threshold"] == threshold
            assert score["handed_over"] < 0.6
            assert df.Guard(run["policy"], [0, 0]).threshold == threshold
            unguarded_events += count_events(evaluate_run(run))
            guarded_events += count_events(score)
    assert 5 * guarded_events < unguarded_events


def test_guard_supports_random_handover_stop_and_policy_fallbacks(undertrained_runs):
    run = undertrained_runs[-1]
    random_handover = evaluate_run(run, "--guard=expert", "--random=0.3")
    assert random_handover["handed_over"] == pytest.approx(0.3, abs=0.02)
    assert evaluate_run(run, "--guard", "stop", "--threshold", 0)["metres"] < 10
    self_guarded = evaluate_run(run, "--guard", run["policy"], "--threshold", 0.05)
    assert self_guarded["handed_over"] > 0
    assert self_guarded["mean_return"] == evaluate_run(run)["mean_return"]
