"""The fraction of the expert's return that each of 5 seeds reaches, with default settings."""

import statistics
import sys

import daggerfleet as df
from harness.mujoco_tasks import TARGET_RETURN_FRACTION, TASKS, load_onnx_policy, require_experts

LABEL_BUDGETS = {"Hopper": 3000, "Walker2d": 3000, "HalfCheetah": 3000, "Humanoid": 12_000}

require_experts()
passed = True
for name, budget in LABEL_BUDGETS.items():
    task, fractions = TASKS[name], []
    for seed in range(5):
        result = df.train(
            task.env_id,
            task.load_expert(),
            env_kwargs=task.env_kwargs,
            labels=budget,
            seed=seed,
            progress=False,
        )
        mean_return = task.compute_mean_return(load_onnx_policy(result.policy.onnx))
        fractions.append(mean_return / task.expert_return)
    # The Humanoid expert itself falls in some episodes, so a single seed is too noisy there.
    statistic = statistics.median(fractions) if task.is_large else min(fractions)
    passed &= statistic >= TARGET_RETURN_FRACTION
    print(f"{name:12}{budget:6} labels ", *(f"{value:.3f}" for value in fractions), flush=True)
sys.exit(0 if passed else 1)
