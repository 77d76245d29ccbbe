"""Runs evaluation episodes, in which the policy acts alone."""

from collections.abc import Iterator
from itertools import count

from daggerfleet._rollout.env_pool import EnvPool
from daggerfleet._rollout.episode import Episode, run_policy
from daggerfleet._rollout.outcome import OutcomeReader
from daggerfleet.policy import Policy
from daggerfleet.v1 import service_pb2


def run_evaluation_episodes(
    pool: EnvPool,
    policy: Policy,
    first_seed: int,
    assignment: service_pb2.Assignment,
    outcomes: OutcomeReader,
    max_episode_steps: int,
) -> Iterator[Episode | None]:
    """Runs one episode in each environment, and yields it. `max_episode_steps` is 0 if unset.

    Also yields None after every step, so that the caller can send a heartbeat or cancel.
    """
    step_limit = min(assignment.steps, max_episode_steps or assignment.steps)
    for index, seed, observation, task in pool.start_episodes(count(first_seed)):
        pool.episodes[index] = Episode(0, seed, observation, task)
    while pool.episodes:
        indices, episodes = list(pool.episodes), list(pool.episodes.values())
        observations = [policy.spaces.check(episode.observation) for episode in episodes]
        actions, doubts = zip(*run_policy(policy, observations, episodes), strict=True)
        if policy.has_filter:
            for episode, action in zip(episodes, actions, strict=True):
                episode.previous_action = action.tobytes()
        results = pool.step(indices, actions)
        for index, episode, doubt, result in zip(indices, episodes, doubts, results, strict=True):
            if assignment.doubts:
                episode.doubts.append(doubt)
            episode.add_step(result, outcomes)
            if index not in pool.episodes or episode.step_count >= step_limit:
                pool.episodes.pop(index, None)
                yield episode
        yield None
