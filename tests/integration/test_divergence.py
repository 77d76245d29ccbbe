"""Runs whose training diverges."""

import numpy as np
import pytest

import daggerfleet as df
from harness.waiting import wait_until

DIVERGING_LEARNER = {"learning_rate": 1e5}


def test_diverged_run_publishes_nothing_and_other_run_finishes(create_counter_run, start_worker):
    healthy_run = create_counter_run("healthy", labels=3000)
    diverging_run = create_counter_run("diverging", labels=1000, learner=DIVERGING_LEARNER)
    healthy_worker = start_worker("c++", "healthy", delay=0.0003)
    start_worker("c++", "diverging").wait(expect_failure=True)
    healthy_worker.wait()
    assert (diverging_run.status().phase, diverging_run.status().versions) == ("failed", 0)
    assert (healthy_run.status().phase, healthy_run.status().labels) == ("finished", 3000)


def test_wait_raises_only_for_diverged_run(create_counter_run, start_worker):
    diverging_run = create_counter_run("diverging", labels=300, learner=DIVERGING_LEARNER)
    healthy_run = create_counter_run("healthy", labels=300)
    diverging_worker = start_worker("c++", "diverging")
    healthy_worker = start_worker("c++", "healthy")
    diverging_worker.wait(expect_failure=True)
    healthy_worker.wait()
    assert healthy_run.wait().labels == 300
    with pytest.raises(df.RunFailed, match="diverged"):
        diverging_run.wait()


def test_diverged_ensemble_is_not_published_even_if_members_agree(create_counter_run):
    random = np.random.default_rng(0)
    for seed in range(40):
        learner = {"learning_rate": 1e5 / 3 ** (seed % 8), "samples_per_label": 1 + seed // 8 * 12}
        run = create_counter_run(f"{seed}", seed=seed, learner=learner)
        steps = np.arange(30) % 8
        run.add(np.c_[random.uniform(size=30), steps, steps], np.c_[steps / 16, [-0.5] * 30])
        wait_until(lambda run=run: run.status().versions or run.status().ended)
        assert all(version.loss < 1e4 for version in run.versions())
        run.delete()
