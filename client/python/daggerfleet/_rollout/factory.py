"""Selects the kind of rollout for an expert."""

import threading

from daggerfleet._rollout.collection_rollout import CollectionRollout
from daggerfleet._rollout.environments import Environments
from daggerfleet._rollout.outcome import OutcomeReader
from daggerfleet._rollout.teleop_rollout import TeleopRollout
from daggerfleet.experts import Operator


def create_rollout(
    environments: Environments,
    expert: object,
    outcomes: OutcomeReader,
    stop: threading.Event,
) -> CollectionRollout | TeleopRollout:
    """Validates the expert without connecting. The caller keeps ownership of `environments`."""
    if isinstance(expert, Operator):
        return TeleopRollout(environments, outcomes, stop)
    return CollectionRollout(environments, expert, outcomes, stop)
