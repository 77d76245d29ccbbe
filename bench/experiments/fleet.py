"""Return on human effort, with 20 simulated robots and 2 simulated supervisors on the road task.

The run starts from 500 cloned labels and keeps learning. A supervisor applies the road expert's
control law through the dashboard's RPCs. When it is offered an urgent robot, it drives for the hold
time, as in Fleet-DAgger (Hoque et al., 2022). With `random`, every offer is urgent. With
`random-idle`, a supervisor accepts offers only while its fraction of busy time is below that of
`doubt` for the same seed.
"""

import argparse
import subprocess
import tempfile
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import numpy as np

import daggerfleet as df
from common.examples import run_example
from common.intervals import format_mean
from common.workloads import start_temporary_server
from harness.cli import run_cli
from harness.teleop import SimulatedOperator
from harness.waiting import wait_until

ROBOT_COUNT, SUPERVISOR_COUNT, CONTROL_RATE, HOLD_STEPS = 20, 2, 40, 20
MAX_STEERING, MAX_SPEED = 0.5, 6
KEY_BINDINGS = [
    {"input": "axis0-", "action": [MAX_STEERING, 0]},
    {"input": "axis0+", "action": [-MAX_STEERING, 0]},
    {"input": "axis1-", "action": [0, MAX_SPEED]},
]


def compute_expert_inputs(observation: Sequence[float]) -> dict[str, float]:
    """Returns the gamepad inputs that produce the road expert's action."""
    offset, heading, *_, left_gap, right_gap = observation
    use_left_lane = right_gap < left_gap if min(left_gap, right_gap) < 20 else offset > 0
    offset_error = (1.5 if use_left_lane else -1.5) - offset
    heading_error = np.clip(0.2 * offset_error, -0.35, 0.35) - heading
    steering_axis = float(np.clip(1.8 * heading_error, -MAX_STEERING, MAX_STEERING)) / MAX_STEERING
    speed_axis = (5 - min(abs(offset_error) / 3, 1)) / MAX_SPEED
    return {"Space": 1, "axis0-": steering_axis, "axis0+": -steering_axis, "axis1-": speed_axis}


def run_supervisor(run: df.Run, deadline: float, max_busy_fraction: float) -> None:
    operator, start_time, busy_seconds = SimulatedOperator(run), time.monotonic(), 0.0
    while (now := time.monotonic()) < deadline:
        reply = operator.send_inputs("", available=True)
        if not reply.urgent or busy_seconds > max_busy_fraction * (now - start_time):
            time.sleep(1 / CONTROL_RATE)
            continue
        view_number = 0
        for _ in range(HOLD_STEPS):
            if (view := operator.watch_worker(reply.offer, view_number, skip_image=True)).number:
                view_number = view.number
                inputs = compute_expert_inputs(view.observation)
                operator.send_inputs(reply.offer, inputs, available=True)
        busy_seconds += time.monotonic() - now


def run_trial(
    seed: int, seconds: float, initial_data: Path, allocation: str, max_busy_fraction: float = 1
) -> dict[str, float]:
    controls = {
        "rate": CONTROL_RATE,
        "hold_seconds": HOLD_STEPS / CONTROL_RATE,
        "keys": KEY_BINDINGS,
        "allocation": allocation,
    }
    with start_temporary_server() as (server, client), ExitStack() as stack:
        server_flag = f"--server={server.address}"
        run_example(
            "runs create",
            "road",
            server_flag,
            seed=seed,
            task__horizon=200,
            rounds__labels=100,
            learner__threads=1,
            method="hg",
            labels=10**6,
            quiet_episodes=10**6,
            controls=controls,
        )
        run = client.run("road")
        client.import_data("road", initial_data)
        wait_until(lambda: run.status().versions)
        command = ["daggerfleet-worker", server_flag, "--run=road", "--operator", "--quiet"]
        command += ["--outbox", ""]
        for _ in range(ROBOT_COUNT):
            stack.callback(stack.enter_context(subprocess.Popen(command)).terminate)
        observer = SimulatedOperator(run)
        observer.wait_for_operable_workers(ROBOT_COUNT)
        deadline, start_time = time.monotonic() + seconds, time.time()
        with ThreadPoolExecutor(SUPERVISOR_COUNT) as pool:
            supervisors = [
                pool.submit(run_supervisor, run, deadline, max_busy_fraction)
                for _ in range(SUPERVISOR_COUNT)
            ]
            for supervisor in supervisors:
                supervisor.result()
        fleet, dataset = observer.get_fleet(), run.dataset()
    failed = dataset["failed"][dataset["time"] > start_time]
    return {
        "return_on_human_effort": fleet.return_on_human_effort,
        "reward": fleet.reward,
        "human_steps": fleet.human_steps,
        "failing_steps_percent": 100 * failed.mean(),
    }


def run_all_allocations(seed: int, seconds: float) -> dict[str, dict[str, float]]:
    with tempfile.TemporaryDirectory() as directory:
        initial_data = Path(directory, "initial.csv")
        run_example("train", "road", "--data", directory, method="bc", labels=500, seed=seed)
        run_cli("data", "export", "road", initial_data, "--data", directory)
        results = {
            allocation: run_trial(seed, seconds, initial_data, allocation)
            for allocation in ("doubt", "random")
        }
        busy_fraction = results["doubt"]["human_steps"] / results["random"]["human_steps"]
        results["random-idle"] = run_trial(seed, seconds, initial_data, "random", busy_fraction)
    return results


def main() -> None:
    parser = argparse.ArgumentParser("./run long fleet", description=__doc__)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument(
        "--seconds", type=float, default=50, help="per trial, at 4x the road task's usual rate"
    )
    flags = parser.parse_args()
    results = [run_all_allocations(seed, flags.seconds) for seed in range(flags.seeds)]
    for allocation, metrics in results[0].items():
        means = {
            name: format_mean([result[allocation][name] for result in results]) for name in metrics
        }
        print(f"{allocation:12}", *(f"{name} {mean};" for name, mean in means.items()))
    metric = "return_on_human_effort"
    for allocation in ("random", "random-idle"):
        ratios = [result["doubt"][metric] / result[allocation][metric] for result in results]
        print(f"{metric}, doubt / {allocation}: {format_mean(ratios)}")


if __name__ == "__main__":
    main()
