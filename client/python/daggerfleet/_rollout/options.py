"""The options of `Run.rollout` that configure its stream."""

from dataclasses import dataclass

from daggerfleet._transport.outbox import DEFAULT_OUTBOX_BYTES, OutboxLocation


@dataclass(frozen=True)
class RolloutOptions:
    """`Run.rollout` documents each field."""

    follow: str = "latest"
    evaluates: bool | None = True
    """None evaluates unless the method is `hg`. `train` and `compare` use this class's defaults."""
    outbox: OutboxLocation | None = False
    """None selects disk if the labels may be irreplaceable, and memory otherwise."""
    outbox_bytes: int = DEFAULT_OUTBOX_BYTES
