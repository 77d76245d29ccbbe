"""The experts of environments that run several tasks."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from daggerfleet._rollout.environments import Environments
from daggerfleet._rollout.expert_set import ExpertSet
from daggerfleet.errors import InvalidInput


class TaskExperts:
    """Routes each environment's calls to the ExpertSet of its current episode's task."""

    def __init__(self, expert: Any, environments: Environments) -> None:
        """`expert` is one expert for all tasks, or a dict of experts by task."""
        pools = environments.pool_by_task
        expert_by_task = expert if isinstance(expert, Mapping) else dict.fromkeys(pools, expert)
        if not expert_by_task and isinstance(expert, Mapping):
            raise InvalidInput("expert: expected an expert for each task, got an empty dict")
        if missing_tasks := [task for task in pools if task not in expert_by_task]:
            raise InvalidInput(f"expert: expected an expert for each task, lacks {missing_tasks}")
        self._set_by_task = {
            str(task): ExpertSet(expert, environments.spaces, pools.get(task, environments.pool))
            for task, expert in expert_by_task.items()
            if not pools or task in pools
        }
        self._only_set = None
        if not expert_by_task:
            self._only_set = ExpertSet(expert, environments.spaces, environments.pool)
        self._set_by_index: dict[int, ExpertSet] = {}

    def reset(self, index: int, task: str) -> None:
        """Selects the expert for an episode that has just started, and resets it."""
        experts = self._only_set or self._set_by_task.get(task)
        if experts is None:
            raise InvalidInput(
                f"expert: expected an episode of one of the tasks {list(self._set_by_task)}, got "
                f"{task!r}; the info of env.reset must name the task"
            )
        self._set_by_index[index] = experts
        experts.reset(index)

    def observe(self, indices: Sequence[int], observations: Sequence[Any]) -> None:
        """As `ExpertSet.observe`."""
        for index, observation in zip(indices, observations, strict=True):
            self._set_by_index[index].observe([index], [observation])

    def query(
        self,
        indices: Sequence[int],
        observations: Sequence[Any],
        should_query: Sequence[bool],
        proposals: Sequence[Any],
    ) -> Iterator[Any]:
        """As `ExpertSet.query`. A batched expert is called once for each task."""
        if self._only_set:
            return self._only_set.query(indices, observations, should_query, proposals)
        rows_by_set: dict[ExpertSet, list[Any]] = {}
        for row in zip(indices, observations, should_query, proposals, strict=True):
            rows_by_set.setdefault(self._set_by_index[row[0]], []).append(row)
        labels_by_set = {
            experts: experts.query(*zip(*rows, strict=True))
            for experts, rows in rows_by_set.items()
        }
        return (next(labels_by_set[self._set_by_index[index]]) for index in indices)
