"""Workers for the counter task, which tests/conformance/worker.py describes.

Each worker appends every label that its expert returns to a ledger file. The ledger is the ground
truth that the server's dataset is compared with.
"""

import json
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from gymnasium.spaces import Box, Dict
from numpy.typing import NDArray

import daggerfleet as df
from harness.paths import ROOT
from harness.server import Server
from harness.waiting import wait_until

COUNTER_SPACES = Box(-np.inf, np.inf, (3,), float), Box(-1, 1, (2,))
_FRAME_SHAPE = (192, 240, 3)
# The spaces of a worker with the option `camera`.
CAMERA_SPACES = (
    Dict(counters=COUNTER_SPACES[0], frame=Box(0, 255, _FRAME_SHAPE, np.uint8)),
    COUNTER_SPACES[1],
)
LANGUAGES = ("c++", "python")

# The episode's seed and the step's index in it, which identify a step within a run.
StepKey = tuple[int, int]


class LedgerEntry(NamedTuple):
    seed: int
    step: int
    time_ms: int


def make_worker_command(language: str, ledger_path: Path, **options: object) -> list[str]:
    script = [sys.executable, str(ROOT / "tests/conformance/worker.py")]
    program = ["conformance-worker"] if language == "c++" else script
    return [*program, json.dumps(options | {"ledger": str(ledger_path)})]


def read_ledger(path: Path) -> list[LedgerEntry]:
    """Ignores an incomplete last line."""
    return [LedgerEntry(*map(int, line.split())) for line in path.read_text().split("\n")[:-1]]


def get_step_keys(observations: NDArray[Any]) -> list[StepKey]:
    return [(int(seed), int(step)) for seed, step, _ in observations]


def render_frame(seed: int, step: int) -> NDArray[np.uint8]:
    """Returns the frame that a worker with the option `camera` must have sent for a step."""
    pixels = (np.arange(np.prod(_FRAME_SHAPE)) ** 2 // 7 + 31 * seed + step) % 251
    return pixels.astype(np.uint8).reshape(_FRAME_SHAPE)


def select_worker_rows(dataset: Mapping[str, NDArray[Any]], pid: int) -> NDArray[np.bool_]:
    """Returns a mask of the rows that process `pid` recorded."""
    return np.char.endswith(dataset["source"], f":{pid}")


class CounterWorker:
    """A worker process in one of `LANGUAGES`, started with the `spawn` fixture."""

    def __init__(
        self,
        spawn: Callable[..., subprocess.Popen[str]],
        language: str,
        ledger_path: Path,
        **options: object,
    ) -> None:
        self._ledger_path = ledger_path
        ledger_path.touch()
        command = make_worker_command(language, ledger_path, **options)
        self.process = spawn(command, stderr=subprocess.PIPE, text=True)

    def wait(self, *, expect_failure: bool = False) -> str:
        """Waits for the process to exit, checks its exit code, and returns its stderr."""
        stderr = self.process.communicate(timeout=90)[1]
        assert (self.process.returncode != 0) == expect_failure, stderr
        return stderr

    def read_ledger_keys(self) -> list[StepKey]:
        """Returns the steps that this worker's expert has labelled, in order."""
        return [(entry.seed, entry.step) for entry in read_ledger(self._ledger_path)]

    def get_stored_keys(
        self, dataset: Mapping[str, NDArray[Any]], *, labelled_only: bool = False
    ) -> list[StepKey]:
        """Returns this worker's steps in `dataset`, in order."""
        mask = select_worker_rows(dataset, self.process.pid)
        if labelled_only:
            mask &= dataset["labelled"]
        return get_step_keys(dataset["observation"][mask])


def kill_server_and_worker(server: Server, worker: CounterWorker, run: df.Run) -> list[StepKey]:
    """Kills the server, lets the worker collect offline, kills it, and restarts the server.

    Returns the labels that must be durable by now. Some of them exist only in the outbox.
    """
    wait_until(lambda: run.status().versions)
    server.kill()
    online_count = len(worker.read_ledger_keys())
    # 400 labels are more than any one credit grant.
    wait_until(lambda: len(worker.read_ledger_keys()) > online_count + 400)
    durable_keys = worker.read_ledger_keys()
    time.sleep(1)
    worker.process.kill()
    worker.process.wait()
    server.start()
    assert run.status().labels < len(durable_keys)
    return durable_keys
