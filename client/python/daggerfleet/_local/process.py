"""Helpers for child processes."""

import subprocess
import threading

_EXIT_TIMEOUT_SECONDS = 10.0


def wait_or_kill(process: subprocess.Popen[bytes]) -> None:
    """Waits for the process to exit, and kills it after a timeout or an interrupt."""
    # `wait(timeout)` polls with sleeps, which would add latency to every call of `train`.
    timer = threading.Timer(_EXIT_TIMEOUT_SECONDS, process.kill)
    timer.start()
    try:
        process.wait()
    finally:
        timer.cancel()
        process.kill()


def describe_exit(return_code: int) -> str:
    if return_code < 0:
        return f"was killed by signal {-return_code}"
    return f"exited with status {return_code}"
