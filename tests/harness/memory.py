"""Trains on one dataset twice: with ample memory, and with a budget of a tenth of its size."""

import time
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium.spaces import Box
from numpy.typing import NDArray

import daggerfleet as df
from harness.server import Server

OBSERVATION_WIDTH = 96
ROW_BYTES = 4 * (OBSERVATION_WIDTH + 2)
BLOCK_ROWS = 10_000


def _make_block(index: int) -> tuple[NDArray[Any], NDArray[Any]]:
    """Returns `BLOCK_ROWS` observations and their labels."""
    x = np.random.default_rng(index).standard_normal((BLOCK_ROWS, OBSERVATION_WIDTH), np.float32)
    return x, np.tanh(np.c_[x[:, 0] * x[:, 1], x[:, 2:9].sum(1) / 3])


def _train_with_budget(directory: Path, block_count: int, budget_bytes: int) -> dict[str, Any]:
    """Returns the peaks of the memory metrics, the training time and the held-out RMSE."""
    flags = "--metrics=127.0.0.1:0", f"--memory={budget_bytes}"
    with (
        Server(directory / str(budget_bytes), *flags) as server,
        df.connect(server.address) as client,
    ):
        learner = {"samples_per_label": 1, "final_samples_per_label": 1}
        spaces = Box(-np.inf, np.inf, (OBSERVATION_WIDTH,)), Box(-1, 1, (2,))
        run = client.create_run("large", *spaces, labels=block_count * BLOCK_ROWS, learner=learner)
        run.pause()
        for index in range(block_count):
            run.add(*_make_block(index))
        peaks = dict.fromkeys(("memory_bytes", "label_memory_bytes", "label_spilled_bytes"), 0.0)
        start_time = time.monotonic()
        run.resume()
        while not run.status().ended:
            metrics = server.fetch_metrics()
            peaks = {name: max(peak, metrics[name]) for name, peak in peaks.items()}
            time.sleep(0.05)
        seconds = round(time.monotonic() - start_time, 1)
        observations, labels = _make_block(block_count)
        rmse = float(np.sqrt(np.mean((run.policy().act_batch(observations)[0] - labels) ** 2)))
        return peaks | {"budget": budget_bytes, "seconds": seconds, "rmse": rmse}


def run_memory_trial(directory: Path, block_count: int) -> list[dict[str, Any]]:
    """Returns the measurements with the large budget, then with the small one."""
    dataset_bytes = block_count * BLOCK_ROWS * ROW_BYTES
    budgets = 2 * dataset_bytes, dataset_bytes // 10
    return [_train_with_budget(directory, block_count, budget) for budget in budgets]
