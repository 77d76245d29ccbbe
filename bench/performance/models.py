"""Training samples per second and batch-1 latency, against PyTorch or scikit-learn ensembles.

daggerfleet is timed from stored labels to a published version, which includes reading, augmenting,
exporting and validating. A baseline is timed on its training loop alone.
"""

import argparse
import json
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from typing import Any

import numpy as np
import scipy.sparse
import torch
from gymnasium.spaces import Box, MultiBinary
from sklearn.linear_model import Ridge, SGDClassifier

import daggerfleet as df
from baselines.torch_models import ImageEnsemble
from common.timing import measure_median_microseconds
from common.workloads import RANDOM
from daggerfleet._local.server import LocalServer

CORE_COUNT = torch.get_num_threads()
EPOCHS = 8
# The image shape, the member count, and a row count that takes a few seconds to train on.
NETWORKS = {
    "default": ((64, 64, 3), 5, 1024),
    "trail": ((101, 101, 3), 3, 128),
    "dronet": ((200, 200, 1), 3, 128),
}
MODEL_NAMES = [*NETWORKS, "ridge", "svm"]


def measure_daggerfleet(
    client: df.Client, preset: str, spaces: Any, observations: Any, labels: Any
) -> tuple[float, float]:
    """Returns the seconds to train one version, and its latency in microseconds."""
    learner = {"samples_per_label": EPOCHS, "max_samples_per_label": EPOCHS}
    model = {} if preset == "default" else {"preset": preset}
    run = client.create_run(preset, *spaces, model=model, learner=learner)
    run.pause()
    run.add(observations, labels)
    start_time = time.perf_counter()
    run.resume()
    while not run.status().versions:
        time.sleep(0.02)
    seconds = time.perf_counter() - start_time
    policy, observation = run.policy(), observations[0]
    run.delete()
    return seconds, measure_median_microseconds(lambda: policy.act(observation))


def measure_network(client: df.Client, preset: str) -> dict[str, float]:
    shape, member_count, row_count = NETWORKS[preset]
    frames = RANDOM.integers(256, size=(row_count, *shape), dtype=np.uint8)
    labels = RANDOM.uniform(-1, 1, (row_count, 2))
    spaces = Box(0, 255, shape, np.uint8), Box(-1, 1, (2,))
    seconds, latency = measure_daggerfleet(client, preset, spaces, frames, labels)

    baseline = ImageEnsemble(preset, member_count)
    baseline_rate = baseline.measure_samples_per_second(frames, 4)
    eager, compiled = baseline.make_inference_functions(frames[0])
    all_cores_latency = measure_median_microseconds(eager)
    torch.set_num_threads(1)  # daggerfleet's inference uses one thread.
    eager_latency, compiled_latency = map(measure_median_microseconds, (eager, compiled))
    torch.set_num_threads(CORE_COUNT)
    return {
        "samples": row_count * EPOCHS * member_count / seconds,
        "microseconds": latency,
        "baseline_samples": baseline_rate,
        "baseline_microseconds_eager_on_all_cores": all_cores_latency,
        "baseline_microseconds_eager": eager_latency,
        "baseline_microseconds": min(eager_latency, compiled_latency),
    }


def measure_linear_model(client: df.Client, preset: str) -> dict[str, float]:
    row_count, member_count = 20_000, 5
    if preset == "ridge":
        observations = matrix = RANDOM.standard_normal((row_count, 1425), np.float32)
        labels = observations[:, :20].sum(1, keepdims=True)
        spaces: Any = Box(-np.inf, np.inf, (1425,)), Box(-np.inf, np.inf, (1,))
    else:
        offsets = RANDOM.geometric(0.3, (row_count, 500)) % 54
        observations = (np.arange(500) * 54 + offsets).astype(np.int16)
        values, row_starts = np.ones(observations.size, np.float32), np.arange(row_count + 1) * 500
        matrix = scipy.sparse.csr_matrix(
            (values, observations.ravel(), row_starts), (row_count, 27_152)
        )
        scores = matrix @ RANDOM.standard_normal((27_152, 4))
        labels = (scores > np.median(scores, 0)).astype(np.int8)
        spaces = df.SparseBinary(27_152, 500), MultiBinary(4)
    seconds, latency = measure_daggerfleet(client, preset, spaces, observations, labels)

    def fit_estimator(output_index: int) -> Any:
        if preset == "svm":
            return SGDClassifier(max_iter=EPOCHS, tol=None).fit(matrix, labels[:, output_index])
        bootstrap_weights = RANDOM.poisson(size=row_count).astype(np.float32)
        mask = bootstrap_weights > 0
        ridge = Ridge(row_count * 5e-4, solver="cholesky", copy_X=False)
        return ridge.fit(matrix[mask], labels[mask], bootstrap_weights[mask])

    start_time = time.perf_counter()
    # Ridge's matrix products already use every core.
    with ThreadPoolExecutor(CORE_COUNT if preset == "svm" else 1) as pool:
        estimators = list(pool.map(fit_estimator, list(range(labels.shape[1])) * member_count))
    baseline_seconds, first_row = time.perf_counter() - start_time, matrix[:1]
    sample_count = row_count * member_count * (EPOCHS if preset == "svm" else 1)
    return {
        "samples": sample_count / seconds,
        "microseconds": latency,
        "baseline_samples": sample_count / baseline_seconds,
        "baseline_microseconds": measure_median_microseconds(
            lambda: [estimator.predict(first_row) for estimator in estimators]
        ),
    }


def main() -> None:
    parser = argparse.ArgumentParser("./run bench models", description=__doc__)
    parser.add_argument("models", nargs="*", choices=MODEL_NAMES, help="default: all")
    parser.add_argument("--json", action="store_true")
    flags = parser.parse_args()
    warnings.filterwarnings("ignore", module="sklearn")
    report = {}
    with closing(LocalServer(None)) as server, server.connect() as client:
        for name in flags.models or MODEL_NAMES:
            row = (measure_network if name in NETWORKS else measure_linear_model)(client, name)
            row["training_ratio"] = row["samples"] / row["baseline_samples"]
            row["inference_ratio"] = row["baseline_microseconds"] / row["microseconds"]
            report[name] = {key: round(value, 2) for key, value in row.items()}
    print(json.dumps(report, indent=None if flags.json else 2))


if __name__ == "__main__":
    main()
