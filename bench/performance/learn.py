"""Wall time from starting Python to a saved policy, against a PyTorch loop and `imitation`.

Each implementation is timed at the smallest label budget, from a fixed list, at which its median
seed reaches 90% of the expert's return. Scoring is not timed.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import asdict, dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from common.programs import BASELINES_DIRECTORY, prepare_python311
from harness.mujoco_tasks import (
    TARGET_RETURN_FRACTION,
    TASKS,
    Array,
    PolicyFunction,
    Task,
    load_onnx_policy,
    require_experts,
)

SMALL_TASK_BUDGETS = [250, 500, 750, 1000, 1250, 1500, 2000, 2500, 3000, 4000, 5000, 6000, 8000]
LARGE_TASK_BUDGETS = [2000, 4000, 6000, 8000, 10_000, 12_000, 16_000, 20_000, 24_000]
SLOW_EXPERT_WORKER_COUNT = 4
SCRIPTS = {
    "daggerfleet": "daggerfleet_defaults.py",
    "loop": "torch_loop.py",
    "imitation": "imitation_dagger.py",
}


@dataclass(frozen=True)
class Case:
    task_name: str
    initial_budgets: dict[str, int]
    """Where each implementation's search starts. It affects the duration, not the result."""
    expert_delay_seconds: float = 0.0


CASES = {
    "Hopper": Case("Hopper", {"daggerfleet": 1000, "loop": 1250, "imitation": 2000}),
    "Walker2d": Case("Walker2d", {"daggerfleet": 1250, "loop": 2000, "imitation": 3000}),
    "HalfCheetah": Case("HalfCheetah", {"daggerfleet": 500, "loop": 1000, "imitation": 2000}),
    "Humanoid": Case("Humanoid", {"daggerfleet": 6000, "loop": 12_000, "imitation": 16_000}),
    "slow": Case("Walker2d", {"daggerfleet": 1500, "loop": 2000}, expert_delay_seconds=0.005),
}


@dataclass(frozen=True)
class Measurement:
    reached: bool
    """Whether the median seed reached the target return."""
    budget: int
    expert_calls: float
    seconds: float


@cache
def prepare_imitation_python() -> Path:
    """`imitation` requires older versions of Python and Gymnasium than this project uses."""
    return prepare_python311(
        "imitation", "imitation==1.0.1", "gymnasium[mujoco]==0.29.1", "setuptools<80"
    )


def load_baseline_policy(path: Path, task: Task) -> PolicyFunction:
    """The file holds the input mean and standard deviation, then each layer's weights and bias."""
    with np.load(path) as file:
        mean, stddev, w0, b0, w1, b1, w2, b2 = file.values()

    def act(observation: Array) -> Array:
        hidden = np.maximum((observation.astype(np.float32) - mean) / stddev @ w0 + b0, 0)
        action: Array = np.maximum(hidden @ w1 + b1, 0) @ w2 + b2
        return action.clip(-task.action_bound, task.action_bound)

    return act


def time_training(
    implementation: str,
    case: Case,
    budget: int,
    seed: int,
    policy_path: Path,
    *,
    evaluate: bool = False,
) -> tuple[float, int]:
    """Returns the seconds and the expert call count. `evaluate` applies only to daggerfleet."""
    delay = case.expert_delay_seconds
    arguments: list[object] = [case.task_name, budget, seed, delay, policy_path]
    if implementation == "daggerfleet":
        arguments += [SLOW_EXPERT_WORKER_COUNT if delay else 1, "default" if evaluate else 0]
    python = prepare_imitation_python() if implementation == "imitation" else sys.executable
    command = list(map(str, (python, BASELINES_DIRECTORY / SCRIPTS[implementation], *arguments)))
    start_time = time.perf_counter()
    result = subprocess.run(command, capture_output=True, text=True, cwd=policy_path.parent)
    if result.returncode != 0:
        sys.exit(f"{implementation} failed:\n{result.stderr}")
    return time.perf_counter() - start_time, int(result.stdout.split()[-1])


def measure_budget(
    implementation: str, case: Case, budget: int, seed_count: int, directory: Path
) -> Measurement:
    """Runs seeds until a majority passes or fails. A passing budget runs at least three seeds."""
    task, is_onnx = TASKS[case.task_name], implementation == "daggerfleet"
    path = directory / ("policy.onnx" if is_onnx else "policy.npz")
    timings, pass_count = [], 0
    for seed in range(seed_count):
        fail_count = seed - pass_count
        if fail_count > seed_count // 2 or (pass_count > seed_count // 2 and seed >= 3):
            break
        timings.append(time_training(implementation, case, budget, seed, path))
        policy = load_onnx_policy(str(path)) if is_onnx else load_baseline_policy(path, task)
        pass_count += task.reaches_return_fraction(policy, TARGET_RETURN_FRACTION)
    seconds, expert_calls = (statistics.median(column) for column in zip(*timings, strict=True))
    measurement = Measurement(pass_count > seed_count // 2, budget, expert_calls, round(seconds, 3))
    print(f"{case.task_name} {implementation}: {measurement}", file=sys.stderr)
    return measurement


def find_smallest_budget(
    implementation: str, case: Case, seed_count: int, directory: Path
) -> Measurement:
    budgets = LARGE_TASK_BUDGETS if TASKS[case.task_name].is_large else SMALL_TASK_BUDGETS
    index = budgets.index(case.initial_budgets[implementation])
    best = measure_budget(implementation, case, budgets[index], seed_count, directory)
    is_descending = best.reached
    for budget in reversed(budgets[:index]) if is_descending else budgets[index + 1 :]:
        measurement = measure_budget(implementation, case, budget, seed_count, directory)
        if is_descending and not measurement.reached:
            break
        best = measurement
        if not is_descending and measurement.reached:
            break
    return best


def measure_case(case: Case, seed_count: int, directory: Path) -> dict[str, dict[str, Any]]:
    """Returns a row of results for each implementation."""
    for implementation in case.initial_budgets:  # Warm up the file caches.
        time_training(implementation, Case("Hopper", {}), 250, 0, directory / "warmup.npz")
    measurements = {
        implementation: find_smallest_budget(implementation, case, seed_count, directory)
        for implementation in case.initial_budgets
    }
    reference, path = measurements["daggerfleet"], directory / "policy.onnx"
    seconds_with_evaluation = statistics.median(
        time_training("daggerfleet", case, reference.budget, seed, path, evaluate=True)[0]
        for seed in range(3)
    )
    rows = {
        name: asdict(measurement) | {"ratio": round(measurement.seconds / reference.seconds, 2)}
        for name, measurement in measurements.items()
    }
    rows["daggerfleet"]["seconds_with_evaluation"] = round(seconds_with_evaluation, 3)
    return rows


def main() -> None:
    parser = argparse.ArgumentParser("./run bench learn", description=__doc__)
    parser.add_argument("cases", nargs="*", choices=list(CASES), help="default: all")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--json", action="store_true")
    flags = parser.parse_args()
    require_experts()
    # Without cached bytecode, importing torch takes twice as long, which penalizes the baselines.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    report = {}
    with tempfile.TemporaryDirectory() as directory:
        for name in flags.cases or CASES:
            report[name] = measure_case(CASES[name], flags.seeds, Path(directory))
            for implementation, row in report[name].items():
                fields = "  ".join(f"{key} {value}" for key, value in row.items())
                output = sys.stderr if flags.json else sys.stdout
                print(f"{name:12}{implementation:12}{fields}", file=output, flush=True)
    if flags.json:
        print(json.dumps(report))


if __name__ == "__main__":
    main()
