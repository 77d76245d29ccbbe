"""Batch-1 latency of a five-member ensemble in microseconds, against batched PyTorch."""

import statistics
from functools import partial

import torch

from baselines.torch_mlp import MlpEnsemble
from common.programs import run_json_command
from common.reporting import run_benchmark
from common.timing import measure_median_microseconds
from common.workloads import VECTOR_SPACES, make_vector_rows, start_temporary_server
from harness.waiting import wait_until


def measure_latencies(width: int) -> dict[str, float]:
    """Returns medians over interleaved rounds, because the machine's speed drifts."""
    observations, labels = make_vector_rows(100)
    torch.set_num_threads(1)
    baseline, tensor = MlpEnsemble(width).eval(), torch.from_numpy(observations[:1])
    with start_temporary_server() as (server, client), torch.inference_mode():
        run = client.create_run("act", *VECTOR_SPACES, model={"layers": [width, width]})
        run.add(observations, labels)
        wait_until(lambda: run.status().versions)
        run.pause()
        policy, policy_path = run.policy(), server.data_directory.with_name("act.onnx")
        policy.save(policy_path)
        compiled = torch.compile(baseline, options={"freezing": True})
        timers = {
            "cpp": partial(run_json_command, "bench-native", "act", policy_path),
            "python": partial(measure_median_microseconds, partial(policy.act, observations[0])),
            "eager": partial(measure_median_microseconds, partial(baseline.forward, tensor)),
            "compiled": partial(measure_median_microseconds, partial(compiled, tensor)),
        }
        rounds = [{name: timer() for name, timer in timers.items()} for _ in range(9)]
    for latencies in rounds:
        latencies["ratio"] = min(latencies["eager"], latencies["compiled"]) / latencies["cpp"]
    return {name: statistics.median(latencies[name] for latencies in rounds) for name in rounds[0]}


run_benchmark("act", __doc__, lambda: {width: measure_latencies(width) for width in (64, 256)})
