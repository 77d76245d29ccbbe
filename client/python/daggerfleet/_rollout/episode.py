"""The state of one episode. worker/rollout/episode.cc is the C++ equivalent."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from daggerfleet._rollout.outcome import OutcomeReader, StepResult, read_task
from daggerfleet._transport.episode_attributes import check_task, make_episode_attributes
from daggerfleet._transport.server_state import ServerState
from daggerfleet.policy import Policy
from daggerfleet.spaces import Array, Field, check_reward
from daggerfleet.v1 import data_pb2


class Episode:
    """An episode's latest observation and action, and its running totals."""

    def __init__(self, number: int, seed: int, observation: Any = None, task: str = "") -> None:
        self.number, self.seed, self.observation = number, seed, observation
        self.previous_action: bytes | None = None
        self.step_count, self.total_reward = 0, 0.0
        self.failed, self.first_failure_step = False, 0
        self.doubts: list[float] = []
        self.task = task and check_task(task)
        self.success: bool | None = None
        """True from the first step that succeeds. It becomes False only when the episode ends."""
        self.has_unsent_attributes = bool(task)

    def add_step(self, result: StepResult, outcomes: OutcomeReader) -> tuple[float, bool]:
        """Returns the step's validated reward, and whether the step failed."""
        reward, failed = check_reward(result[1]), outcomes.read_failure(result)
        if outcomes.read_success(result) and not self.success:
            self.success = self.has_unsent_attributes = True
        if not self.task and "task" in result[4] and (task := read_task(result[4])):
            self.task, self.has_unsent_attributes = check_task(task), True
        self.observation = result[0]
        if failed and not self.failed:
            self.first_failure_step = self.step_count
        self.step_count += 1
        self.total_reward += reward
        self.failed |= failed
        return reward, failed

    def should_truncate(self, settings: ServerState) -> bool:
        """Returns whether `max_episode_steps` or `stop_on_success` ends this training episode."""
        return 0 < settings.max_episode_steps <= self.step_count or bool(
            self.success and settings.stop_on_success
        )

    def finalize_outcome(self, outcomes: OutcomeReader) -> None:
        """Marks an ended episode as unsuccessful, if it could have reported a success."""
        if self.success is None and outcomes.has_read_success:
            self.success, self.has_unsent_attributes = False, True

    def take_attributes(self) -> data_pb2.EpisodeAttributes:
        self.has_unsent_attributes = False
        return make_episode_attributes(self.number, success=self.success, task=self.task or None)

    def get_previous_action(self, field: Field) -> Array | None:
        """Returns the last executed action, or None before the first step."""
        if self.previous_action is None:
            return None
        return np.frombuffer(self.previous_action, field.dtype).reshape(field.shape)

    def make_result(self) -> data_pb2.EpisodeResult:
        result = data_pb2.EpisodeResult(
            seed=self.seed,
            total_reward=self.total_reward,
            steps=self.step_count,
            failed=self.failed,
            first_failure=self.first_failure_step,
            doubts=self.doubts,
            task=self.task,
        )
        if self.success is not None:
            result.success = self.success
        return result


def run_policy(
    policy: Policy, observations: Sequence[list[Array]], episodes: Iterable[Episode]
) -> Sequence[tuple[Any, float]]:
    """Returns an action and a doubt for each episode's validated observation, in one inference."""
    if len(observations) == 1 and not policy.has_filter:
        return [policy.decide(observations[0])]
    columns = [np.array(values) for values in zip(*observations, strict=True)]
    previous_actions = []
    if policy.has_filter:
        field = policy.spaces.action
        previous_actions = [episode.get_previous_action(field) for episode in episodes]
    actions, doubts = policy.decide_rows(columns, previous_actions)
    return list(zip(actions, doubts.tolist(), strict=True))
