"""The expert calls that each query strategy needs to reach 90% of the expert's return.

For each seed, the result is the smallest budget, among budgets a factor of sqrt(2) apart, at which
a run with default settings reaches that return on held-out episodes. Each seed's search starts at
the previous seed's result.
"""

import argparse
import statistics
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from typing import Any, NamedTuple

import daggerfleet as df
from common.examples import run_example
from harness.mujoco_tasks import TARGET_RETURN_FRACTION, TASKS, load_onnx_policy, require_experts

STRATEGIES: dict[str, dict[str, Any]] = {
    "dagger": {"method": "dagger"},
    "ensemble": {"method": "ensemble"},
    "random": {"method": "ensemble", "gate": {"rule": "random"}},
}
INITIAL_BUDGET_INDICES = {"Hopper": 6, "Walker2d": 7, "HalfCheetah": 3, "Humanoid": 11, "road": 6}
MAX_BUDGET_INDEX = 15


class TrialResult(NamedTuple):
    reached_target: bool
    query_rate: float  # The fraction of steps on which the expert was queried.


def compute_budget(index: int) -> int:
    return round(62.5 * 2 ** (index / 2))


def evaluate_on_road(policy: str) -> float:
    return float(run_example("eval", "road", "--policy", policy, "--episodes=50")["mean_return"])


@cache
def compute_road_target_return() -> float:
    return TARGET_RETURN_FRACTION * evaluate_on_road("expert")


def run_trial(task_name: str, strategy: str, seed: int, budget_index: int) -> TrialResult:
    budget = compute_budget(budget_index)
    settings: dict[str, Any] = {"labels": budget, "seed": seed, "evaluation": {"episodes": 0}}
    settings = STRATEGIES[strategy] | settings
    if task_name == "road":
        with tempfile.TemporaryDirectory() as data_directory:
            run = run_example("train", "road", "--data", data_directory, **settings)
            mean_return = evaluate_on_road(run["policy"])
        return TrialResult(mean_return >= compute_road_target_return(), budget / run["steps"])
    task = TASKS[task_name]
    result = df.train(task.make_env, task.load_expert(), progress=False, **settings)
    policy = load_onnx_policy(result.policy.onnx)
    reached_target = task.reaches_return_fraction(policy, TARGET_RETURN_FRACTION)
    return TrialResult(reached_target, budget / result.steps)


def find_smallest_budgets(
    seed_count: int, task_name: str, strategy: str
) -> tuple[list[int], list[float]]:
    """Returns each seed's smallest sufficient budget, and its query rate at that budget."""
    budgets, query_rates = [], []
    index = INITIAL_BUDGET_INDICES[task_name] + (strategy == "dagger")
    for seed in range(seed_count):
        get_result = cache(partial(run_trial, task_name, strategy, seed))
        if get_result(index).reached_target:
            while index > 0 and get_result(index - 1).reached_target:
                index -= 1
        else:
            while index < MAX_BUDGET_INDEX and not get_result(index).reached_target:
                index += 1
        budgets.append(compute_budget(index))
        query_rates.append(get_result(index).query_rate)
    return budgets, query_rates


def main() -> None:
    task_names = list(INITIAL_BUDGET_INDICES)
    parser = argparse.ArgumentParser("./run long gates", description=__doc__)
    parser.add_argument("tasks", nargs="*", choices=task_names, help="default: all")
    parser.add_argument("--seeds", type=int, default=10)
    flags = parser.parse_args()
    require_experts()
    jobs = [(name, strategy) for name in flags.tasks or task_names for strategy in STRATEGIES]
    expert_calls: dict[str, list[float]] = {strategy: [] for strategy in STRATEGIES}
    with ProcessPoolExecutor(2) as pool:
        results = pool.map(partial(find_smallest_budgets, flags.seeds), *zip(*jobs, strict=True))
        for (name, strategy), (budgets, query_rates) in zip(jobs, results, strict=True):
            mean_calls = statistics.geometric_mean(budgets)
            expert_calls[strategy].append(mean_calls)
            rates = f"query rate {min(query_rates):.3f} to {max(query_rates):.3f}"
            summary = f"{mean_calls:6.0f} calls  {rates}  by seed {budgets}"
            print(f"{name:12}{strategy:9}{summary}", flush=True)
    ensemble_calls = statistics.geometric_mean(expert_calls["ensemble"])
    for strategy in "dagger", "random":
        ratio = ensemble_calls / statistics.geometric_mean(expert_calls[strategy])
        print(f"expert calls, ensemble / {strategy}: {ratio:.2f}")


if __name__ == "__main__":
    main()
