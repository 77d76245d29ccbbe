"""Limits the rate of repeated log messages."""

import math
import time

_INTERVAL_SECONDS = 10.0


class LogThrottle:
    """Allows one message every ten seconds."""

    def __init__(self, *, delay_first: bool = False) -> None:
        self._last_time = time.monotonic() if delay_first else -math.inf

    def try_acquire(self) -> bool:
        now = time.monotonic()
        is_due = now - self._last_time > _INTERVAL_SECONDS
        if is_due:
            self._last_time = now
        return is_due
