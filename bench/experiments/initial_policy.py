"""The return of a MuJoCo policy before and after training it further on a few new labels.

Evaluation is disabled, and the newest version is scored, so no comparison with the initial policy
protects the result. Returns are fractions of the expert's, on the same seeds.
"""

import argparse
import json
import tempfile
from pathlib import Path

import numpy as np

import daggerfleet as df
from harness.mujoco_tasks import TASKS, Task, load_onnx_policy, require_experts
from harness.server import Server


def train_policy(
    client: df.Client, task: Task, labels: int, seed: int, initial_policy: df.Policy | None = None
) -> df.Policy:
    env = task.make_env()
    spaces = env.observation_space, env.action_space
    run = client.create_run(
        "trial", *spaces, initial_policy=initial_policy, labels=labels, seed=seed, eval_episodes=0
    )
    run.rollout(env, task.load_expert())
    run.wait()
    policy = run.policy("latest")
    run.delete()
    return policy


def measure_task(
    client: df.Client, task: Task, flags: argparse.Namespace
) -> dict[str, list[float]]:
    """Returns the returns of each seed, by the number of new labels."""
    expert_return = task.compute_mean_return(task.load_expert(), episode_count=flags.episodes)
    returns: dict[str, list[float]] = {}
    for seed in range(flags.seeds):
        initial_policy = train_policy(client, task, flags.initial_labels, seed)
        policies = {"initial": initial_policy} | {
            f"+{labels}": train_policy(client, task, labels, flags.seeds + seed, initial_policy)
            for labels in flags.labels
        }
        for name, policy in policies.items():
            act = load_onnx_policy(policy.onnx)
            mean_return = task.compute_mean_return(act, episode_count=flags.episodes)
            returns.setdefault(name, []).append(float(np.round(mean_return / expert_return, 3)))
    return returns


def main() -> None:
    parser = argparse.ArgumentParser("./run long initial_policy", description=__doc__)
    parser.add_argument("tasks", nargs="*", choices=list(TASKS), help="default: all")
    parser.add_argument("--initial-labels", type=int, default=4000)
    parser.add_argument("--labels", type=int, nargs="+", default=[64])
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--episodes", type=int, default=20)
    flags = parser.parse_args()
    require_experts()
    with (
        tempfile.TemporaryDirectory() as directory,
        Server(Path(directory, "data")) as server,
        df.connect(server.address) as client,
    ):
        for name in flags.tasks or TASKS:
            print(json.dumps({name: measure_task(client, TASKS[name], flags)}), flush=True)


if __name__ == "__main__":
    main()
