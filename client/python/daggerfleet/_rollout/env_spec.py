"""How to create a worker's environments. Imports nothing slow, so `train` can use it first."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from daggerfleet.experts import Operator


def is_env_instance(env: Any) -> bool:
    return hasattr(env, "step") and not isinstance(env, type)


@dataclass(frozen=True)
class EnvSpec:
    """The arguments `env`, `envs`, `env_kwargs` and `task_name` of a rollout."""

    env: Any
    count: int = 1
    kwargs: Mapping[str, Any] | None = None
    task_name: str | Sequence[str] | None = None

    @property
    def is_instance(self) -> bool:
        """Whether `env` is or contains an environment, as opposed to an id or a factory."""
        return any(map(is_env_instance, self._list_envs()))

    def adapt_to_expert(self, expert: Any) -> Self:
        """Enables RGB rendering for a Gymnasium id if the expert is an operator, who must see."""
        has_only_ids = all(isinstance(env, str) for env in self._list_envs())
        if not (isinstance(expert, Operator) and has_only_ids):
            return self
        return replace(self, kwargs={"render_mode": "rgb_array", **(self.kwargs or {})})

    def _list_envs(self) -> list[Any]:
        return list(self.env.values()) if isinstance(self.env, Mapping) else [self.env]
