"""Records steps from the user's own control loop, for example on a robot."""

import math
import time
from collections.abc import Iterable
from typing import Any, Self

from daggerfleet._rollout.episode import Episode
from daggerfleet._transport.batches import ControlMode, DemonstrationBlock, get_rows_per_chunk
from daggerfleet._transport.channel import Channel
from daggerfleet._transport.episode_attributes import make_episode_attributes
from daggerfleet._transport.outbox import Outbox, OutboxLocation
from daggerfleet._transport.records import DiscardEpisode, SetPolicy
from daggerfleet._transport.view import to_driver
from daggerfleet._transport.worker_stream import WorkerStream
from daggerfleet.errors import DataLoss, Error, InvalidInput
from daggerfleet.policy import Policy
from daggerfleet.spaces import Spaces, check_reward, check_row_count
from daggerfleet.v1 import service_pb2 as pb
from daggerfleet.v1.console_pb2 import View

# Bound once, to save attribute lookups on every step.
_get_time = time.time
_POLICY, _EXPERT, _STANDBY = ControlMode.POLICY, ControlMode.EXPERT, ControlMode.STANDBY
# `add` blocks while this many batches' worth of rows wait to be sent.
_MAX_QUEUED_BATCHES = 8


def _check_control_mode(control_mode: Any, expert_in_control: bool | None) -> ControlMode:
    try:
        mode = ControlMode(control_mode)
    except ValueError:
        raise InvalidInput(f"control_mode: expected a ControlMode, got {control_mode!r}") from None
    if expert_in_control is not None and bool(expert_in_control) != (mode == _EXPERT):
        raise InvalidInput(
            f"expert_in_control: expected {mode == _EXPERT} with control_mode={mode.name}, "
            f"got {expert_in_control!r}"
        )
    return mode


class Recorder:
    """Records one episode at a time. Created by `Run.recorder`. Not thread-safe.

    `act`, `step` and `end_episode` never block on the network. Steps are sent four times a second,
    and stay in the outbox until the server has made them durable.
    """

    def __init__(
        self,
        channel: Channel,
        hello: pb.Hello,
        spaces: Spaces,
        *,
        swap: str,
        outbox: OutboxLocation,
        outbox_bytes: int,
    ) -> None:
        if swap not in ("episode", "step"):
            raise InvalidInput(f"swap: expected 'episode' or 'step', got {swap!r}")
        self._spaces, self._swaps_mid_episode = spaces, swap == "step"
        self._outbox = Outbox(spaces, spends_credits=False)
        self._records, self._pack_row = self._outbox.records, self._outbox.batch_builder.pack_row
        self._rows_per_block = get_rows_per_chunk(spaces)
        self._episode = Episode(0, 0)
        self._episode_ended = False  # Its last step is recorded, but it can still be discarded.
        self._policy: Policy | None = None
        self._version = self._withdrawal_count = 0
        # From the last call to `act`: the observation's bytes, the action's bytes and the doubt,
        self._decision: tuple[bytes, bytes, float] | None = None
        # and the array objects, which `step` recognizes by identity.
        self._decision_observation: Any = None
        self._decision_action: Any = None
        self._is_closed = False
        self._outbox.open(hello, outbox, outbox_bytes)
        self._stream = WorkerStream(channel, hello, self._outbox)
        self._state = self._stream.state
        try:
            self._stream.wait_until_ready()
        except BaseException:
            self._stream.close()
            raise

    @property
    def policy(self) -> Policy | None:
        """The version that `act` uses, or None while there is none."""
        if self._policy is not self._state.novice[0]:
            self._swap_policy_if_allowed()
        return self._policy

    def act(self, observation: Any) -> tuple[Any, float]:
        """Returns the novice's action and doubt, or `(None, inf)` while there is no version."""
        values, policy = self._spaces.check(observation), self.policy
        if policy is None:
            return None, math.inf
        previous = None
        if policy.has_filter and not self._episode_ended:
            previous = self._episode.get_previous_action(self._spaces.action)
        action, doubt = policy.decide(values, previous)
        self._decision = self._spaces.join_values(values), action.tobytes(), doubt
        self._decision_observation, self._decision_action = values[0], action
        return action, doubt

    def step(
        self,
        observation: Any,
        action: Any = None,
        label: Any = None,
        reward: float = 0.0,
        failed: bool = False,
        terminated: bool = False,
        truncated: bool = False,
        expert_in_control: bool | None = None,
        control_mode: ControlMode | None = None,
    ) -> None:
        """Records a copy of one step.

        `observation` is the state before the action. `action` is what was executed: by default the
        label, or else the result of `act`. `label` is the expert's action, if there is one.
        After `terminated` or `truncated`, the next step starts a new episode.

        `expert_in_control` says whether the expert chose `action`, which is then also the default
        label. By default the expert is in control if its label was executed, unless the action is
        the policy's own result of `act`. Any other step is the policy's, or standby while there is
        no version. `control_mode` overrides this, for example with `ControlMode.SAFETY_STOP`.

        Raises InvalidInput for an invalid value, and DataLoss if the outbox is full. The step is
        then not recorded, and the recorder remains usable.
        """
        state, spaces = self._state, self._spaces
        if self._is_closed or state.error or len(self._records) >= self._outbox.record_capacity:
            self._check_can_record(1)
        if self._episode_ended:
            self.end_episode()
        # An array that `act` validated or returned needs no second check if its bytes are the same.
        decision = self._decision
        if (
            decision
            and observation is self._decision_observation
            and decision[0] == observation.tobytes()
        ):
            observation_data = decision[0]
        elif spaces.single_field:
            observation_data = spaces.single_field.encode(observation, "observation")
        else:
            observation_data = spaces.encode(observation)
        field = spaces.action
        label_data = b"" if label is None else field.encode(label, "label")
        if decision and decision[0] == observation_data:
            _, proposal_data, doubt = decision
        else:
            proposal_data, doubt = b"", 0.0
            if self._policy is not state.novice[0]:
                self._swap_policy_if_allowed()
        mode = _POLICY if self._version else _STANDBY
        if control_mode is not None or expert_in_control is not None:
            if control_mode is not None:
                mode = _check_control_mode(control_mode, expert_in_control)
            elif expert_in_control:
                mode = _EXPERT
            if action is not None:
                action_data = field.encode(action, "action")
            else:
                action_data = {_EXPERT: label_data, _POLICY: proposal_data}.get(mode, b"")
            if mode == _EXPERT and not label_data:
                label_data = action_data
        elif (
            proposal_data and action is self._decision_action and action.tobytes() == proposal_data
        ):
            action_data = proposal_data
        elif action is None or (action is label and not isinstance(label, int)):
            # Equal ints can be one object, so their identity says nothing about who chose them.
            action_data = label_data or proposal_data
            if label_data:
                mode = _EXPERT
        else:
            action_data = field.encode(action, "action")
            if action_data == label_data != proposal_data:
                mode = _EXPERT
        if not action_data:
            raise InvalidInput(
                "action: expected the executed action, got None, with no label and no result of "
                "act() for this observation that could have been executed"
            )
        if type(reward) is not float or reward:
            reward = check_reward(reward)
        episode = self._episode
        self._records.append(self._pack_row(
            observation_data, action_data, label_data, proposal_data,
            label_data, proposal_data,  # Packed as booleans.
            self._version, mode, doubt, episode.number, episode.step_count,
            _get_time(), reward, terminated, truncated, failed,
        ))  # fmt: skip
        episode.previous_action = action_data
        episode.step_count += 1
        episode.total_reward += reward
        if failed or terminated or truncated:
            episode.failed |= bool(failed)
            self._episode_ended = bool(terminated or truncated)
        if self._stream.teleop_client:
            self._send_telemetry(observation, mode, doubt, bool(failed))

    def add(self, observations: Any, labels: Any) -> None:
        """Records a copy of many steps of the current episode, all controlled by the expert.

        Unlike `step`, it blocks while the server is connected but far behind.
        """
        outbox, stream, spaces = self._outbox, self._stream, self._spaces
        columns = [*spaces.check_rows(observations), spaces.action.check_rows(labels, "label")]
        row_count, block_size = len(columns[0]), self._rows_per_block
        check_row_count("label", len(columns[-1]), row_count)
        while True:
            revision = self._state.revision
            queued_rows = outbox.block_rows_added - outbox.block_rows_batched
            self._check_can_record(queued_rows + row_count)
            if queued_rows < _MAX_QUEUED_BATCHES * block_size or stream.is_disconnected():
                break
            stream.wait_for_update(revision)
        if self._episode_ended:
            self.end_episode()
        episode = self._episode
        for start in range(0, row_count, block_size):
            data = [column[start : start + block_size].tobytes() for column in columns]
            size = min(block_size, row_count - start)
            outbox.block_rows_added += size
            self._records.append(
                DemonstrationBlock(size, episode.number, episode.step_count, time.time(), data)
            )
            episode.step_count += size
            episode.previous_action = data[-1][-spaces.action.row_bytes :]
        if queued_rows // block_size != (queued_rows + row_count) // block_size:
            stream.request_flush()

    def end_episode(
        self,
        *,
        success: bool | None = None,
        task: str | None = None,
        tags: Iterable[str] | None = None,
        discard: bool = False,
    ) -> None:
        """Makes the next step start a new episode. It may also follow a terminated step.

        `success`, `task` and `tags` describe the episode, and `Run.update_episode` can change them
        later. `discard` removes the episode from the dataset. Does nothing if it has no steps. If
        an argument is invalid, raises InvalidInput and leaves the episode open.
        """
        if not discard and not (success is None and task is None and tags is None):
            self._set_attributes(success=success, task=task, tags=tags)
        episode, self._episode_ended = self._episode, False
        if episode.step_count > 0:
            record = DiscardEpisode(episode.number) if discard else episode.make_result()
            self._records.append(record)
            self._episode = Episode(episode.number + 1, 0)

    def flush(self, timeout: float | None = None) -> None:
        """Blocks until every step so far is durable. Raises DataLoss after `timeout` seconds."""
        self._stream.drain(timeout)

    def close(self, timeout: float | None = None) -> None:
        """Flushes and disconnects. Idempotent."""
        if self._is_closed:
            return
        self._is_closed = True
        if self._episode_ended:
            self.end_episode()
        try:
            self.flush(timeout)
        finally:
            self._stream.close()

    def _set_attributes(self, **values: Any) -> None:
        """Takes the keyword arguments of `make_episode_attributes`, for the current episode."""
        episode = self._episode
        attributes = make_episode_attributes(episode.number, **values)
        if episode.step_count > 0:
            self._records.append(attributes)
            episode.task = attributes.task or episode.task
            if attributes.HasField("success"):
                episode.success = attributes.success

    def _check_can_record(self, row_count: int) -> None:
        if self._is_closed:
            raise Error("the recorder is closed")
        if self._state.error:
            raise self._state.error
        if len(self._records) + row_count > self._outbox.record_capacity:
            raise DataLoss(f"the outbox is full: {self._stream.describe_backlog()}")

    def _swap_policy_if_allowed(self) -> None:
        is_between_episodes = self._episode.step_count == 0 or self._episode_ended
        is_usable = self._policy and self._withdrawal_count == self._state.withdrawal_count
        if self._swaps_mid_episode or is_between_episodes or not is_usable:
            self._swap_policy()

    def _swap_policy(self) -> None:
        self._withdrawal_count, policy = self._state.withdrawal_count, self._state.novice[0]
        if policy is not self._policy:
            self._records.append(SetPolicy(policy))
        self._policy, self._decision, self._version = policy, None, policy.version if policy else 0

    def _send_telemetry(
        self, observation: Any, mode: ControlMode, doubt: float, failed: bool
    ) -> None:
        if client := self._stream.get_telemetry_client():
            view = View(driver=to_driver(mode), doubt=doubt, failed=failed, version=self._version)
            action = self._episode.get_previous_action(self._spaces.action)
            client.send_telemetry(view, self._spaces.check(observation), action)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
