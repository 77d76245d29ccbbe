"""Four MuJoCo tasks, with the public experts of Berkeley's CS 285 course, by Jonathan Ho.

Timed benchmark processes import this module, so Gymnasium and ONNX Runtime are imported lazily.
"""

import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from harness.paths import DATA_DIRECTORY

Array = NDArray[Any]
PolicyFunction = Callable[[Array], Array]

EXPERTS_DIRECTORY = DATA_DIRECTORY / "experts"
# No run trains on the seeds from this one upwards.
FIRST_EVALUATION_SEED = 1_000_000
# A policy solves a task when it reaches this fraction of the expert's mean return.
TARGET_RETURN_FRACTION = 0.9


def require_experts() -> None:
    """Exits if the experts' weights are missing."""
    if not EXPERTS_DIRECTORY.is_dir():
        sys.exit(f"{EXPERTS_DIRECTORY} does not exist; docs/results.md gives the experts' source")


@dataclass(frozen=True)
class Task:
    name: str
    action_bound: float = 1.0
    evaluation_episodes: int = 20
    env_kwargs: dict[str, str] = field(default_factory=dict)

    @property
    def env_id(self) -> str:
        return f"{self.name}-v5"

    @property
    def is_large(self) -> bool:
        return self.name == "Humanoid"

    @cached_property
    def expert_return(self) -> float:
        return self.compute_mean_return(self.load_expert())

    def make_env(self) -> Any:
        import gymnasium

        return gymnasium.make(self.env_id, **self.env_kwargs)

    def load_expert(self, delay_seconds: float = 0.0) -> PolicyFunction:
        """Each call of the expert sleeps for `delay_seconds`, to simulate a remote planner."""
        with np.load(EXPERTS_DIRECTORY / f"{self.name}.npz") as file:
            mean, stddev = file["obs_mean"], file["obs_std"] + 1e-6
            w0, b0, w1, b1, w2, b2 = (file[kind + layer] for layer in "012" for kind in "wb")
        bound = self.action_bound

        def act(observation: Array) -> Array:
            if delay_seconds:
                time.sleep(delay_seconds)
            hidden = np.tanh((observation.astype(np.float32) - mean) / stddev @ w0 + b0)
            action: Array = (np.tanh(hidden @ w1 + b1) @ w2 + b2).clip(-bound, bound)
            return action

        return act

    def run_episodes(
        self, act: PolicyFunction, first_seed: int, episode_count: int
    ) -> Iterator[float]:
        """Yields each episode's return."""
        env = self.make_env()
        for seed in range(first_seed, first_seed + episode_count):
            observation, episode_return, done = env.reset(seed=seed)[0], 0.0, False
            while not done:
                observation, reward, terminated, truncated, _ = env.step(act(observation))
                episode_return += float(reward)
                done = terminated or truncated
            yield episode_return

    def compute_mean_return(
        self,
        act: PolicyFunction,
        first_seed: int = FIRST_EVALUATION_SEED,
        episode_count: int | None = None,
    ) -> float:
        returns = self.run_episodes(act, first_seed, episode_count or self.evaluation_episodes)
        return float(np.mean(list(returns)))

    def reaches_return_fraction(self, act: PolicyFunction, fraction: float) -> bool:
        """Returns whether the mean return is at least `fraction` of the expert's.

        Stops early once the remaining episodes cannot make up the difference.
        """
        max_fraction = 1.25 if self.is_large else 1.06  # The highest observed in any episode.
        slack = self.evaluation_episodes * (max_fraction - fraction)
        for value in self.run_episodes(act, FIRST_EVALUATION_SEED, self.evaluation_episodes):
            slack -= max_fraction - value / self.expert_return
            if slack < 0:
                return False
        return True


TASKS = {
    "Hopper": Task("Hopper"),
    "Walker2d": Task("Walker2d", env_kwargs={"xml_file": "walker2d.xml"}),
    "HalfCheetah": Task("HalfCheetah"),
    "Humanoid": Task("Humanoid", action_bound=0.4, evaluation_episodes=40),
}


def load_onnx_policy(model: bytes | str) -> PolicyFunction:
    """Loads a policy file's bytes or path with ONNX Runtime, without the SDK."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model, options)
    return lambda observation: session.run(["action"], {"observation": observation[None]})[0][0]
