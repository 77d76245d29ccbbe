"""Success and tasks: how they are read, stored and reported, and how they end episodes."""

from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv

import daggerfleet as df
from daggerfleet._rollout.episode import Episode
from daggerfleet._rollout.outcome import OutcomeReader, read_task
from harness.goal_task import ScriptedOutcome

SPACES = ScriptedOutcome.observation_space, ScriptedOutcome.action_space
FAST_TRAINING = {
    "model": {"members": 2, "layers": [{"units": 4}]},
    "learner": {"samples_per_label": 1, "final_samples_per_label": 1},
    "evaluation": {"episodes": 20},
}


def read_episode_success(infos, **predicates):
    episode, outcomes = Episode(0, 0), OutcomeReader(**predicates)
    for info in infos:
        episode.add_step((None, 0.0, False, False, info), outcomes)
    episode.finalize_outcome(outcomes)
    return episode.success


@pytest.mark.parametrize("key", ["success", "is_success"])
@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([False, True, False], True),
        ([0.0, 1.0], True),
        ([np.float32(1)], True),
        ([np.bool_(False), np.array([True])], True),
        ([0, np.array(0.0)], False),
        ([0.5, np.nan], False),
        ([None], None),
    ],
)
def test_episode_succeeds_if_any_step_does(key, values, expected):
    assert read_episode_success({key: value} for value in values) is expected


def test_success_may_be_a_tensor():
    torch = pytest.importorskip("torch")
    assert read_episode_success([{"success": torch.tensor([True])}]) is True
    assert read_episode_success([{"success": torch.zeros((), dtype=torch.bfloat16)}]) is False


@pytest.mark.parametrize("value", ["False", np.zeros(2), {"task": True}])
def test_ambiguous_success_is_an_error_unless_a_predicate_replaces_it(value):
    with pytest.raises(
        df.InvalidInput, match=r"info\['success'\].* pass success=: expected a bool"
    ):
        read_episode_success([{"success": value}])
    assert read_episode_success([{"success": value}], is_success=lambda *_: None) is False


@pytest.mark.parametrize(
    ("value", "expected"),
    [("lift", "lift"), (np.str_("lift"), "lift"), (b"lift", "lift"), (np.int64(3), "3")]
    + [(value, "") for value in (None, np.eye(2), {"goal": 1}, 0.5)],
)
def test_task_is_a_name_or_an_index(value, expected):
    assert read_task({"task": value}) == expected


def make_vector_env(mode, vector_type=SyncVectorEnv, **options):
    return vector_type([ScriptedOutcome] * 3, autoreset_mode=mode, **options)


def report_only_successes(is_success):
    return {"is_success": True} if is_success else {}


ENV_FACTORIES = {
    "single": ScriptedOutcome,
    "only successes": partial(ScriptedOutcome, report_only_successes),
    "async": partial(make_vector_env, AutoresetMode.NEXT_STEP, AsyncVectorEnv, context="spawn"),
    # A wrapper may not support `reset_mask`.
    "wrapped": lambda: gym.vector.VectorWrapper(make_vector_env(AutoresetMode.NEXT_STEP)),
    **{mode.value: partial(make_vector_env, mode) for mode in AutoresetMode},
}


@pytest.mark.parametrize(
    ("env_name", "step_limit", "stops_on_success"),
    [(name, 6, True) for name in ENV_FACTORIES] + [("single", 9, False), ("SameStep", 9, False)],
)
def test_outcomes_tasks_and_truncation_are_recorded(client, env_name, step_limit, stops_on_success):
    limits = {"max_episode_steps": step_limit, "stop_on_success": stops_on_success}
    run = client.create_run("run", *SPACES, labels=200, **limits, **FAST_TRAINING)
    env = ENV_FACTORIES[env_name]()
    run.rollout(env, lambda observation: [0])
    env.close()

    dataset, episodes = run.dataset(), run.list_episodes()
    assert (dataset["step"] == dataset["observation"][:, 0]).all()
    # An evaluation abandons the current episodes of a vector environment.
    assert sum(episode.ended for episode in episodes) >= 10
    has_succeeded = env_name != "only successes"
    for episode in reversed(episodes):
        rows = dataset["episode"] == episode.id
        _, success_step, task = dataset["observation"][rows][0].astype(int)
        assert episode.task == f"task-{task}" and set(dataset["task"][rows]) == {episode.task}
        is_success = bool(0 < success_step <= episode.steps)
        has_succeeded |= is_success
        is_known = is_success or (episode.ended and has_succeeded)
        assert episode.success is (is_success if is_known else None)
        if episode.ended:
            expected_steps = success_step if is_success and stops_on_success else step_limit
            assert episode.steps == expected_steps
            assert dataset["truncated"][rows].sum() == (expected_steps < 9)
            assert dataset["terminated"][rows].sum() == (expected_steps == 9)

    score = run.status().evaluation
    seeds = range(score.first_seed, score.first_seed + score.episodes)
    starts = np.array([ScriptedOutcome().reset(seed=seed)[0] for seed in seeds])
    successes = (starts[:, 1] > 0) & (starts[:, 1] <= step_limit)
    assert score.mean_steps == step_limit and score.success_rate == pytest.approx(successes.mean())
    assert score.success_interval[0] < score.success_rate < score.success_interval[1]
    assert {task: part.success_rate for task, part in score.by_task.items()} == pytest.approx(
        {f"task-{task}": successes[starts[:, 2] == task].mean() for task in (0, 1)}
    )


def test_predicate_and_task_names_override_info(client):
    run = client.create_run("run", *SPACES, labels=100, sync=True, **FAST_TRAINING)
    env = make_vector_env(AutoresetMode.SAME_STEP)
    with pytest.raises(df.InvalidInput, match="task_name: expected a string, or a list of 3"):
        run.rollout(env, lambda observation: [0], task_name=["a", "b"])
    with pytest.raises(df.InvalidInput, match="success: expected a function"):
        run.rollout(env, lambda observation: [0], success=True)
    run.rollout(env, lambda observation: [0], success=lambda *step: step[2], task_name=list("abc"))
    score = run.status().evaluation
    assert {episode.task for episode in run.list_episodes()} == set(score.by_task) == set("abc")
    assert score.success_rate == 1


def test_connected_worker_follows_an_update_of_the_episode_limit(client):
    run = client.create_run("run", *SPACES, labels=400, **FAST_TRAINING)
    observations = []

    def update_limit_once(observation):
        observations.append(observation)
        if len(observations) == 18:
            run.update(max_episode_steps=3)
        return [0]

    run.rollout(ScriptedOutcome, update_limit_once)
    lengths = [episode.steps for episode in run.list_episodes()]
    assert lengths[-1] == 9 and lengths[1:6] == [3] * 5
    assert run.status().evaluation.mean_steps == 3
