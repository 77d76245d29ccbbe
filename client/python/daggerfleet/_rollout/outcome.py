"""Reads failure, success and the task from an environment's results. Imports nothing slow."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

from daggerfleet.errors import InvalidInput

StepResult = tuple[Any, Any, Any, Any, Mapping[str, Any]]
"""What `Env.step` returns: observation, reward, terminated, truncated and info."""
StepPredicate = Callable[[Any, Any, Any, Any, Any], Any]
"""Takes the elements of a StepResult, and returns a truth value."""

# Each key of `info`, and its name in an error message.
_SUCCESS_KEYS = [
    (key, f"info[{key!r}], which is read unless you pass success=")
    for key in ("success", "is_success")
]


def _convert_to_scalar(value: Any) -> Any:
    """Unwraps an array or a tensor that has one element. Returns any other value unchanged."""
    try:
        return value.item() if hasattr(value, "item") else value
    except (ValueError, RuntimeError):
        return value


def _parse_success(value: Any, name: str) -> bool:
    """Returns whether `value` is true or at least 1, so that partial progress is not a success.

    Raises InvalidInput, with `name` in its message, unless it is a number or None.
    """
    if value is None or type(value) is bool:
        return value is True
    scalar = _convert_to_scalar(value)
    if not isinstance(scalar, Real):
        raise InvalidInput(f"{name}: expected a bool or one number, got {value!r:.60}")
    return float(scalar) >= 1


def read_task(info: Mapping[str, Any]) -> str:
    """Returns `info["task"]` if it is a name or an index, or else the empty string."""
    task = _convert_to_scalar(info.get("task"))
    if isinstance(task, bytes):
        return task.decode(errors="replace")
    return str(task) if isinstance(task, str | Integral) else ""


@dataclass
class OutcomeReader:
    """The arguments `failed` and `success` of a rollout. Without them, it reads `info`."""

    is_failure: StepPredicate | None = None
    is_success: StepPredicate | None = None
    has_read_success: bool = False
    """Whether any step has reported success or its absence.

    Some environments report only successes, so from then on every episode has an outcome.
    """

    def __post_init__(self) -> None:
        for name, predicate in ("failed", self.is_failure), ("success", self.is_success):
            if predicate is not None and not callable(predicate):
                raise InvalidInput(
                    f"{name}: expected a function of the five results of env.step, "
                    f"got {predicate!r:.60}"
                )

    def read_failure(self, result: StepResult) -> bool:
        return bool(self.is_failure(*result) if self.is_failure else result[4].get("failed", False))

    def read_success(self, result: StepResult) -> bool:
        if self.is_success:
            self.has_read_success = True
            return _parse_success(self.is_success(*result), "the result of success()")
        info, is_success = result[4], False
        for key, name in _SUCCESS_KEYS:
            if key in info and info[key] is not None:
                is_success |= _parse_success(info[key], name)
                self.has_read_success = True
        return is_success
