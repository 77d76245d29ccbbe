"""A real-time rollout with an operator at the dashboard.

worker/rollout/teleop_rollout.cc is the C++ equivalent.
"""

import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from itertools import count
from typing import Any

import numpy as np

from daggerfleet._rollout.env_pool import EnvPool, get_render_function
from daggerfleet._rollout.environments import Environments
from daggerfleet._rollout.episode import Episode
from daggerfleet._rollout.options import RolloutOptions
from daggerfleet._rollout.outcome import OutcomeReader
from daggerfleet._transport.batches import ControlMode
from daggerfleet._transport.run_handle import RunHandle
from daggerfleet._transport.view import to_driver
from daggerfleet._transport.worker_stream import WorkerStream
from daggerfleet.errors import InvalidInput, RunFailed
from daggerfleet.recorder import Recorder
from daggerfleet.spaces import Array, Spaces
from daggerfleet.v1 import config_pb2
from daggerfleet.v1.console_pb2 import View
from daggerfleet.v1.service_pb2 import RunStatus

_DEFAULT_RATE_HZ = 10.0


class _TeleopRecorder(Recorder):
    """A recorder that leaves policy swaps, telemetry and the outbox limit to the rollout."""

    @property
    def stream(self) -> WorkerStream:
        return self._stream

    def start_episode(self) -> None:
        self.end_episode()
        self._swap_policy()

    def record_attributes(self, episode: Episode) -> None:
        """Copies a new task or outcome of the rollout's episode to the recorded one."""
        if episode.has_unsent_attributes:
            episode.has_unsent_attributes = False
            self._set_attributes(success=episode.success, task=episode.task or None)

    def _swap_policy_if_allowed(self) -> None:
        """An operator must not get a new policy in mid-episode, not even the first version."""
        if self._state.novice[0] is None:  # The policy was withdrawn.
            self._swap_policy()

    def _check_can_record(self, row_count: int) -> None:
        """An executed label is always recorded. The rollout checks before it executes a step."""

    def _send_telemetry(self, *_: Any) -> None:
        """The rollout sends its own, which includes the rendered frame and the reward."""


class TeleopRollout:
    """Steps one environment at `controls.rate`, controlled by the operator or else the policy.

    It needs no credits, and continues while the server is unreachable. Call `run` once.
    """

    def __init__(
        self, environments: Environments, outcomes: OutcomeReader, stop: threading.Event
    ) -> None:
        self._spaces, self._pool = environments.spaces, environments.pool
        if len(self._pool) > 1:
            raise InvalidInput(f"envs: an Operator controls one environment, got {len(self._pool)}")
        self._outcomes, self._stop = outcomes, stop

    def run(self, handle: RunHandle, options: RolloutOptions) -> None:
        """Returns when collection ends or `stop` is set. The last action is `controls.safe`."""
        config = handle.config
        if config.method != config.HG or config.sync:
            raise InvalidInput("expert: an Operator needs a run with method='hg' and sync=False")
        controls = config.controls
        if self._spaces.action.kind == "BOX" and not (controls.safe or controls.safe_hold):
            raise InvalidInput(
                f"controls.safe: run {handle.name!r} has a Box action and no safe action, and zero "
                "would move a position-controlled robot; create the run with the action that "
                "stops the robot, or with 'hold' to repeat the last action"
            )
        with _TeleopRecorder(
            handle.channel,
            handle.make_hello(self._spaces, follow=options.follow, evaluates=False),
            self._spaces,
            swap="episode",
            outbox=True if options.outbox is None else options.outbox,
            outbox_bytes=options.outbox_bytes,
        ) as recorder:
            state = recorder.stream.state
            loop = _TeleopLoop(
                self._pool, self._spaces, self._outcomes, recorder, controls, self._stop
            )
            try:
                while loop.is_active():
                    loop.run_step()
            except BaseException:
                with suppress(Exception):  # The first error is the one to report.
                    loop.run_final_safe_step()
                raise
            loop.run_final_safe_step()
            if state.phase == RunStatus.FAILED:
                raise RunFailed(f"run {handle.name!r} failed: {state.phase_reason}")


class _TeleopLoop:
    """The control loop's state while the stream is open."""

    def __init__(
        self,
        pool: EnvPool,
        spaces: Spaces,
        outcomes: OutcomeReader,
        recorder: _TeleopRecorder,
        controls: config_pb2.Config.Controls,
        stop: threading.Event,
    ) -> None:
        self._pool, self._spaces, self._outcomes = pool, spaces, outcomes
        self._recorder, self._stream, self._stop = recorder, recorder.stream, stop
        self._client = self._stream.open_teleop_client(accepts_operator=True)
        self._seeds = count(self._stream.state.first_seed)
        self._period, self._next_step_time = 1 / (controls.rate or _DEFAULT_RATE_HZ), 0.0
        self._safe_action: Sequence[float] = controls.safe  # Empty with `controls.safe_hold`.
        if not (controls.safe or controls.safe_hold):
            self._safe_action = spaces.action.make_neutral_value().ravel().tolist()
        self._env_step_raised = False
        self._episode: Episode | None = None  # The latest one, which may have ended.
        # An episode that the run's settings have truncated stays in the pool until the reset.
        self._needs_reset = True
        # The previous step, which is sent with the next observation.
        self._last_mode = ControlMode.STANDBY
        self._last_action: Any = None  # None at the start of an episode.
        self._last_reward, self._last_failed = 0.0, False

    def is_active(self) -> bool:
        state = self._stream.state
        # Closing the recorder raises `state.error`.
        return state.phase == RunStatus.COLLECTING and not (state.error or self._stop.is_set())

    def run_step(self) -> None:
        """A reset may move a robot, so after an episode's end it waits until a stop has ended."""
        if self._needs_reset and not self._is_stopped():
            self._start_episode()
        if self._last_action is None:
            self._recorder.start_episode()
        values = self._copy_observation()
        observation = self._spaces.assemble_observation(values)
        policy = self._recorder.policy
        proposal, doubt = self._recorder.act(observation)
        view = View(driver=to_driver(self._last_mode), failed=self._last_failed)
        if policy and self._episode:
            view.version, view.doubt = policy.version, doubt
        render = get_render_function(self._pool.get_env(0)) if self._episode else None
        self._client.stamp_view(self._next_step_time, view)
        self._client.send_telemetry(view, values, self._last_action, render, self._last_reward)
        self._last_reward = 0.0

        self._wait_for_step(has_policy=proposal is not None)
        if not self.is_active():
            return
        now = time.monotonic()
        self._next_step_time = max(min(self._next_step_time, now) + self._period, now)
        mode, operator_action = self._client.take_command()
        if mode == ControlMode.POLICY and (proposal is None or self._recorder.policy is None):
            mode = ControlMode.STANDBY
        if self._needs_reset:
            safe_action = self._make_action(self._safe_action) if self._pool.episodes else None
            shown_mode = mode if mode == ControlMode.SAFETY_STOP else ControlMode.STANDBY
            self._execute_action(None, safe_action, shown_mode)
            return
        if mode == ControlMode.POLICY:
            action = proposal
        elif mode == ControlMode.EXPERT:
            action = self._make_action(operator_action)
        else:
            action = self._make_action(self._safe_action)
        should_record = mode == ControlMode.EXPERT or not self._stream.is_outbox_full()
        self._execute_action(observation if should_record else None, action, mode)

    def run_final_safe_step(self) -> None:
        """Executes the safe action unless the environment has ended its episode.

        A real robot would otherwise continue with the previous action.
        """
        if not self._pool.episodes:
            return
        observation = None
        # After an exception from the environment, the recorded episode is already truncated.
        if not (self._needs_reset or self._env_step_raised or self._stream.is_outbox_full()):
            with suppress(InvalidInput):
                observation = self._spaces.assemble_observation(self._copy_observation())
        action = self._make_action(self._safe_action)
        self._execute_action(observation, action, ControlMode.SAFETY_STOP)

    def _start_episode(self) -> None:
        self._pool.episodes.clear()
        ((index, seed, observation, task),) = self._pool.start_episodes(self._seeds)
        self._episode = self._pool.episodes[index] = Episode(0, seed, observation, task)
        self._needs_reset, self._last_action = False, None

    def _update_suspension(self) -> None:
        self._client.set_suspended(self._stream.state.paused or self._stream.is_outbox_full())

    def _is_stopped(self) -> bool:
        self._update_suspension()
        return self._client.is_stopped()

    def _wait_for_step(self, *, has_policy: bool) -> None:
        """Returns early if the loop must end, the worker stops, or the policy is withdrawn."""
        is_due = False
        while not is_due and self.is_active():
            is_due = self._client.wait_for_step(self._next_step_time)
            self._update_suspension()
            is_due |= has_policy and self._recorder.policy is None

    def _make_action(self, elements: Sequence[float]) -> Any:
        """Empty `elements` select the episode's last executed action, or None if there is none."""
        if not elements:
            return self._last_action
        return np.array(elements, self._spaces.action.dtype).reshape(self._spaces.action.shape)

    def _copy_observation(self) -> list[Array]:
        """Returns validated copies, since the environment may reuse its buffer."""
        if self._episode is None:
            return [field.make_neutral_value() for field in self._spaces.observation]
        return [value.copy() for value in self._spaces.check(self._episode.observation)]

    def _execute_action(self, observation: Any, action: Any, mode: ControlMode) -> None:
        """Steps the environment unless `action` is None. Records unless `observation` is None."""
        self._last_mode, episode = mode, self._episode
        if action is None or episode is None:
            return
        reward, failed, terminated, truncated = 0.0, False, False, True
        try:
            (result,) = self._pool.step([0], [np.array(action)[()]])
            reward, failed = episode.add_step(result, self._outcomes)
            terminated, truncated = bool(result[2]), bool(result[3])
            truncated |= not terminated and episode.should_truncate(self._stream.state)
            if terminated or truncated:
                episode.finalize_outcome(self._outcomes)
        except BaseException:
            self._env_step_raised = True
            raise
        finally:
            if observation is not None:
                label = action if mode == ControlMode.EXPERT else None
                outcome = reward, failed, terminated, truncated
                self._recorder.step(observation, action, label, *outcome, control_mode=mode)
                self._recorder.record_attributes(episode)
        self._needs_reset |= terminated or truncated
        self._last_action, self._last_reward, self._last_failed = np.array(action), reward, failed
