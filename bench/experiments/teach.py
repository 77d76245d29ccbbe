"""A simulated operator teaches examples/road-teach.yaml by keyboard, in Chromium and in real time.

The operator reads the observation from the live page five to ten times a second, and its keys
change after a reaction delay. It drives until there is a policy, and then takes control whenever
the car's heading is wrong. The result is the policy's fraction of the road expert's return.
"""

import argparse
import math
import re
import subprocess
import time
from collections import deque
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from typing import Any

import numpy as np

import daggerfleet as df
from common.examples import run_example
from common.intervals import format_mean
from common.workloads import start_temporary_server
from harness.browser import launch_browser
from harness.teleop import SimulatedOperator

REACTION_SECONDS = 0.25
MIN_TAKEOVER_SECONDS = 3.0
# Heading errors in radians: above these, the operator steers, and takes control.
STEERING_THRESHOLD, TAKEOVER_THRESHOLD = 0.05, 0.15
TURN_RATES = {"ArrowLeft": 0.47, "ArrowRight": -0.47}  # Radians per second, at 5 m/s.
TARGET_FRACTION = 0.9


def compute_heading_error(observation: Sequence[float], expected_turn: float) -> float:
    """Returns how far to turn left, anticipating the car's state after the reaction delay."""
    offset, heading, speed, _, _, left_gap, right_gap = observation
    distance = speed * REACTION_SECONDS
    offset += distance * math.sin(heading)
    is_car_near = min(left_gap, right_gap) - distance < 20
    use_left_lane = right_gap < left_gap if is_car_near else offset > 0
    target_heading = np.clip(0.2 * ((1.5 if use_left_lane else -1.5) - offset), -0.35, 0.35)
    return float(target_heading - heading - expected_turn)


class KeyboardOperator:
    """Decides which keys to hold from the text of the live page."""

    def __init__(self, page: Any) -> None:
        self._page = page
        self._held_keys: set[str] = set()
        self._pending_keys: deque[tuple[float, set[str]]] = deque()  # With their press times.
        self._takeover_end_time = 0.0

    def observe_page(self) -> None:
        text, now = self._page.locator(".worker-view").inner_text(), time.monotonic()
        if not (match := re.search(r"Observation (.*)", text)):
            return
        observation = [float(number) for number in match[1].split(",")]
        error = compute_heading_error(observation, self._predict_turn(now))
        needs_operator = "Standing by" in text or "Stopped" in text or "No version" in text
        if needs_operator or abs(error) > TAKEOVER_THRESHOLD:
            self._takeover_end_time = now + MIN_TAKEOVER_SECONDS
        keys = set()
        if now < self._takeover_end_time and "press again" not in text:
            keys.add("Space")
            if abs(error) > STEERING_THRESHOLD:
                keys.add("ArrowLeft" if error > 0 else "ArrowRight")
        self._pending_keys.append((now + REACTION_SECONDS, keys))

    def press_due_keys(self) -> None:
        while self._pending_keys and self._pending_keys[0][0] <= time.monotonic():
            keys = self._pending_keys.popleft()[1]
            for key in sorted(self._held_keys - keys, reverse=True):
                self._page.keyboard.up(key)
            for key in sorted(keys - self._held_keys):
                self._page.keyboard.down(key)
            self._held_keys = keys

    def _predict_turn(self, now: float) -> float:
        """Returns the turn that earlier decisions cause, and that the page does not show yet."""
        turn, start_time, keys = 0.0, now - 0.1, self._held_keys
        for end_time, next_keys in (*self._pending_keys, (now + REACTION_SECONDS, set())):
            turn += (end_time - start_time) * sum(TURN_RATES.get(key, 0) for key in keys)
            start_time, keys = end_time, next_keys
        return turn


def teach_policy(run: df.Run, page: Any, seed: int, max_seconds: float) -> None:
    operator, random = KeyboardOperator(page), np.random.default_rng(seed)
    deadline = time.monotonic() + max_seconds
    while time.monotonic() < deadline and run.status().phase == "collecting":
        operator.observe_page()
        next_observation_time = time.monotonic() + random.uniform(0.1, 0.2)
        while time.monotonic() < next_observation_time:
            operator.press_due_keys()
            time.sleep(0.01)


def run_trial(seed: int, max_seconds: float) -> float:
    """Prints the trial's results, and returns the fraction of the expert's return."""
    with (
        start_temporary_server("--dashboard=127.0.0.1:0") as (server, client),
        launch_browser() as chromium,
    ):
        server_flag = f"--server={server.address}"
        run_example("runs create", "road-teach", server_flag, seed=seed)
        run, page = client.run("road-teach"), chromium.new_page()
        command = ["daggerfleet-worker", server_flag, "--run=road-teach", "--operator", "--quiet"]
        with subprocess.Popen([*command, "--outbox", ""]) as worker:
            try:
                SimulatedOperator(run).wait_for_operable_workers()
                page.goto(server.dashboard_url)
                teach_policy(run, page, seed, max_seconds)
            finally:
                worker.terminate()
        if run.status().phase == "collecting":
            run.finish()
        run.wait()
        policy_path = server.data_directory.with_name("policy.onnx")
        run.policy().save(policy_path)
        policy_return, expert_return = (
            run_example("eval", "road-teach", "--policy", policy, "--episodes=200")["mean_return"]
            for policy in (policy_path, "expert")
        )
        fraction: float = policy_return / expert_return
        print(
            f"seed {seed}: {run.status().labels} labels, return {policy_return:.1f} of the "
            f"expert's {expert_return:.1f}, fraction {fraction:.3f}",
            flush=True,
        )
    return fraction


def main() -> None:
    parser = argparse.ArgumentParser("./run long teach", description=__doc__)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=300, help="the time limit of each seed")
    parser.add_argument("--jobs", type=int, default=1, help="the number of concurrent seeds")
    flags = parser.parse_args()
    with ProcessPoolExecutor(flags.jobs) as pool:
        trial = partial(run_trial, max_seconds=flags.seconds)
        fractions = list(pool.map(trial, range(flags.seeds)))
    pass_count = sum(fraction >= TARGET_FRACTION for fraction in fractions)
    print(
        f"fraction {format_mean(fractions)}; {pass_count} of {flags.seeds} reach {TARGET_FRACTION}"
    )


if __name__ == "__main__":
    main()
