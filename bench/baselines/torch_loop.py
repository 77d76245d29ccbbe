"""A minimal DAgger loop in PyTorch, with one network. Prints the number of expert calls.

Usage: torch_loop.py TASK LABELS SEED DELAY OUTPUT_PATH
"""

import math
import sys
from itertools import pairwise

import numpy as np
import torch

from harness.mujoco_tasks import TASKS, Array

task_name, label_budget, seed, delay, output_path = sys.argv[1:]
task = TASKS[task_name]
# The fastest hyperparameters that tuning found for this baseline.
width, learning_rate, labels_per_round, updates_per_round = (
    (128, 3e-3, 2000, 1500) if task.is_large else (64, 1e-2, 250, 250)
)
torch.set_num_threads(1)  # Two threads are slower at these sizes.
torch.manual_seed(int(seed))
env, expert = task.make_env(), task.load_expert(float(delay))

sizes = [env.observation_space.shape[0], width, width, env.action_space.shape[0]]
layers = [
    [torch.empty(shape).uniform_(-(n**-0.5), n**-0.5).requires_grad_() for shape in ((n, m), (m,))]
    for n, m in pairwise(sizes)
]
# These share memory with the tensors, and are faster for inference on one observation.
numpy_layers = [(weight.detach().numpy(), bias.detach().numpy()) for weight, bias in layers]
parameters = [parameter for layer in layers for parameter in layer]
optimizer = torch.optim.Adam(parameters, betas=(0.9, 0.99), fused=True)
mean, stddev = np.zeros(sizes[0], np.float32), np.ones(sizes[0], np.float32)


def predict_action(observation: Array) -> Array:
    hidden = (observation.astype(np.float32) - mean) / stddev
    for weight, bias in numpy_layers[:-1]:
        hidden = np.maximum(hidden @ weight + bias, 0)
    weight, bias = numpy_layers[-1]
    action: Array = (hidden @ weight + bias).clip(-task.action_bound, task.action_bound)
    return action


def train_round(inputs: torch.Tensor, targets: torch.Tensor) -> None:
    for step, indices in enumerate(torch.randint(len(inputs), (updates_per_round, 128))):
        cosine = math.cos(math.pi * step / updates_per_round)
        optimizer.param_groups[0]["lr"] = learning_rate * (1 + cosine) / 2
        hidden = inputs[indices]
        for weight, bias in layers[:-1]:
            hidden = torch.relu(torch.addmm(bias, hidden, weight))
        weight, bias = layers[-1]
        loss = torch.nn.functional.mse_loss(torch.addmm(bias, hidden, weight), targets[indices])
        optimizer.zero_grad()
        torch.autograd.backward(loss)
        optimizer.step()


observations: list[Array] = []
labels: list[Array] = []
observation, _ = env.reset(seed=int(seed))
while len(labels) < int(label_budget):
    is_first_round = not labels
    for _ in range(min(labels_per_round, int(label_budget) - len(labels))):
        observations.append(observation)
        labels.append(expert(observation))
        action = labels[-1] if is_first_round else predict_action(observation)
        observation, _, terminated, truncated, _ = env.step(action)
        if terminated or truncated:
            observation, _ = env.reset()
    matrix = np.array(observations, np.float32)
    mean, stddev = matrix.mean(0), matrix.std(0) + 1e-3
    train_round(torch.from_numpy((matrix - mean) / stddev), torch.from_numpy(np.array(labels)))

np.savez(output_path, mean, stddev, *(array for layer in numpy_layers for array in layer))
print(len(labels))
