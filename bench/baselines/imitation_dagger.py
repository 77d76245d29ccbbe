"""The `imitation` library's DAgger, tuned for wall time. Prints the number of expert calls.

Usage: imitation_dagger.py TASK LABELS SEED DELAY OUTPUT_PATH

It requires Python 3.11 and the -v4 tasks, which have the same dynamics as the -v5 tasks.
"""

import math
import sys
import tempfile
from itertools import count
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from imitation.algorithms.bc import BC
from imitation.algorithms.dagger import LinearBetaSchedule, SimpleDAggerTrainer
from imitation.policies.base import NormalizeFeaturesExtractor
from imitation.util.logger import configure
from stable_baselines3.common.policies import ActorCriticPolicy, BasePolicy
from stable_baselines3.common.vec_env import DummyVecEnv

from harness.mujoco_tasks import TASKS

task_name, label_budget, seed, delay, output_path = sys.argv[1:]
task = TASKS[task_name]
width, learning_rate, labels_per_round, updates_per_round = (
    (128, 3e-3, 2000, 1500) if task.is_large else (64, 1e-2, 250, 250)
)
torch.set_num_threads(1)
torch.manual_seed(int(seed))
rng = np.random.default_rng(int(seed))
expert, expert_call_counter = task.load_expert(float(delay)), count()


def make_env() -> Any:
    env: Any = gym.make(f"{task_name}-v4")
    if task.is_large:  # Drop the inputs that are always 0, as -v5 does.
        indices = np.r_[0:45, 55:185, 191:269, 275:292, 298:376]
        env = gym.wrappers.TransformObservation(env, lambda observation: observation[indices])
        env.observation_space = gym.spaces.Box(-np.inf, np.inf, indices.shape, np.float64)
    return env


class ExpertPolicy(BasePolicy):  # type: ignore[misc]
    def predict(self, observation: Any, *_: Any, **__: Any) -> Any:
        next(expert_call_counter)
        return expert(observation), None

    def _predict(self, *_: Any, **__: Any) -> Any:
        raise NotImplementedError


envs = DummyVecEnv([make_env])
envs.seed(int(seed))
spaces = envs.observation_space, envs.action_space
policy = ActorCriticPolicy(
    *spaces,
    lambda _: learning_rate,
    net_arch={"pi": [width, width], "vf": []},
    activation_fn=torch.nn.ReLU,
    features_extractor_class=NormalizeFeaturesExtractor,
    log_std_init=-2,
)
with tempfile.TemporaryDirectory() as scratch_directory:
    null_logger = configure(scratch_directory, [])
    bc_trainer = BC(
        observation_space=spaces[0],
        action_space=spaces[1],
        rng=rng,
        policy=policy,
        batch_size=128 if task.is_large else 64,
        optimizer_kwargs={"lr": learning_rate, "fused": True},
        ent_weight=0,
        custom_logger=null_logger,
    )
    update_counter = count(1)

    def decay_learning_rate() -> None:
        round_progress = next(update_counter) % updates_per_round / updates_per_round
        cosine = math.cos(math.pi * round_progress)
        bc_trainer.optimizer.param_groups[0]["lr"] = learning_rate * (1 + cosine) / 2

    SimpleDAggerTrainer(
        venv=envs,
        scratch_dir=scratch_directory,
        expert_policy=ExpertPolicy(*spaces),
        bc_trainer=bc_trainer,
        rng=rng,
        beta_schedule=LinearBetaSchedule(1),
        custom_logger=null_logger,
    ).train(
        int(label_budget),
        rollout_round_min_episodes=1,
        rollout_round_min_timesteps=labels_per_round,
        bc_train_kwargs={
            "n_batches": updates_per_round,
            "on_batch_end": decay_learning_rate,
            "log_rollouts_venv": None,
            "log_interval": 10**9,
            "progress_bar": False,
        },
    )

normalizer: Any = policy.features_extractor.normalize
dense_layers: Any = [*policy.mlp_extractor.policy_net[::2], policy.action_net]
tensors = [normalizer.running_mean, (normalizer.running_var + normalizer.eps).sqrt()]
tensors += [tensor for layer in dense_layers for tensor in (layer.weight.T, layer.bias)]
np.savez(output_path, *(tensor.detach().numpy() for tensor in tensors))
print(next(expert_call_counter))
