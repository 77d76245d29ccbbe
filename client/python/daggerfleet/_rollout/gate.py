"""Decides when the expert is queried and who controls each step. The server sets the parameters.

core/policy/gate.cc is the C++ equivalent.
"""

import math
from typing import Any

import numpy as np

from daggerfleet._rollout.random import Random
from daggerfleet._transport.server_state import GateParameters
from daggerfleet.spaces import Array, Field

# Separates the gate's draws from those of an environment that uses the same generator and seed.
_GATE_STREAM = 77


def compute_discrepancy(field: Field, label: Array, proposal: Any, scale: Array) -> float:
    """Returns the root mean square of the elements' differences, divided by `scale` if it is given.

    Two classes differ by 1 or 0. `label` is clipped to the field's bounds, as a policy's action is.
    """
    errors = (label.astype(float).clip(field.low, field.high) - proposal).ravel()
    if field.kind != "BOX":
        return math.sqrt(np.mean(errors != 0))
    return math.sqrt(np.mean((errors / scale if scale.size == errors.size else errors) ** 2))


class ExpertGate:
    """The gate's state for one episode."""

    def __init__(self, seed: int) -> None:
        self.expert_in_control = False
        self._draws = Random(seed, _GATE_STREAM).generate_uniform()
        self._threshold_scale = 1.0  # Hysteresis: `release` while the expert is in control.
        self._steps_since_query = math.inf

    def should_query_expert(self, gate: GateParameters, doubt: float | None) -> bool:
        """Starts a step. `doubt` is None if there is no version. A supervisor is always queried."""
        draw = next(self._draws)
        self._threshold_scale = gate.release if self.expert_in_control else 1.0
        self._steps_since_query += 1
        if doubt is None or draw < gate.beta:
            self.expert_in_control = should_query = True
        else:
            take_doubt, ask_doubt = gate.take_doubt, gate.ask_doubt
            self.expert_in_control = (
                take_doubt is not None and doubt >= self._threshold_scale * take_doubt
            )
            is_uncertain = ask_doubt is not None and doubt >= ask_doubt
            should_query = (
                self.expert_in_control
                or (is_uncertain and self._steps_since_query >= gate.spacing)
                or draw < gate.ask_chance
                or gate.supervised
            )
        if should_query:
            self._steps_since_query = 0
        return should_query

    def update_control(
        self, gate: GateParameters, field: Field, label: Array, proposal: Any
    ) -> bool:
        """Takes the expert's label for this step, and returns whether the expert is in control."""
        if gate.supervised:
            self.expert_in_control = True
        elif gate.take_discrepancy is not None and not self.expert_in_control:
            discrepancy = compute_discrepancy(field, label, proposal, gate.action_scale)
            self.expert_in_control = discrepancy >= self._threshold_scale * gate.take_discrepancy
        return self.expert_in_control
