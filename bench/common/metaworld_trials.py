"""Trains on Meta-World's scripted experts, and measures each policy on independent episodes."""

import argparse
import tempfile
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
from metaworld.env_dict import ALL_V3_ENVIRONMENTS_GOAL_OBSERVABLE
from metaworld.policies import ENV_POLICY_MAP
from metaworld.wrappers import AutoTerminateOnSuccessWrapper, OneHotWrapper

import daggerfleet as df

MAX_EPISODE_STEPS = 200
TRAIN_OPTIONS: dict[str, Any] = {"max_episode_steps": MAX_EPISODE_STEPS, "progress": False}
FOUR_TASKS = "reach-v3", "pick-place-v3", "drawer-open-v3", "window-open-v3"
STATE_SIZE = 39
# Distinct from every seed that the server assigns to these runs.
FIRST_TEST_SEED = 2**62


class RandomGoals(gym.Wrapper):  # type: ignore[misc]
    """Draws each episode's object and goal positions from its seed, which Meta-World ignores.

    Episodes end at their first success, which shortens evaluations and leaves success rates alone.
    """

    def __init__(self, task: str) -> None:
        env = ALL_V3_ENVIRONMENTS_GOAL_OBSERVABLE[f"{task}-goal-observable"]()
        vars(env).update(_freeze_rand_vec=False, seeded_rand_vec=True)  # It has no setter.
        super().__init__(AutoTerminateOnSuccessWrapper(env))

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        self.unwrapped.seed(seed)
        return self.env.reset()


def make_expert(task: str) -> Callable[[Any], Any]:
    policy = ENV_POLICY_MAP[task]()
    return lambda observation: policy.get_action(observation[:STATE_SIZE].copy()).clip(-1, 1)


def run_episode(env: Any, act: Callable[[Any], Any], seed: int) -> tuple[bool, list[Any]]:
    """Returns whether the episode succeeded, and its (observation, action) pairs."""
    observation, steps = env.reset(seed=seed)[0], []
    for _ in range(MAX_EPISODE_STEPS):
        steps.append((observation, act(observation)))
        observation, *_, info = env.step(steps[-1][1])
        if info["success"]:
            return True, steps
    return False, steps


def measure_success_rate(env: Any, policy: df.Policy, episode_count: int) -> float:
    seeds = range(FIRST_TEST_SEED, FIRST_TEST_SEED + episode_count)
    results = (run_episode(env, lambda state: policy.act(state)[0], seed) for seed in seeds)
    return sum(is_success for is_success, _ in results) / episode_count


def describe_score(score: df.Score | None) -> str:
    assert score and score.success_interval
    low, high = score.success_interval
    return f"reported {score.success_rate:.2f} [{low:.2f}, {high:.2f}] of {score.episodes}"


def print_result(name: str, result: df.Result, true_rate: float) -> None:
    print(
        f"{name}: {result.labels} labels, {result.seconds:.0f} s, "
        f"{describe_score(result.evaluation)}, true {true_rate:.2f}",
        flush=True,
    )


def run_target_trial(flags: argparse.Namespace) -> None:
    env, expert, pass_count = RandomGoals(flags.task), make_expert(flags.task), 0
    for seed in flags.seeds:
        result = df.train(env, expert, target_success=0.9, seed=seed, **TRAIN_OPTIONS)
        true_rate = measure_success_rate(env, result.policy, flags.episodes)
        print_result(f"{flags.task} seed {seed}", result, true_rate)
        pass_count += true_rate >= 0.85
    print(f"The true success rate is at least 0.85 in {pass_count} of {len(flags.seeds)} seeds")


def run_multi_task_trial(flags: argparse.Namespace) -> None:
    envs = {
        task: OneHotWrapper(RandomGoals(task), index, len(FOUR_TASKS))
        for index, task in enumerate(FOUR_TASKS)
    }
    experts = {task: make_expert(task) for task in FOUR_TASKS}
    result = df.train(envs, experts, labels=6000, **TRAIN_OPTIONS)
    assert result.evaluation
    print(f"All four: {result.labels} labels, {describe_score(result.evaluation)}")
    for task, score in result.evaluation.by_task.items():
        true_rate = measure_success_rate(envs[task], result.policy, flags.episodes // len(envs))
        print(f"{task}: {describe_score(score)}, true {true_rate:.2f}", flush=True)


def run_demonstration_trial(flags: argparse.Namespace) -> None:
    task = "door-open-v3"
    env, expert = RandomGoals(task), make_expert(task)
    episodes = [run_episode(env, expert, seed)[1] for seed in range(20)]
    observations, actions = zip(*(step for steps in episodes for step in steps), strict=True)
    episode_ends = np.cumsum([len(steps) for steps in episodes])
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "demonstrations.npz")
        np.savez(path, observations=observations, actions=actions, episode_ends=episode_ends)
        options = {"demonstrations": path, **TRAIN_OPTIONS}
        results = {
            "alone": df.train(env, **options),
            "and 500 expert calls": df.train(env, expert, labels=500, **options),
        }
    for name, result in results.items():
        true_rate = measure_success_rate(env, result.policy, flags.episodes)
        print_result(f"{task}, 20 demonstrations {name}", result, true_rate)


def main() -> None:
    trials = {
        "target": run_target_trial,
        "tasks": run_multi_task_trial,
        "demonstrations": run_demonstration_trial,
    }
    parser = argparse.ArgumentParser("./run long metaworld_success", description=__doc__)
    parser.add_argument("--trial", choices=trials, help="default: all")
    parser.add_argument("--task", default="pick-place-v3", help="for the trial `target`")
    parser.add_argument("--seeds", type=int, nargs="+", default=range(10))
    parser.add_argument("--episodes", type=int, default=100, help="for each true success rate")
    flags = parser.parse_args()
    warnings.filterwarnings("ignore", module="metaworld")  # The experts warn about large actions.
    for name in [flags.trial] if flags.trial else trials:
        trials[name](flags)


if __name__ == "__main__":
    main()
