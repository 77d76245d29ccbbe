"""Runs a deployed policy with a fallback. core/policy/guard.cc is the C++ equivalent."""

import math
import os
from collections.abc import Callable
from typing import Any

from daggerfleet.errors import InvalidElement, InvalidInput
from daggerfleet.policy import Policy
from daggerfleet.thresholds import Thresholds


def select_guard_threshold(thresholds: Thresholds) -> float:
    """Returns the first of `calibration.guard_threshold`, `tau` and `gate` that is set."""
    calibration = thresholds.calibration
    calibrated = calibration.guard_threshold if calibration else None
    for threshold in calibrated, thresholds.tau, thresholds.gate:
        if threshold is not None:
            return threshold
    raise InvalidInput(
        "threshold: the policy file has no guard threshold; pass one, or train with "
        "calibration.episodes" + (f"; {calibration.note}" if calibration else "")
    )


def _make_fallback_function(fallback: Any, policy: Policy) -> Callable[[Any], Any]:
    if callable(fallback):
        return fallback  # type: ignore[no-any-return]
    policies = [fallback] if isinstance(fallback, Policy) else fallback
    if isinstance(policies, list | tuple) and policies and isinstance(policies[0], Policy):
        for index, candidate in enumerate(policies):
            if candidate.spaces.describe() != policy.spaces.describe():
                raise InvalidInput(f"fallback[{index}]: its spaces differ from those of `policy`")

        def act_with_lowest_doubt(observation: Any) -> Any:
            decisions = (candidate.act(observation) for candidate in policies)
            return min(decisions, key=lambda decision: decision[1])[0]

        return act_with_lowest_doubt
    safe_action = policy.spaces.action.check(fallback, "fallback").copy()
    return lambda observation: safe_action.copy()


class Guard:
    """Hands control to a fallback while a policy's doubt is high. Not thread-safe; needs no server.

    Args:
        policy: A policy, or the path of its file.
        fallback: A function of the observation; or a fixed action, such as a safe stop; or a list
            of policies, of which the one with the lowest doubt acts.
        threshold: The doubt at which the fallback takes control. By default it is read from the
            policy file: the calibrated threshold, else HG-DAgger's tau, else the gate's threshold.
        release: The policy regains control only when doubt is below `release * threshold`.
    """

    def __init__(
        self,
        policy: Policy | str | os.PathLike[str],
        fallback: Any,
        *,
        threshold: float | None = None,
        release: float = 0.7,
    ) -> None:
        self.policy = policy if isinstance(policy, Policy) else Policy.load(policy)
        if threshold is None:
            threshold = select_guard_threshold(self.policy.thresholds)
        if not threshold >= 0:
            raise InvalidInput(f"threshold: expected 0 or more, got {threshold}")
        if not 0 <= release <= 1:
            raise InvalidInput(f"release: expected 0 to 1, got {release}")
        self.threshold = threshold
        self.handed_over = False
        """Whether the last action came from the fallback."""
        self._previous_action: Any = None
        self._release = release
        self._fallback = _make_fallback_function(fallback, self.policy)

    def act(self, observation: Any) -> tuple[Any, float]:
        """Returns the action to execute and the policy's doubt.

        The doubt is infinite if the observation has an invalid element, such as NaN.
        """
        try:
            action, doubt = self.policy.act(observation, self._previous_action)
        except InvalidElement:
            action, doubt = None, math.inf
        self.handed_over = not doubt < self.threshold * (self._release if self.handed_over else 1)
        if self.handed_over:
            action = self.policy.spaces.action.check(self._fallback(observation), "fallback")[()]
        if self.policy.has_filter:
            self._previous_action = action.copy()
        return action, doubt

    def reset(self) -> None:
        """Returns control to the policy and clears the previous action. Call between episodes."""
        self.handed_over, self._previous_action = False, None
