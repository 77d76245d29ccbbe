"""Cost as a function of the horizon T on the tightrope task, whose slip probability is 0.002."""

import math
import statistics
import tempfile
from typing import Any

from common.examples import run_example
from common.intervals import format_mean

HORIZONS = [10, 20, 40, 80]
SEED_COUNT, EPISODE_COUNT = 5, 5000


def train_and_evaluate(method: str, horizon: int, seed: int) -> Any:
    settings = {"task__horizon": horizon, "method": method, "name": f"t{horizon}"}
    with tempfile.TemporaryDirectory() as directory:
        run = run_example(
            "train", "tightrope", "--data", directory, **settings, seed=seed, sync=True
        )
        flags = "--episodes", EPISODE_COUNT, "--seed", seed * EPISODE_COUNT
        return run_example("eval", "tightrope", "--policy", run["policy"], *flags, **settings)


for method in "bc", "dagger":
    log_costs = []
    for horizon in HORIZONS:
        scores = [train_and_evaluate(method, horizon, seed) for seed in range(SEED_COUNT)]
        costs = [-score["mean_return"] for score in scores]
        failure_count = sum(score["failures"] for score in scores)
        print(
            f"{method:7}T={horizon:<3} cost {format_mean(costs)} ({failure_count} failed episodes)"
        )
        log_costs.append(math.log(statistics.mean(costs)))
    exponent = statistics.linear_regression(list(map(math.log, HORIZONS)), log_costs).slope
    print(f"{method:7}cost grows as T^{exponent:.2f}", flush=True)
