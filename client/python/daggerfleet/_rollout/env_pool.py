"""The interface of environments that step together, and its form for separate environments."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Protocol

from daggerfleet._rollout.episode import Episode
from daggerfleet._rollout.outcome import StepResult, read_task
from daggerfleet._rollout.task_env import MultiTaskEnv
from daggerfleet.errors import InvalidInput

EpisodeStart = tuple[int, int, Any, str]
"""The environment's index, and the episode's seed, first observation and task, if known."""


class EnvPool(Protocol):
    """Environments that step together. Each has an index and runs one episode at a time."""

    episodes: dict[int, Episode]
    """The episodes in progress, by index. The caller adds them, and `step` removes ended ones."""

    def __len__(self) -> int: ...

    def start_episodes(self, seeds: Iterator[int]) -> list[EpisodeStart]:
        """Starts every episode that can start now. At least one environment can then step."""

    def step(self, indices: Sequence[int], actions: Sequence[Any]) -> Sequence[StepResult]: ...

    def truncate_episode(self, index: int) -> None:
        """Ends an episode that its environment has not ended. Does not reset the environment."""

    def reserve(self, max_count: int, *, interrupt: bool) -> "EnvPool | None":
        """Returns a pool of up to `max_count` of these environments, for an assignment.

        Returns None if that would cut episodes short, unless `interrupt` allows it.
        """

    def get_env(self, index: int) -> Any:
        """Returns one environment. Raises InvalidInput if it is in another process."""

    def get_action_masks(self, indices: Sequence[int]) -> list[Any]:
        """Returns `action_masks()` of each environment. Raises AttributeError if it has none."""


def get_wrapper_attribute(env: Any, name: str) -> Any:
    """Returns the attribute of the outermost wrapper that has it, or raises AttributeError."""
    while not hasattr(env, name) and hasattr(env, "env"):
        env = env.env
    return getattr(env, name)


class ListEnvPool:
    def __init__(self, envs: Sequence[Any], task: str = "") -> None:
        """`task` overrides `info["task"]`."""
        self.episodes: dict[int, Episode] = {}
        self._envs, self._task = envs, task

    def __len__(self) -> int:
        return len(self._envs)

    def start_episodes(self, seeds: Iterator[int]) -> list[EpisodeStart]:
        starts = []
        for index in self._list_idle_indices():
            env, seed = self._envs[index], next(seeds)
            result = env.reset(seed=seed)
            is_pair = isinstance(result, tuple) and len(result) == 2
            if not (is_pair and isinstance(result[1], Mapping)):
                raise InvalidInput(f"env.reset: expected (observation, info), got {result!r:.60}")
            task = env.get_task(seed) if isinstance(env, MultiTaskEnv) else self._task
            starts.append((index, seed, result[0], task or read_task(result[1])))
        return starts

    def step(self, indices: Sequence[int], actions: Sequence[Any]) -> Sequence[StepResult]:
        results = []
        for index, action in zip(indices, actions):  # noqa: B905 (a keyword slows every step)
            result = self._envs[index].step(action)
            if not isinstance(result, tuple) or len(result) != 5:
                raise InvalidInput(
                    "env.step: expected (observation, reward, terminated, truncated, info), "
                    f"got {result!r:.80}"
                )
            if result[2] or result[3]:
                self.episodes.pop(index, None)
            results.append(result)
        return results

    def truncate_episode(self, index: int) -> None:
        del self.episodes[index]

    def reserve(self, max_count: int, *, interrupt: bool) -> EnvPool | None:
        if interrupt:
            self.episodes.clear()
        envs = [self._envs[index] for index in self._list_idle_indices()[:max_count]]
        return ListEnvPool(envs, self._task) if envs else None

    def get_env(self, index: int) -> Any:
        return self._envs[index]

    def get_action_masks(self, indices: Sequence[int]) -> list[Any]:
        return [get_wrapper_attribute(self._envs[index], "action_masks")() for index in indices]

    def _list_idle_indices(self) -> list[int]:
        return [index for index in range(len(self._envs)) if index not in self.episodes]


def get_render_function(env: Any) -> Callable[[], Any] | None:
    """Returns `env.render` if it can be called for the dashboard without side effects.

    Other render modes would open a window, or consume frames that the user is collecting.
    """
    mode = getattr(env, "render_mode", None)
    is_unregistered = mode is None and getattr(env, "spec", None) is None
    return getattr(env, "render", None) if mode == "rgb_array" or is_unregistered else None
