"""The experts of a pool of environments."""

import copy
import inspect
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import compress
from typing import Any

from daggerfleet._rollout.env_pool import EnvPool
from daggerfleet._rollout.expert_adapters import adapt_expert, stack_observations
from daggerfleet.errors import InvalidInput
from daggerfleet.spaces import Spaces

# Takes environment indices, and an observation and a proposal for each.
_BoundMethod = Callable[[Sequence[int], Sequence[Any], Sequence[Any]], Any]


def _needs_argument(function: Callable[..., Any], name: str) -> bool:
    """Returns whether `function` has the parameter `name`, with no default other than None."""
    try:
        parameter = inspect.signature(function).parameters.get(name)
    except (TypeError, ValueError):  # Some built-in functions have no signature.
        return False
    return parameter is not None and parameter.default in (parameter.empty, None)


def _unstack_labels(labels: Any, expected_count: int) -> list[Any]:
    try:
        rows = list(labels)
    except TypeError:
        rows = []
    if len(rows) != expected_count:
        raise InvalidInput(
            f"label: expected {expected_count} from the batched expert, got {labels!r:.60}"
        )
    return rows


class ExpertSet:
    """One expert for each environment. A stateless expert is shared; a stateful one is copied."""

    def __init__(self, expert: Any, spaces: Spaces, pool: EnvPool) -> None:
        adapted = adapt_expert(expert, spaces)
        self._pool, self._is_batched = pool, adapted.batched
        self._experts = [self._instantiate(adapted.expert, index) for index in range(len(pool))]
        self._queries_in_one_call = adapted.batched and self._experts[0] is self._experts[-1]
        self._act_methods = [
            self._bind(getattr(instance, "act", instance), privileged=adapted.privileged)
            for instance in self._experts
        ]
        self._observe_methods = [
            self._bind(instance.observe, privileged=False) if hasattr(instance, "observe") else None
            for instance in self._experts
        ]

    def reset(self, index: int) -> None:
        """Tells one environment's expert that an episode has started."""
        if reset := getattr(self._experts[index], "reset", None):
            reset(env=self._pool.get_env(index)) if _needs_argument(reset, "env") else reset()

    def observe(self, indices: Sequence[int], observations: Sequence[Any]) -> None:
        """Passes each expert an observation for which it is not queried."""
        for index, observation in zip(indices, observations, strict=True):
            if observe := self._observe_methods[index]:
                observe((index,), (observation,), (None,))

    def query(
        self,
        indices: Sequence[int],
        observations: Sequence[Any],
        should_query: Sequence[bool],
        proposals: Sequence[Any],
    ) -> Iterator[Any]:
        """Yields an unvalidated label for each index, or None where the expert only observes.

        Copy each label before taking the next, since an expert may reuse its output buffer.
        """
        batch_labels = None
        if self._queries_in_one_call and any(should_query):
            arguments = (
                list(compress(values, should_query))
                for values in (indices, observations, proposals)
            )
            labels = self._act_methods[0](*arguments)
            batch_labels = iter(_unstack_labels(labels, sum(should_query)))
        for row, index in enumerate(indices):
            single_row = (index,), (observations[row],), (proposals[row],)
            if not should_query[row]:
                if observe := self._observe_methods[index]:
                    observe(*single_row)
                yield None
            elif batch_labels is not None:
                yield next(batch_labels)
            else:
                label = self._act_methods[index](*single_row)
                yield _unstack_labels(label, 1)[0] if self._is_batched else label

    def _instantiate(self, expert: Any, index: int) -> Any:
        if isinstance(expert, type):
            needs_env = _needs_argument(expert, "env")
            return expert(env=self._pool.get_env(index)) if needs_env else expert()
        is_stateful = hasattr(expert, "reset") or hasattr(expert, "observe")
        return copy.deepcopy(expert) if is_stateful and index > 0 else expert

    def _bind(self, method: Callable[..., Any], *, privileged: bool) -> _BoundMethod:
        """Wraps `method` so that it is passed only the arguments that it declares."""
        is_batched, get_env = self._is_batched, self._pool.get_env
        needs_env = _needs_argument(method, "env")
        needs_proposal = _needs_argument(method, "proposal")
        needs_masks = is_batched and _needs_argument(method, "get_action_masks")
        if not (is_batched or privileged or needs_env or needs_proposal):
            return lambda indices, observations, proposals: method(observations[0])

        def make_argument(values: list[Any]) -> Any:
            return values if is_batched else values[0]

        def call_method(
            indices: Sequence[int], observations: Sequence[Any], proposals: Sequence[Any]
        ) -> Any:
            args = [stack_observations(observations) if is_batched else observations[0]]
            kwargs: dict[str, Any] = {}
            if needs_env:
                kwargs["env"] = make_argument([get_env(index) for index in indices])
            elif privileged:
                args.append(make_argument([get_env(index) for index in indices]))
            if needs_proposal:
                kwargs["proposal"] = make_argument([copy.copy(action) for action in proposals])
            if needs_masks:
                kwargs["get_action_masks"] = partial(self._pool.get_action_masks, indices)
            return method(*args, **kwargs)

        return call_method
