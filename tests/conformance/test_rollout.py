"""What both SDKs record during a rollout, against a real server. worker.py describes the task."""

import time

import numpy as np
import pytest

from harness.counter_task import LANGUAGES, get_step_keys

pytestmark = pytest.mark.parametrize("language", LANGUAGES)

# Beta is 1 in the first round, and 0.25 in the second.
BETA_SETTINGS = {
    "labels": 2100,
    "rounds": {"first_labels": 100, "labels": 2000, "staleness": 0},
    "beta": {"schedule": "exponential", "decay": 0.25},
}


@pytest.mark.parametrize("env_count", [1, 3])
@pytest.mark.parametrize("method", ["bc", "dagger"])
def test_every_column_describes_its_own_step(
    language, create_counter_run, start_worker, env_count, method
):
    run = create_counter_run(method=method, labels=1001)
    worker = start_worker(language, envs=env_count, delay=0.0002)
    worker.wait()
    dataset, status, ledger = run.dataset(), run.status(), worker.read_ledger_keys()
    seed, step, previous_action = dataset["observation"].T

    assert get_step_keys(dataset["observation"]) == ledger
    assert len(set(ledger)) == status.labels == status.expert_calls == status.steps == 1001
    assert dataset["labelled"].all()
    assert (dataset["label"] == np.c_[step / 16, np.full(1001, -0.5)]).all()

    expert_in_control = dataset["expert_in_control"]
    assert expert_in_control.all() if method == "bc" else 300 <= expert_in_control.sum() < 400
    expected_actions = np.where(expert_in_control[:, None], dataset["label"], dataset["proposal"])
    assert (dataset["action"] == expected_actions).all()

    assert (dataset["step"] == step).all()
    assert (dataset["reward"] == step + 1).all()
    ends_episode = step + 1 == 7 + seed % 5
    assert (dataset["terminated"] == ends_episode & (seed % 2 == 0)).all()
    assert (dataset["truncated"] == ends_episode & (seed % 2 == 1)).all()
    assert (dataset["failed"] == (step == 2) & (seed % 3 == 0)).all()
    episode_seed_pairs = set(zip(dataset["episode"], seed, strict=True))
    assert len(episode_seed_pairs) == len(set(dataset["episode"])) == len(set(seed))

    order = np.lexsort((step, seed))
    has_predecessor = step[order][1:] > 0
    observed_actions = previous_action[order][1:][has_predecessor]
    assert (observed_actions == dataset["action"][order][:-1][has_predecessor, 0]).all()
    assert abs(dataset["time"] - time.time()).max() < 120

    last_version = dataset["version"].max()
    assert last_version > 0
    # A first version that was trained on a single label ignores every input, and has no doubt.
    has_doubt = np.array([False, *(version.labels > 1 for version in run.versions())])
    assert has_doubt[last_version]
    assert ((dataset["doubt"] > 0) == has_doubt[dataset["version"]]).all()
    rows = dataset["version"] == last_version
    actions, doubts = run.policy(last_version).act_batch(dataset["observation"][rows])
    assert actions == pytest.approx(dataset["proposal"][rows], abs=1e-5)
    assert doubts == pytest.approx(dataset["doubt"][rows], abs=1e-5)


def test_evaluation_uses_held_out_seeds_and_no_expert_calls(
    language, create_counter_run, start_worker
):
    run = create_counter_run(labels=500, eval_episodes=11)
    worker = start_worker(language, envs=3)
    worker.wait()
    score, ledger = run.status().evaluation, worker.read_ledger_keys()
    seeds = np.arange(11) + score.first_seed
    lengths = 7 + seeds % 5
    assert (score.episodes, score.failures) == (11, (seeds % 3 == 0).sum())
    assert score.mean_return == pytest.approx((lengths * (lengths + 1) / 2).mean())
    assert len(ledger) == 500
    assert not set(seeds) & {seed for seed, _ in ledger}
    selections = [version.selection for version in run.versions() if version.selection]
    assert selections
    assert all(selection.first_seed not in seeds for selection in selections)


def test_worker_can_opt_out_of_evaluation(language, create_counter_run, start_worker):
    run = create_counter_run(labels=500)
    start_worker(language, evaluates=False).wait()
    assert (run.status().evaluation, run.status().evaluation_steps) == (None, 0)


@pytest.mark.parametrize("sync", [False, True])
def test_beta_mixes_control(language, create_counter_run, start_worker, sync):
    run = create_counter_run(sync=sync, **BETA_SETTINGS)
    start_worker(language).wait()
    dataset = run.dataset()
    assert (dataset["version"][:100] == 0).all() and dataset["version"].any()
    expert_fraction = dataset["expert_in_control"][dataset["version"] > 0].mean()
    assert expert_fraction == pytest.approx(0.25, abs=0.06)


@pytest.mark.realtime
def test_first_round_without_sync_ends_at_first_labels(language, create_counter_run, start_worker):
    run = create_counter_run(**BETA_SETTINGS)
    start_worker(language, delay=0.001).wait()
    expert_in_control = run.dataset()["expert_in_control"]
    first_novice_step = np.flatnonzero(~expert_in_control)[0]
    assert 100 <= first_novice_step < 300
    assert expert_in_control[first_novice_step:].mean() == pytest.approx(0.25, abs=0.06)


def test_expert_keeps_control_until_followed_alias_has_a_version(
    language, create_counter_run, start_worker
):
    run = create_counter_run(labels=400)
    start_worker(language, follow="stable").wait()
    assert run.dataset()["expert_in_control"].all()
    assert run.status().versions > 0


@pytest.mark.parametrize("label_budget", [1, 5, 40])
def test_rounds_smaller_than_env_count_do_not_deadlock(
    language, create_counter_run, start_worker, label_budget
):
    run = create_counter_run(labels=label_budget, rounds={"labels": 1, "staleness": 0})
    start_worker(language, envs=7).wait()
    assert (run.status().phase, run.status().labels) == ("finished", label_budget)


def test_policy_larger_than_grpc_message_limit_is_delivered(
    language, create_counter_run, start_worker
):
    learner = {"samples_per_label": 1, "batch_size": 2, "learning_rate": 1e-4}
    run = create_counter_run(labels=60, sync=True, model={"layers": [500, 500]}, learner=learner)
    start_worker(language).wait()
    assert run.dataset()["version"].max() > 0
    assert len(run.policy().onnx) > 4 << 20
