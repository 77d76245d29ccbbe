"""Polling for a condition."""

import time
from collections.abc import Callable
from typing import Any

_POLL_INTERVAL_SECONDS = 0.02


def wait_until(condition: Callable[[], Any], timeout_seconds: float = 60) -> Any:
    """Polls `condition` and returns its first truthy value. Raises AssertionError on timeout."""
    deadline = time.monotonic() + timeout_seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"condition is still false after {timeout_seconds} s"
        time.sleep(_POLL_INTERVAL_SECONDS)
    return value
