"""What a worker knows from the server's messages."""

from dataclasses import dataclass, field

import numpy as np

from daggerfleet.policy import Policy
from daggerfleet.v1 import service_pb2 as pb

FLUSH_INTERVAL_SECONDS = 0.25
"""The longest that a row waits to be sent, and that a busy worker goes without a message."""


class GateParameters:
    """`daggerfleet.v1.Gate` as plain attributes, which are faster to read than a message's."""

    def __init__(self, gate: pb.Gate) -> None:
        self.beta, self.ask_chance, self.supervised = gate.beta, gate.ask_chance, gate.supervised
        self.spacing, self.release = gate.spacing, gate.release
        self.ask_doubt = gate.ask_doubt if gate.HasField("ask_doubt") else None
        self.take_doubt = gate.take_doubt if gate.HasField("take_doubt") else None
        self.take_discrepancy = gate.take_discrepancy if gate.HasField("take_discrepancy") else None
        self.action_scale = np.array(gate.action_scale)


@dataclass
class Connection:
    """The state of one gRPC call. A reconnection discards its credits and its assignment."""

    last_sent: int
    """The number of the last batch sent."""
    hello_time: float = 0.0
    """When the first message was created, on the steady clock."""
    is_established: bool = False
    """Whether the server's welcome has arrived."""
    is_closed: bool = False
    # The balance is two counters with one writer each, so that spending needs no lock.
    credits_granted: int = 0
    """Written by the thread that receives messages."""
    credits_spent: int = 0
    """Written by the worker's thread."""
    refill_threshold: int = 0
    is_request_pending: bool = False
    is_final_grant: bool = False
    """Whether the last grant exhausted the run's label budget."""
    unsent_request: pb.WorkerMessage | None = None
    assignment: tuple[pb.Assignment, Policy | None] | None = None
    assigned_policy: Policy | None = None
    policy_chunks: list[bytes] = field(default_factory=list)
    unloadable_version: int = 0
    """Of the reported PolicyLoadError, or 0."""
    unsent_load_error: pb.WorkerMessage | None = None


@dataclass
class ServerState:
    """Written by a WorkerStream. Any thread may read each attribute without a lock."""

    connection: Connection
    revision: int = 0
    """Incremented after each message from the server and each disconnection."""
    first_seed: int = 0
    phase: int | None = None
    """None until the welcome and the current policy version, if any, have arrived."""
    phase_reason: str = ""
    paused: bool = False
    max_episode_steps: int = 0
    """The run's current setting, or 0 if it is unset."""
    stop_on_success: bool = False
    offline_seconds: float = 0.0
    """With a `label_limit`: how long the worker may collect while it is disconnected."""
    label_limit: int | None = None
    """The total expert calls at which this worker exhausts its share of the label budget."""
    novice: tuple[Policy | None, GateParameters] = (None, GateParameters(pb.Gate(beta=1)))
    """One tuple, so that a policy is never read with another version's thresholds.

    The policy is the last version that could be loaded, or None once the server withdraws it.
    """
    withdrawal_count: int = 0
    """Incremented when the policy is withdrawn, which the next version may quickly follow."""
    error: BaseException | None = None
    """The first error that reconnecting cannot fix."""

    def record_error(self, error: BaseException) -> None:
        self.error = self.error or error
