"""daggerfleet with its default settings. Prints the number of expert calls.

Usage: daggerfleet_defaults.py TASK LABELS SEED DELAY OUTPUT_PATH WORKERS EVAL_EPISODES
"""

import sys

import daggerfleet as df
from harness.mujoco_tasks import TASKS

task_name, label_budget, seed, delay, output_path, worker_count, eval_episodes = sys.argv[1:]
task = TASKS[task_name]
result = df.train(
    task.env_id,
    task.load_expert(float(delay)),
    env_kwargs=task.env_kwargs,
    labels=int(label_budget),
    seed=int(seed),
    workers=int(worker_count),
    eval_episodes=None if eval_episodes == "default" else int(eval_episodes),
)
result.policy.save(output_path)
print(result.expert_calls)
