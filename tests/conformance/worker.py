"""The Python worker of the conformance suite. worker.cc is the same program in C++.

Its only argument is a JSON object of options. It runs the counter task:

- An observation is (seed, step, the previous action's first element), which identifies the step.
- An episode has 7 + seed % 5 steps. It is terminated if the seed is even, and truncated otherwise.
- The third step fails if the seed is a multiple of 3.
- The expert's label depends on its own count of the episode's steps, so a missing call to `reset`
  or `observe` gives wrong labels. It appends each labelled step to a ledger file.
- As a supervisor, the expert controls step 2 and steps 4 to 6.
- The environment and the expert reuse their buffers, so the SDK must copy them.
- With the option `camera`, an observation is a dict of those "counters" and a "frame" that depends
  on them.
- SIGUSR1 sets the worker's wall clock ahead by a day, or back again.
"""

import itertools
import json
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, TextIO

import numpy as np
from gymnasium.spaces import Box, Dict

is_clock_ahead = False


def toggle_clock(*_: object) -> None:
    global is_clock_ahead
    is_clock_ahead = not is_clock_ahead


# The SDK binds `time.time` when it is imported.
time.time = lambda: time.time_ns() / 1e9 + 86_400 * is_clock_ahead
signal.signal(signal.SIGUSR1, toggle_clock)

import daggerfleet as df  # noqa: E402

CAMERA_SHAPE = (192, 240, 3)
SUPERVISED_STEPS = (2, 4, 5, 6)
ROLLOUT_OPTIONS = ("envs", "follow", "evaluates", "outbox_bytes")

options = json.loads(sys.argv[1])
# Globals, because every copy of the expert shares them.
ledger: TextIO = Path(options["ledger"]).open("w", buffering=1)  # noqa: SIM115
expert_call_count = 0


def should_inject_fault(fault: str) -> bool:
    return bool(options.get("fault") == fault and expert_call_count == options.get("at"))


class CounterEnv:
    action_space = Box(-1, 1, (2,))

    def __init__(self) -> None:
        self.observation = np.zeros(3)
        counters = Box(-np.inf, np.inf, (4 if options.get("fault") == "spaces" else 3,), float)
        camera_space = Dict(counters=counters, frame=Box(0, 255, CAMERA_SHAPE, np.uint8))
        self.observation_space = camera_space if options.get("camera") else counters

    def get_observation(self) -> Any:
        if not options.get("camera"):
            return self.observation
        seed, step = self.observation[:2].astype(int)
        pixels = (np.arange(np.prod(CAMERA_SHAPE)) ** 2 // 7 + 31 * seed + step) % 251
        return {"counters": self.observation, "frame": pixels.astype("u1").reshape(CAMERA_SHAPE)}

    def reset(self, seed: int) -> tuple[Any, dict[str, Any]]:
        self.observation[:] = seed, 0, 0
        return self.get_observation(), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        if should_inject_fault("environment"):
            raise RuntimeError("the motor burnt out")
        seed, step = self.observation[0], self.observation[1] + 1
        self.observation[1:] = step, np.nan if should_inject_fault("observation") else action[0]
        done, info = step == 7 + seed % 5, {"failed": step == 3 and seed % 3 == 0}
        return self.get_observation(), step, done and seed % 2 == 0, done and seed % 2 == 1, info


class CounterExpert:
    label = np.zeros(2, np.float32)

    def reset(self) -> None:
        self.step_count = 0

    def observe(self, observation: Any) -> None:
        self.step_count += 1

    def act(self, observation: Any, proposal: Any) -> Any:
        global expert_call_count
        if proposal is not None and self.step_count not in SUPERVISED_STEPS:
            self.observe(observation)
            return None
        expert_call_count += 1
        if should_inject_fault("expert"):
            raise RuntimeError("the planner gave up")
        if should_inject_fault("nan"):
            return [0, np.nan]
        if should_inject_fault("shape"):
            return [0, 0, 0]
        time.sleep(options.get("delay", 0))
        seed, step, _ = observation["counters"] if options.get("camera") else observation
        print(int(seed), int(step), time.time_ns() // 10**6, file=ledger)
        self.label[:] = self.step_count / 16, -0.5
        self.step_count += 1
        return self.label


def run_control_loop(recorder: df.Recorder) -> None:
    """Records the same task through a recorder, until it is interrupted."""
    env, expert = CounterEnv(), CounterExpert()
    for seed in itertools.count():
        observation, done = env.reset(seed)[0].copy(), False
        expert.reset()
        while not done:
            proposal = recorder.act(observation)[0]
            label = expert.act(observation, proposal)
            recorder.step(observation, label=label)
            observation, _, terminated, truncated, _ = env.step(
                proposal if label is None else label
            )
            observation, done = observation.copy(), terminated or truncated
        recorder.end_episode()


with df.connect(options["server"]) as client, suppress(KeyboardInterrupt):
    run = client.run(options["run"])
    if options.get("records"):
        with run.recorder() as recorder:
            run_control_loop(recorder)
    rollout_options = {key: options[key] for key in ROLLOUT_OPTIONS if key in options}
    run.rollout(CounterEnv, CounterExpert(), **rollout_options)
