"""Stable-Baselines3 experts, compared with their own vector environments."""

import copy
import pickle

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Dict, Discrete
from gymnasium.vector import SyncVectorEnv
from sb3_contrib import MaskablePPO, RecurrentPPO
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import DummyVecEnv, VecFrameStack, VecNormalize

import daggerfleet as df
from daggerfleet._rollout.env_spec import EnvSpec
from daggerfleet._rollout.environments import Environments
from daggerfleet._rollout.expert_adapters import make_picklable
from daggerfleet._rollout.expert_set import ExpertSet

EPISODE_LENGTH = 5
VECTOR = Box(10, 50, (3,))
IMAGE = Box(0, 255, (5, 7, 3), np.uint8)


class RandomEnv(gym.Env):
    """Its observations depend on the seed, and not on the actions."""

    action_space = Box(-100, 100, (2,))

    def __init__(self, space=VECTOR):
        self.observation_space = copy.deepcopy(space)

    def reset(self, *, seed=None, options=None):
        if seed is not None:
            self.observation_space.seed(seed)
        self.step_count = 0
        return self.observation_space.sample(), {}

    def step(self, action):
        self.step_count += 1
        return self.observation_space.sample(), 0.0, False, self.step_count == EPISODE_LENGTH, {}


class OneValidActionEnv(RandomEnv):
    action_space = Discrete(7)

    def action_masks(self):
        return np.arange(7) == self.step_count


def normalize(env, **options):
    """Returns a VecNormalize with statistics from a few steps."""
    env = VecNormalize(env, clip_obs=1.5, **options)
    env.reset()
    for _ in range(20):
        env.step(np.zeros((1, 2)))
    env.training = False
    return env


def stack(env):
    return VecFrameStack(env, 3)


def create_expert_set(expert, spec):
    environments = Environments(spec)
    return ExpertSet(expert, environments.spaces, environments.pool), environments.pool


CASES = {
    "normalized": (PPO, VECTOR, normalize),
    "stacked": (PPO, VECTOR, stack),
    "stacked, then normalized": (PPO, VECTOR, lambda env: normalize(stack(env))),
    "normalized, then stacked": (PPO, VECTOR, lambda env: stack(normalize(env))),
    "stacked and transposed image": (PPO, IMAGE, stack),
    "dict": (
        PPO,
        Dict({"a": VECTOR, "b": VECTOR}),
        lambda env: stack(normalize(env, norm_obs_keys=["b"])),
    ),
    "recurrent": (RecurrentPPO, VECTOR, normalize),
}


@pytest.mark.parametrize("is_pickled", [False, True])
@pytest.mark.parametrize("case", CASES)
def test_labels_equal_the_actions_in_the_models_own_environment(case, is_pickled):
    algorithm, space, wrap = CASES[case]
    policy_name = "MultiInputPolicy" if isinstance(space, Dict) else "MlpPolicy"
    model = algorithm(
        "MlpLstmPolicy" if algorithm is RecurrentPPO else policy_name,
        wrap(DummyVecEnv([lambda: RandomEnv(space)])),
        n_steps=64,
        seed=0,
        device="cpu",
    )
    expert = model
    if is_pickled:
        expert = pickle.loads(pytest.importorskip("cloudpickle").dumps(make_picklable(model)))
    experts, pool = create_expert_set(expert, EnvSpec(RandomEnv, 2, {"space": space}))

    own_env = model.get_env()
    for seed in range(2):
        own_env.seed(seed)
        own_observation, state = own_env.reset(), None
        observations = [pool.get_env(index).reset(seed=seed + 9 * index)[0] for index in range(2)]
        for index in range(2):
            experts.reset(index)
        for step in range(EPISODE_LENGTH):
            expected, state = model.predict(own_observation, state, deterministic=True)
            is_queried = step != 1
            label, _ = experts.query([0, 1], observations, [is_queried, True], [None, None])
            if is_queried:
                np.testing.assert_allclose(label, expected[0], rtol=1e-4, atol=1e-7)
            own_observation = own_env.step(expected)[0]
            observations = [pool.get_env(index).step(None)[0] for index in range(2)]


def test_frames_are_not_stacked_again_if_the_environment_stacks_them():
    model = PPO("MlpPolicy", stack(DummyVecEnv([RandomEnv])), n_steps=64, device="cpu")
    experts, _ = create_expert_set(model, EnvSpec(RandomEnv(Box(10, 50, (9,)))))
    observation = np.arange(9, dtype=np.float32)
    (label,) = experts.query([0], [observation], [True], [None])
    assert label == pytest.approx(model.predict(observation, deterministic=True)[0])


@pytest.mark.parametrize("is_vector", [False, True])
def test_action_masks_are_read_through_wrappers(is_vector):
    def make_env():
        return gym.Wrapper(OneValidActionEnv())

    spec = EnvSpec(SyncVectorEnv([make_env] * 3)) if is_vector else EnvSpec(make_env, 3)
    model = MaskablePPO("MlpPolicy", OneValidActionEnv(), n_steps=64, device="cpu")
    experts, pool = create_expert_set(model, spec)
    for index in range(3):
        pool.get_env(index).unwrapped.step_count = 2 * index + 1
    labels = experts.query([0, 1, 2], [VECTOR.low] * 3, [True, False, True], [None] * 3)
    assert list(labels) == [1, None, 5]


def test_maskable_model_requires_action_masks():
    model = MaskablePPO("MlpPolicy", OneValidActionEnv(), n_steps=64, device="cpu")
    experts, _ = create_expert_set(model, EnvSpec(RandomEnv))
    with pytest.raises(df.InvalidInput, match=r"env.action_masks\(\) failed"):
        list(experts.query([0], [VECTOR.low], [True], [None]))


@pytest.mark.parametrize("dtype", ["bfloat16", "float8_e4m3fn", "float16", "float32", "float64"])
def test_labels_may_be_tensors_of_any_dtype_with_gradients(dtype):
    field = Environments(EnvSpec(RandomEnv)).spaces.action
    label = torch.tensor([0.5, -2], requires_grad=True).to(getattr(torch, dtype))
    for value in label, list(label):
        assert field.check(value, "label").tolist() == [0.5, -2]
    assert field.check_rows([label] * 3, "label").tolist() == [[0.5, -2]] * 3
