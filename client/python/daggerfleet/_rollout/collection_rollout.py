"""A rollout paced by the server's credits. `RunCollectionRollout` is the C++ equivalent."""

import logging
import threading
import time
from contextlib import closing, suppress

import numpy as np

from daggerfleet._rollout.collector import Collector
from daggerfleet._rollout.env_pool import EnvPool
from daggerfleet._rollout.environments import Environments
from daggerfleet._rollout.episode import Episode
from daggerfleet._rollout.evaluation import run_evaluation_episodes
from daggerfleet._rollout.options import RolloutOptions
from daggerfleet._rollout.outcome import OutcomeReader
from daggerfleet._rollout.task_experts import TaskExperts
from daggerfleet._transport.outbox import Outbox
from daggerfleet._transport.records import SetAssignment
from daggerfleet._transport.run_handle import RunHandle
from daggerfleet._transport.server_state import Connection, GateParameters
from daggerfleet._transport.worker_stream import WorkerStream
from daggerfleet.errors import Error, InvalidInput, RunFailed
from daggerfleet.policy import Policy
from daggerfleet.spaces import Array
from daggerfleet.v1 import config_pb2, data_pb2
from daggerfleet.v1 import service_pb2 as pb

# How long a worker that exits before the run has finished waits for its remaining acks.
_DRAIN_TIMEOUT_SECONDS = 5.0
# With a gate, most steps cost no credit, so credit requests alone would flush too rarely for the
# server to adjust the thresholds.
_GATED_FLUSH_RECORDS = 128

_logger = logging.getLogger("daggerfleet")


class CollectionRollout:
    """Collects steps with a programmatic expert, and runs the server's assignments.

    The constructor sets up the experts and does not connect. Call `run` once. If `expert` is None,
    it only runs evaluation episodes.
    """

    def __init__(
        self,
        environments: Environments,
        expert: object,
        outcomes: OutcomeReader,
        stop: threading.Event,
    ) -> None:
        self.outbox = Outbox(environments.spaces, spends_credits=True)
        self._spaces, self._pool = environments.spaces, environments.pool
        self._experts = None if expert is None else TaskExperts(expert, environments)
        self._outcomes, self._is_stopped = outcomes, stop.is_set
        self._collector: Collector | None = None  # For the steps outside of assignments.
        self._last_connected_time = time.monotonic()

    def run(self, handle: RunHandle, options: RolloutOptions) -> None:
        """Returns when the run ends or `stop` is set. Delivers its steps before it raises."""
        config, location = handle.config, options.outbox
        self._configure_safety(config, options.evaluates)
        if self._experts is None and not self._evaluates:
            raise InvalidInput(
                "expert: a rollout with None only runs evaluation episodes, so it needs "
                "evaluates=True"
            )
        if location is None:
            location = config.method == config.HG or not self._evaluates
        hello = handle.make_hello(self._spaces, follow=options.follow, evaluates=self._evaluates)
        hello.collects_offline = self._collects_while_disconnected
        self.outbox.open(hello, location, options.outbox_bytes)
        self._stream = WorkerStream(handle.channel, hello, self.outbox)
        with closing(self._stream):
            try:
                self._run_loop()
                self._stop_environments()
            except BaseException as error:
                with suppress(Exception):  # The first error is the one to report.
                    self._stop_environments()
                try:
                    self._drain()
                except Error as drain_error:
                    if drain_error is not error:
                        error.add_note(f"Also: {drain_error}")
                raise
            self._drain()
        if self._stream.state.phase == pb.RunStatus.FAILED:
            raise RunFailed(f"run {handle.name!r} failed: {self._stream.state.phase_reason}")

    def _configure_safety(self, config: config_pb2.Config, evaluates: bool | None) -> None:
        """Decides what the environments may do without the expert or the server."""
        is_supervised, field = config.method == config.HG, self._spaces.action
        self._evaluates = not is_supervised if evaluates is None else bool(evaluates)
        is_robot = evaluates is not None and not evaluates
        has_target = config.HasField("target_return") or config.HasField("target_success")
        if evaluates is None and is_supervised and (has_target or config.calibration.episodes):
            _logger.warning(
                "target_success, target_return and calibration need evaluation episodes, which "
                "bypass the supervisor; pass evaluates=True for a simulator"
            )
        # A supervisor on a real robot is probably a person, who should not wait for the server.
        self._collects_while_disconnected = is_supervised and is_robot and not config.sync
        self._safe_action: Array | None = None
        if config.controls.safe:
            self._safe_action = np.array(config.controls.safe, field.dtype).reshape(field.shape)
        self._standby_action, self._holds_last_action = self._safe_action, config.controls.safe_hold
        # Zero would move a position-controlled robot.
        is_neutral_harmless = self._evaluates or (not is_robot and field.kind != "BOX")
        if self._safe_action is None and is_neutral_harmless:
            self._standby_action = field.make_neutral_value()

    def _stop_environments(self) -> None:
        """A real robot would otherwise continue with its previous action, unsupervised."""
        if self._collector and self._safe_action is not None and not self._evaluates:
            self._collector.stop_environments(self._safe_action)

    def _get_step_allowance(self, connection: Connection, env_count: int) -> int:
        """Returns how many environments may step."""
        if self._experts is None:
            return 0
        stream, state = self._stream, self._stream.state
        allowance = stream.get_step_allowance(connection, env_count)
        # A simulator may spend its remaining credits during a pause, but a robot must stop.
        if state.paused and not self._evaluates:
            return 0
        if not self._collects_while_disconnected:
            return allowance
        if not stream.is_disconnected():
            self._last_connected_time = time.monotonic()
            return allowance
        if allowance or (label_limit := state.label_limit) is None:
            return allowance or env_count
        if time.monotonic() - self._last_connected_time >= state.offline_seconds:
            return 0  # The server has released this worker's share of the budget.
        label_count = self._collector.label_count if self._collector else 0
        return min(max(label_limit - label_count, 0), env_count)

    def _drain(self) -> None:
        state = self._stream.state
        self._stream.return_credits(state.connection)
        is_finished = state.phase == pb.RunStatus.FINISHED and not self._is_stopped()
        self._stream.drain(None if is_finished else _DRAIN_TIMEOUT_SECONDS)

    def _run_loop(self) -> None:
        stream, state, outbox, pool = self._stream, self._stream.state, self.outbox, self._pool
        env_count = len(pool)
        while state.error is None and not self._is_stopped():
            revision, phase, connection = state.revision, state.phase, state.connection
            if phase is None:
                stream.wait_for_update(revision)
                continue
            if phase >= pb.RunStatus.FINISHED:
                return
            is_collecting = phase == pb.RunStatus.COLLECTING
            allowance = self._get_step_allowance(connection, env_count) if is_collecting else 0
            if not is_collecting:
                stream.return_credits(connection)
            # During collection, an assignment waits for an episode to end.
            if connection.assignment and (
                reserved := pool.reserve(env_count, interrupt=not is_collecting)
            ):
                self._run_assignment(connection, reserved)
            elif allowance and not stream.is_outbox_full():
                collector = self._collector or self._create_collector(pool, state.first_seed)
                self._collector = collector
                previous_label_count = collector.label_count
                collector.step_environments(allowance, *state.novice)
                if stream.teleop_client and (client := stream.get_telemetry_client()):
                    collector.send_telemetry(client, state.novice[0])
                connection.credits_spent += collector.label_count - previous_label_count
                if len(outbox.records) >= _GATED_FLUSH_RECORDS and state.novice[1].ask_chance < 1:
                    stream.request_flush()
            else:
                self._stop_environments()
                if connection.credits_granted > connection.credits_spent or connection.assignment:
                    stream.send_heartbeat()
                stream.wait_for_update(revision)

    def _create_collector(self, pool: EnvPool, first_seed: int) -> Collector:
        assert self._experts is not None  # Otherwise the server is never asked for training work.
        return Collector(
            pool,
            self._experts,
            first_seed,
            self._outcomes,
            self._stream.state,
            self.outbox,
            self._standby_action,
            holds_last_action=self._holds_last_action,
        )

    def _renew_assignment(self, connection: Connection) -> bool:
        """Sends a heartbeat, and returns whether the assignment should continue."""
        self._stream.send_heartbeat()
        return not (connection.is_closed or self._stream.state.error or self._is_stopped())

    def _run_assignment(self, connection: Connection, pool: EnvPool) -> None:
        match self._stream.take_assignment(connection):
            case assignment, policy if assignment.purpose == data_pb2.Batch.TRAINING:
                self._run_collection_assignment(connection, assignment, policy, pool)
            case assignment, Policy() as policy:
                self._run_evaluation_assignment(connection, assignment, policy, pool)
        self._stream.request_flush()

    def _run_collection_assignment(
        self,
        connection: Connection,
        assignment: pb.Assignment,
        policy: Policy | None,
        pool: EnvPool,
    ) -> None:
        stream, parameters = self._stream, GateParameters(assignment.gate)
        single_env = pool.reserve(1, interrupt=True) or pool
        collector = self._create_collector(single_env, assignment.first_seed)
        self.outbox.records.append(SetAssignment(assignment.id))
        while (
            collector.label_count < assignment.labels
            and collector.step_count < assignment.steps
            and stream.state.phase == pb.RunStatus.COLLECTING
            and self._renew_assignment(connection)
        ):
            if stream.is_outbox_full():
                stream.wait_for_update(stream.state.revision)
                continue
            collector.step_environments(1, policy, parameters)
            if stream.teleop_client and (client := stream.get_telemetry_client()):
                collector.send_telemetry(client, policy)
        self.outbox.records.append(SetAssignment(0))

    def _run_evaluation_assignment(
        self, connection: Connection, assignment: pb.Assignment, policy: Policy, pool: EnvPool
    ) -> None:
        episodes: list[Episode] = []
        max_episode_steps = self._stream.state.max_episode_steps
        # Each group of episodes finishes before the next starts. Otherwise short episodes would be
        # overrepresented, because they end first.
        while remaining_count := assignment.episodes - len(episodes):
            group = pool.reserve(remaining_count, interrupt=True) or pool
            seed = assignment.first_seed + len(episodes)
            for episode in run_evaluation_episodes(
                group, policy, seed, assignment, self._outcomes, max_episode_steps
            ):
                if episode is not None:
                    episodes.append(episode)
                if not self._renew_assignment(connection):
                    return
        batch = data_pb2.Batch(purpose=data_pb2.Batch.EVALUATION, assignment=assignment.id)
        for episode in episodes:
            episode.finalize_outcome(self._outcomes)
            batch.results.append(episode.make_result())
        self.outbox.records.append(batch)
