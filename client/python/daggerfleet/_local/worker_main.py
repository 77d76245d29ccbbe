"""The entry point of a SpawnedWorker. It reads its job and the run's location from stdin."""

import os
import pickle
import signal
import sys
import threading
import time
import traceback
from contextlib import suppress

from daggerfleet._local.job import RunLocation, run_job

_POLL_INTERVAL_SECONDS = 0.1
# Longer than a rollout's drain timeout.
_EXIT_TIMEOUT_SECONDS = 7.0


def _exit_when_orphaned(parent_pid: int, stop: threading.Event) -> None:
    while os.getppid() == parent_pid:
        time.sleep(_POLL_INTERVAL_SECONDS)
    stop.set()
    time.sleep(_EXIT_TIMEOUT_SECONDS)
    os._exit(1)  # The expert or the environment is not returning.


def main(parent_pid: int, error_fd: int) -> None:
    """Exits the process. An exception is pickled to `error_fd`, with its traceback as text."""
    stop = threading.Event()
    threading.Thread(target=_exit_when_orphaned, args=(parent_pid, stop), daemon=True).start()

    def receive_location() -> RunLocation:
        location: RunLocation = pickle.load(sys.stdin.buffer)
        # Until now there were no steps to deliver, so SIGTERM could end the process immediately.
        signal.signal(signal.SIGTERM, lambda *_: stop.set())
        return location

    exit_code = 0
    try:
        run_job(pickle.load(sys.stdin.buffer), receive_location, stop)
    except BaseException as error:
        import cloudpickle

        exit_code, pickled_error = 1, b""
        with suppress(Exception):
            pickled_error = cloudpickle.dumps(error)
        os.write(error_fd, pickle.dumps((traceback.format_exc(), pickled_error)))
    with suppress(OSError):
        sys.stdout.flush()
    os._exit(exit_code)  # Skips finalization, which takes a second with torch or a simulator.
