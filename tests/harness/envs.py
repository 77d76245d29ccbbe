"""Small Gymnasium environments, and an expert for them."""

from collections.abc import Callable, Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box
from numpy.typing import NDArray

import daggerfleet as df

Array = NDArray[Any]
ResetResult = tuple[Array, dict[str, Any]]
StepResult = tuple[Array, float, bool, bool, dict[str, Any]]


class Dock(gym.Env):  # type: ignore[misc]
    """A cart that must stop at the origin. Zero actions return about -60, and `brake` -17."""

    observation_space = Box(-np.inf, np.inf, (2,))
    action_space = Box(-1, 1, (1,))

    def reset(self, *, seed: int | None = None, options: object = None) -> ResetResult:
        super().reset(seed=seed)
        self.state = np.array([self.np_random.uniform(-2, 2), 0], np.float32)
        self.steps = 0
        return self.state, {}

    def step(self, action: Array) -> StepResult:
        self.state[1] += 0.1 * action[0]
        self.state[0] += 0.1 * self.state[1]
        self.steps += 1
        return self.state, -abs(float(self.state[0])), False, self.steps == 60, {}


gym.register("Dock-v0", Dock)


class VariableLengthEnv(Dock):
    """Episodes last 3 to 11 steps. An observation is (step, episode length, previous action)."""

    observation_space = Box(-np.inf, np.inf, (3,))

    def reset(self, *, seed: int | None = None, options: object = None) -> ResetResult:
        super().reset(seed=seed)
        self.length = self.np_random.integers(3, 12)
        return self._make_observation(0), {}

    def step(self, action: Array) -> StepResult:
        self.steps += 1
        terminated = self.steps == self.length
        return self._make_observation(action[0]), 1.0, terminated, False, {"crashed": terminated}

    def _make_observation(self, previous_action: float) -> Array:
        return np.array([self.steps, self.length, previous_action], np.float32)


def brake(observation: Array) -> Array:
    """The expert for `Dock`. Accepts one observation or a batch."""
    action: Array = np.clip(-3 * observation.sum(-1, keepdims=True), -1, 1)
    return action


def compute_mean_return(
    env: Any, act: Callable[[Array], Any], seeds: Sequence[int] = range(20)
) -> float:
    """Runs one episode for each seed."""
    total_reward = 0.0
    for seed in seeds:
        observation, done = env.reset(seed=seed)[0], False
        while not done:
            observation, reward, terminated, truncated, _ = env.step(act(observation))
            total_reward += reward
            done = terminated or truncated
    return total_reward / len(seeds)


def matches_expert_return(policy: df.Policy) -> bool:
    """Returns whether the policy's mean return on `Dock` is within 10% of the expert's."""
    policy_return = compute_mean_return(Dock(), lambda observation: policy.act(observation)[0])
    return policy_return > 1.1 * compute_mean_return(Dock(), brake)  # Both are negative.


def add_labels(run: df.Run, worker: str, sign: int = 1, row_count: int = 600) -> None:
    """Records random `Dock` states in episodes of 100 steps, labelled `sign * brake(state)`."""
    states = np.random.default_rng(row_count).uniform(-2, 2, (row_count, 2))
    with run.recorder(worker=worker) as recorder:
        for index, state in enumerate(states):
            recorder.step(state, label=sign * brake(state), terminated=index % 100 == 99)
