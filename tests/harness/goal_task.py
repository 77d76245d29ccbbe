"""Small Gymnasium environments that report success, and their experts."""

from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box

from harness.envs import Array, ResetResult, StepResult

GOAL_RADIUS = 0.1


class Reach(gym.Env):  # type: ignore[misc]
    """A point that must reach `goal` from a random start. An observation is (x, y, goal).

    As in Meta-World, `info["success"]` is a float, and a success does not end the episode.
    """

    observation_space = Box(-np.inf, np.inf, (3,))
    action_space = Box(-1, 1, (2,))

    def __init__(self, goal: float = 0.0, horizon: int = 30) -> None:
        self.goal, self.horizon = goal, horizon

    def reset(self, *, seed: int | None = None, options: object = None) -> ResetResult:
        super().reset(seed=seed)
        self.position, self.step_count = self.np_random.uniform(-1, 1, 2), 0
        return np.array([*self.position, self.goal], np.float32), {}

    def step(self, action: Array) -> StepResult:
        self.position += 0.2 * np.clip(action, -1, 1)
        self.step_count += 1
        distance = float(np.linalg.norm(self.position - self.goal))
        observation = np.array([*self.position, self.goal], np.float32)
        info = {"success": float(distance < GOAL_RADIUS)}
        return observation, -distance, False, self.step_count == self.horizon, info


def move_to_goal(observation: Array) -> Array:
    """The expert for `Reach`. Accepts one observation or a batch."""
    action: Array = np.clip(3 * (observation[..., 2:] - observation[..., :2]), -1, 1)
    return action


def measure_success_rate(env: Any, act: Callable[[Array], Any], episode_count: int = 50) -> float:
    """Counts the episodes in which any step succeeds."""
    success_count = 0
    for seed in range(episode_count):
        observation, is_done = env.reset(seed=seed)[0], False
        while not is_done:
            observation, _, terminated, truncated, info = env.step(act(observation))
            success_count += bool(info["success"])
            is_done = terminated or truncated or info["success"]
    return success_count / episode_count


class ScriptedOutcome(gym.Env):  # type: ignore[misc]
    """Episodes of 9 steps, whatever the actions. An observation is (step, success step, task).

    An episode succeeds on its success step only, counted from 1. If that is 0, it never does.
    `make_info` takes whether a step succeeded. The task is reported by `reset` alone.
    """

    observation_space = Box(0, 9, (3,))
    action_space = Box(-1, 1, (1,))

    def __init__(
        self, make_info: Callable[[bool], dict[str, Any]] = lambda value: {"success": value}
    ) -> None:
        self.make_info = make_info

    def reset(self, *, seed: int | None = None, options: object = None) -> ResetResult:
        super().reset(seed=seed)
        success_step, task = self.np_random.choice([0, 0, 2, 5, 9]), self.np_random.integers(2)
        self.state = np.array([0, success_step, task], np.float32)
        return self.state.copy(), {"task": f"task-{task}"}

    def step(self, action: Array) -> StepResult:
        self.state[0] += 1
        step, success_step, _ = self.state.tolist()
        return self.state.copy(), 0.0, step == 9, False, self.make_info(step == success_step)
