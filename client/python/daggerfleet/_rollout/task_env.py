"""One environment that runs the episodes of several tasks."""

from collections.abc import Mapping
from typing import Any


class MultiTaskEnv:
    """Runs the episode with seed `s` in the environment of task `s % task_count`.

    Consecutive seeds thus cover the tasks evenly, and versions are compared on the same tasks.
    Other attributes are those of the current task's environment.
    """

    def __init__(self, env_by_task: Mapping[str, Any]) -> None:
        self._env_by_task, self._tasks = env_by_task, list(env_by_task)
        self._current_env = env_by_task[self._tasks[0]]

    def get_task(self, seed: int) -> str:
        return self._tasks[seed % len(self._tasks)]

    def reset(self, *, seed: int) -> Any:
        self._current_env = self._env_by_task[self.get_task(seed)]
        return self._current_env.reset(seed=seed)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._current_env, name)
