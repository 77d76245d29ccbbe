"""Vector environments, in every autoreset mode."""

from itertools import count

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv

from daggerfleet._rollout.env_spec import EnvSpec
from daggerfleet._rollout.environments import Environments
from daggerfleet._rollout.episode import Episode
from daggerfleet._rollout.outcome import OutcomeReader
from harness.envs import VariableLengthEnv, compute_mean_return


@pytest.mark.parametrize("sync", [False, True])
@pytest.mark.parametrize("vector_type", [SyncVectorEnv, AsyncVectorEnv])
@pytest.mark.parametrize("mode", AutoresetMode)
def test_vector_env_never_mixes_steps_of_two_episodes(client, mode, vector_type, sync):
    options = {"context": "spawn"} if vector_type is AsyncVectorEnv else {}
    run = client.create_run(
        "v",
        VariableLengthEnv.observation_space,
        VariableLengthEnv.action_space,
        labels=1001,
        sync=sync,
    )
    env = vector_type([VariableLengthEnv] * 3, autoreset_mode=mode, **options)
    calls = []

    def expert(observation):
        calls.append(observation)
        return [observation[0] / 16]

    run.rollout(
        env,
        expert,
        failed=lambda observation, *rest: rest[3]["crashed"] and observation[0] == observation[1],
    )
    env.close()
    dataset, score = run.dataset(), run.status().evaluation
    step, length, previous_action = dataset["observation"].T
    assert len(calls) == len(step) == 1001
    assert (dataset["step"] == step).all() and (dataset["label"][:, 0] == step / 16).all()
    assert (dataset["reward"] == 1).all()
    assert (dataset["terminated"] == (step + 1 == length)).all()
    assert (dataset["failed"] == dataset["terminated"]).all()
    order = np.lexsort((step, dataset["episode"]))
    has_previous_step = step[order][1:] > 0
    assert (
        previous_action[order][1:][has_previous_step]
        == dataset["action"][order][:-1, 0][has_previous_step]
    ).all()
    seeds = range(score.first_seed, score.first_seed + score.episodes)
    assert score.mean_return == pytest.approx(
        compute_mean_return(VariableLengthEnv(), lambda _: [0], seeds)
    )


class FailsOnLastStep(gym.Wrapper):
    def step(self, action):
        *result, info = self.env.step(action)
        return *result, {"failed": info["crashed"]}


class InfoWrapper(gym.vector.VectorWrapper):
    def __init__(self, env, transform):
        super().__init__(env)
        self.transform = transform

    def step(self, actions):
        *result, info = self.env.step(actions)
        return *result, self.transform(info, result[2])


def remove_masks(info):
    return {
        key: remove_masks(value) if isinstance(value, dict) else value
        for key, value in info.items()
        if not key.startswith("_")
    }


INFO_LAYOUTS = {
    "masked": (True, lambda info, terminated: info),
    "unmasked": (True, lambda info, terminated: remove_masks(info)),
    "added by a wrapper": (False, lambda info, terminated: info | {"failed": terminated, "t": 1}),
    "list of dicts": (False, lambda info, terminated: [{"failed": flag} for flag in terminated]),
    "final_info as objects": (
        False,
        lambda info, terminated: {
            "final_info": np.array([{"failed": True} if flag else None for flag in terminated])
        },
    ),
}


@pytest.mark.parametrize("layout", INFO_LAYOUTS)
@pytest.mark.parametrize("mode", AutoresetMode)
def test_failed_is_read_from_every_info_layout(mode, layout):
    is_reported_by_sub_envs, transform = INFO_LAYOUTS[layout]
    wrap = FailsOnLastStep if is_reported_by_sub_envs else gym.Wrapper
    env = SyncVectorEnv([lambda: wrap(VariableLengthEnv())] * 3, autoreset_mode=mode)
    pool, seeds, failure_count = Environments(EnvSpec(InfoWrapper(env, transform))).pool, count(), 0
    for _ in range(40):
        for index, seed, observation, _ in pool.start_episodes(seeds):
            pool.episodes[index] = Episode(0, seed, observation)
        indices, episodes = list(pool.episodes), list(pool.episodes.values())
        results = pool.step(indices, [[0]] * len(indices))
        for episode, result in zip(episodes, results, strict=True):
            _, failed = episode.add_step(result, OutcomeReader())
            assert failed == result[2]
            failure_count += failed
    assert failure_count > 5
