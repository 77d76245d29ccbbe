"""Training steps per second of five members at batch size 256, against PyTorch's fastest setting.

daggerfleet is timed from stored labels to a published version, which includes reading, exporting
and validating. PyTorch is timed on its training loop alone.
"""

import torch

from baselines.torch_mlp import MlpEnsemble
from common.reporting import run_benchmark
from common.timing import measure_seconds
from common.workloads import VECTOR_SPACES, make_vector_rows, start_temporary_server
from harness.waiting import wait_until

BATCH_SIZE, ROW_COUNT, CORE_COUNT = 256, 20_000, torch.get_num_threads()
STEP_COUNT_BY_WIDTH = {64: 10_000, 256: 1500}


def measure_step_rates(width: int) -> dict[str, float]:
    rows = make_vector_rows(ROW_COUNT)
    epochs = STEP_COUNT_BY_WIDTH[width] * BATCH_SIZE / ROW_COUNT
    learner = {
        "batch_size": BATCH_SIZE,
        "samples_per_label": epochs,
        "max_samples_per_label": epochs,
    }
    with start_temporary_server() as (_, client):
        model = {"layers": [width, width]}
        run = client.create_run("train", *VECTOR_SPACES, model=model, learner=learner)
        run.pause()
        run.add(*rows)
        seconds = measure_seconds(run.resume)
        seconds += measure_seconds(lambda: wait_until(lambda: run.status().versions))
        rate = run.versions()[0].updates / seconds
    baselines = {}
    for thread_count in {1, CORE_COUNT}:
        torch.set_num_threads(thread_count)
        for mode in ("eager", "compiled"):
            baselines[f"{mode}_on_{thread_count}"] = MlpEnsemble(width).measure_steps_per_second(
                rows, BATCH_SIZE, compiled=mode == "compiled"
            )
    return {"steps_per_second": rate, **baselines, "ratio": rate / max(baselines.values())}


run_benchmark(
    "train", __doc__, lambda: {width: measure_step_rates(width) for width in STEP_COUNT_BY_WIDTH}
)
