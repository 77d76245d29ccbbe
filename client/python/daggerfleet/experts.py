"""Wrappers that tell a rollout how to obtain labels."""

from dataclasses import KW_ONLY, dataclass
from typing import Any


@dataclass(frozen=True)
class Expert:
    """Declares how to call an expert, where that cannot be inferred from its signature."""

    expert: Any
    _: KW_ONLY
    batched: bool = False
    """The expert takes observations with a leading batch axis, and returns one action for each."""
    privileged: bool = False
    """The expert takes the environment as its second argument. Implied if that is named `env`."""


class Operator:
    """A person at the dashboard, as the expert of `Run.rollout` or `train`.

    The rollout then runs at `controls.rate`, and only steps that the person controls are labelled.
    A Box action requires `controls.safe`.
    """

    def __repr__(self) -> str:
        return "Operator()"
