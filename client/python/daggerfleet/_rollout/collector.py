"""The inner loop of collection: policy, gate, expert, environment.

worker/rollout/collector.cc is the C++ equivalent.
"""

import time
from collections.abc import Sequence
from itertools import count, islice
from typing import Any

from daggerfleet._rollout.env_pool import EnvPool, get_render_function
from daggerfleet._rollout.episode import Episode, run_policy
from daggerfleet._rollout.gate import ExpertGate
from daggerfleet._rollout.outcome import OutcomeReader, StepResult
from daggerfleet._rollout.task_experts import TaskExperts
from daggerfleet._transport.batches import ControlMode
from daggerfleet._transport.outbox import Outbox
from daggerfleet._transport.server_state import GateParameters, ServerState
from daggerfleet._transport.teleop_client import TeleopClient
from daggerfleet.errors import InvalidInput
from daggerfleet.policy import Policy
from daggerfleet.spaces import Array
from daggerfleet.v1.console_pb2 import View

# Bound once, to save attribute lookups on every step.
_POLICY, _EXPERT = ControlMode.POLICY, ControlMode.EXPERT


class Collector:
    """Steps a pool of environments and records the steps. Episode k has seed `first_seed + k`."""

    def __init__(
        self,
        pool: EnvPool,
        experts: TaskExperts,
        first_seed: int,
        outcomes: OutcomeReader,
        state: ServerState,
        outbox: Outbox,
        standby_action: Array | None,
        *,
        holds_last_action: bool,
    ) -> None:
        """`standby_action` is executed when there is no version and a supervisor returns None.

        With `holds_last_action`, the episode's last action is. If there is neither, that case
        raises InvalidInput.
        """
        self.step_count = self.label_count = 0
        self._pool, self._env_count, self._experts = pool, len(pool), experts
        self._first_seed, self._seeds = first_seed, count(first_seed)
        self._outcomes, self._state, self._spaces = outcomes, state, outbox.spaces
        self._standby_action, self._holds_last_action = standby_action, holds_last_action
        self._is_stopped = self._has_aborted_step = False
        self._pack_row, self._append_record = outbox.batch_builder.pack_row, outbox.records.append
        self._gates: dict[int, ExpertGate] = {}  # By environment index.
        # The environments whose episodes were truncated here, and which have not stepped since.
        self._truncated_indices: list[int] = []

    def step_environments(
        self, max_count: int, policy: Policy | None, parameters: GateParameters
    ) -> None:
        """Steps up to `max_count` environments once. With no policy, the expert is in control.

        Every valid label that the expert returned is recorded, even if an exception is raised.
        """
        active, gates = self._pool.episodes, self._gates
        self._is_stopped = False
        self._truncated_indices.clear()
        if len(active) < self._env_count:
            self._start_episodes()
        indices = list(active) if max_count >= len(active) else list(islice(active, max_count))
        episodes = [active[index] for index in indices]
        observations = [episode.observation for episode in episodes]
        checked = [self._spaces.check(observation) for observation in observations]
        decisions: Sequence[tuple[Any, float]]
        decisions = (
            run_policy(policy, checked, episodes) if policy else [(None, 0.0)] * len(indices)
        )
        # Copy the observations before the expert or the environment can modify them.
        observation_data = list(map(self._spaces.join_values, checked))

        field, now, version = self._spaces.action, time.time(), policy.version if policy else 0
        should_query = [
            gates[index].should_query_expert(parameters, doubt if policy else None)
            for index, (_, doubt) in zip(indices, decisions)  # noqa: B905
        ]
        # A supervisor is passed the novice's action, or None if it must take control.
        proposals = [
            action if parameters.supervised and not gates[index].expert_in_control else None
            for index, (action, _) in zip(indices, decisions)  # noqa: B905
        ]
        partial_rows: list[Any] = []
        actions = []
        results: Sequence[StepResult] = ()
        try:
            labels = self._experts.query(indices, observations, should_query, proposals)
            for row, label in enumerate(labels):
                episode, gate, (action, doubt) = episodes[row], gates[indices[row]], decisions[row]
                label_data, proposal_data = b"", b"" if action is None else action.tobytes()
                if should_query[row] and not (parameters.supervised and label is None):
                    label = field.check(label, "label")
                    label_data = label.tobytes()
                    if gate.update_control(parameters, field, label, action):
                        action = label.copy()[()]
                else:
                    gate.expert_in_control = False
                mode = _EXPERT if gate.expert_in_control else _POLICY
                if action is None:
                    action, mode = self._get_standby_action(episode), ControlMode.STANDBY
                actions.append(action)
                episode.previous_action = action.tobytes()
                partial_rows.append((
                    observation_data[row], episode.previous_action, label_data, proposal_data,
                    label_data, proposal_data,  # Packed as booleans.
                    version, mode, doubt, episode.number, episode.step_count, now,
                ))  # fmt: skip
                self.label_count += bool(label_data)
            results = self._pool.step(indices, actions)
        finally:
            self._record_steps(partial_rows, indices, episodes, results)

    def stop_environments(self, safe_action: Array) -> None:
        """Executes `safe_action` as a safety stop in each environment that has not ended.

        Does nothing if the previous step was one. An error does not prevent the action.
        """
        if self._is_stopped or not (self._pool.episodes or self._truncated_indices):
            return
        self._is_stopped = True
        indices, episodes = list(self._pool.episodes), list(self._pool.episodes.values())
        partial_rows: list[Any] = []
        results: Sequence[StepResult] = ()
        try:
            if not self._has_aborted_step:  # Otherwise the recorded episode is already truncated.
                partial_rows = [self._start_stop_row(episode, safe_action) for episode in episodes]
                self._experts.observe(indices, [episode.observation for episode in episodes])
        finally:
            try:
                stepped = indices + self._truncated_indices
                results = self._pool.step(stepped, [safe_action.copy()[()] for _ in stepped])
            finally:
                self._record_steps(partial_rows, indices, episodes[: len(partial_rows)], results)

    def send_telemetry(self, client: TeleopClient, policy: Policy | None) -> None:
        """Sends a view of the first environment that has an episode in progress."""
        for index, episode in islice(self._pool.episodes.items(), 1):
            observation = self._spaces.check(episode.observation)
            view = View(driver=View.EXPERT if self._gates[index].expert_in_control else View.NOVICE)
            if policy:
                view.version, view.doubt = policy.version, policy.decide(observation)[1]
            try:
                render = get_render_function(self._pool.get_env(index))
            except InvalidInput:  # The environment is in another process.
                render = None
            action = episode.get_previous_action(self._spaces.action)
            client.send_telemetry(view, observation, action, render)

    def _start_episodes(self) -> None:
        for index, seed, observation, task in self._pool.start_episodes(self._seeds):
            self._pool.episodes[index] = Episode(seed - self._first_seed, seed, observation, task)
            self._gates[index] = ExpertGate(seed)
            self._experts.reset(index, task)

    def _get_standby_action(self, episode: Episode) -> Any:
        action = self._standby_action
        if self._holds_last_action:
            action = episode.get_previous_action(self._spaces.action)
        if action is None:
            raise InvalidInput(
                "label: the expert must drive until there is a version, but it returned None; set "
                "the run's controls.safe to the action to execute instead, or pass evaluates=True "
                "for a simulator"
            )
        return action.copy()[()]

    def _start_stop_row(self, episode: Episode, safe_action: Array) -> tuple[Any, ...]:
        """Returns the partial row of a safety stop, which has no label, proposal or version."""
        episode.previous_action = safe_action.tobytes()
        return (
            self._spaces.encode(episode.observation), episode.previous_action, b"", b"",
            False, False,
            0, ControlMode.SAFETY_STOP, 0.0, episode.number, episode.step_count, time.time(),
        )  # fmt: skip

    def _record_steps(
        self,
        partial_rows: list[Any],
        indices: list[int],
        episodes: list[Episode],
        results: Sequence[StepResult],
    ) -> None:
        """Completes each row with its result. A row with no valid result is marked truncated."""
        self.step_count += len(partial_rows)
        partial_rows.reverse()
        try:
            for index, episode, result in zip(indices, episodes, results):  # noqa: B905
                reward, failed = episode.add_step(result, self._outcomes)
                terminated, truncated = bool(result[2]), bool(result[3])
                if not (terminated or truncated) and episode.should_truncate(self._state):
                    truncated = True
                    self._pool.truncate_episode(index)
                    self._truncated_indices.append(index)
                row = self._pack_row(*partial_rows.pop(), reward, terminated, truncated, failed)
                self._append_record(row)
                if terminated or truncated:
                    episode.finalize_outcome(self._outcomes)
                    self._append_record(episode.make_result())
                if episode.has_unsent_attributes:
                    self._append_record(episode.take_attributes())
        finally:
            for partial_row in reversed(partial_rows):
                self._has_aborted_step = True
                self._append_record(self._pack_row(*partial_row, 0.0, False, True, False))
