"""Creates a worker's environments from the arguments of a rollout."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from daggerfleet._rollout.env_pool import EnvPool, ListEnvPool
from daggerfleet._rollout.env_spec import EnvSpec, is_env_instance
from daggerfleet._rollout.space_comparison import merge_task_spaces
from daggerfleet._rollout.task_env import MultiTaskEnv
from daggerfleet._rollout.vector_env_pool import VectorEnvPool
from daggerfleet._transport.episode_attributes import check_task
from daggerfleet.errors import InvalidInput
from daggerfleet.spaces import Spaces


class Environments:
    """A worker's environments: their `spaces` and their `pool`."""

    def __init__(self, spec: EnvSpec) -> None:
        """Creates the environments from an id or a factory, or borrows an instance."""
        if not isinstance(spec.count, int) or spec.count < 1:
            raise InvalidInput(f"envs: expected 1 or more, got {spec.count!r}")
        if spec.is_instance and (spec.count > 1 or spec.kwargs):
            raise InvalidInput(
                "envs and env_kwargs require `env` to be an id or a factory, not an instance"
            )
        self._owned_envs: list[Any] = []
        self.pool: EnvPool
        self.pool_by_task: dict[str, EnvPool] = {}
        """If `env` is a dict: each task's own environments, with the indices of `pool`."""
        try:
            if isinstance(spec.env, Mapping):
                self._create_multi_task_pool(spec)
            else:
                self._create_pool(spec)
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        """Closes the environments that this object created."""
        for env in self._owned_envs:
            if hasattr(env, "close"):
                env.close()

    def _create_pool(self, spec: EnvSpec) -> None:
        envs = self._create_envs(spec.env, spec)
        first = envs[0]
        if hasattr(first, "single_action_space") and spec.count == 1:
            self.spaces = Spaces.from_gymnasium(
                first.single_observation_space, first.single_action_space
            )
            tasks = _list_task_names(spec.task_name, first.num_envs)
            self.pool = VectorEnvPool(first, first.num_envs, tasks)
        else:
            expected = "a Gymnasium environment, or a vector environment with envs=1"
            self.spaces = _get_spaces(first, f"env: expected {expected}")
            self.pool = ListEnvPool(envs, *_list_task_names(spec.task_name, 1))

    def _create_multi_task_pool(self, spec: EnvSpec) -> None:
        if spec.task_name is not None:
            raise InvalidInput("task_name: expected None, since the keys of `env` name the tasks")
        if not spec.env or not all(isinstance(task, str) and task for task in spec.env):
            raise InvalidInput(f"env: expected task names as keys, got {list(spec.env)!r:.60}")
        envs_by_task = {
            check_task(task): self._create_envs(env, spec) for task, env in spec.env.items()
        }
        spaces_by_task = {
            task: _get_spaces(envs[0], f"env[{task!r}]: expected a single Gymnasium environment")
            for task, envs in envs_by_task.items()
        }
        self.spaces = merge_task_spaces(spaces_by_task)
        self.pool_by_task = {task: ListEnvPool(envs) for task, envs in envs_by_task.items()}
        self.pool = ListEnvPool(
            [
                MultiTaskEnv({task: envs[index] for task, envs in envs_by_task.items()})
                for index in range(spec.count)
            ]
        )

    def _create_envs(self, env: Any, spec: EnvSpec) -> list[Any]:
        if is_env_instance(env):
            return [env]
        factory = _get_factory(env)
        self._owned_envs += (factory(**spec.kwargs or {}) for _ in range(spec.count))
        return self._owned_envs[-spec.count :]


def _get_factory(env: Any) -> Callable[..., Any]:
    if isinstance(env, str):
        import gymnasium

        return lambda **kwargs: gymnasium.make(env, **kwargs)
    if not callable(env):
        raise InvalidInput(f"env: expected an id, a factory or an environment, got {env!r:.60}")
    return env  # type: ignore[no-any-return]


def _get_spaces(env: Any, expectation: str) -> Spaces:
    """Raises InvalidInput, starting with `expectation`, unless `env` is a single environment."""
    if not hasattr(env, "action_space") or hasattr(env, "num_envs"):
        raise InvalidInput(f"{expectation}, got {env!r:.60}")
    return Spaces.from_gymnasium(env.observation_space, env.action_space)


def _list_task_names(task_name: str | Sequence[str] | None, env_count: int) -> list[str]:
    if task_name is None or isinstance(task_name, str):
        return [check_task(task_name or "")] * env_count
    if not isinstance(task_name, Sequence) or len(task_name) != env_count:
        raise InvalidInput(
            f"task_name: expected a string, or a list of {env_count}: one for each sub-environment "
            f"of a vector environment, got {task_name!r:.60}"
        )
    return [check_task(task) for task in task_name]
