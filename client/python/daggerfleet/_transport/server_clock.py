"""Relates a worker's wall clock to the server's, as client/cpp/server_clock.h does."""

import sys
import time

# If a request took longer than this, it is assumed to have been delayed on its way to the server.
_MAX_RESPONSE_DELAY_SECONDS = 1.0


def get_steady_time() -> float:
    """Returns seconds on a clock that never jumps, and advances while the machine is suspended."""
    if sys.platform == "linux":
        return time.clock_gettime(time.CLOCK_BOOTTIME)
    if sys.platform == "darwin":
        return time.clock_gettime(time.CLOCK_MONOTONIC)
    return time.monotonic()


class ServerClock:
    """Follows the server's clock with the steady clock. One thread may synchronize it.

    The offset stays correct if the wall clock is set, also while the worker is disconnected.
    """

    def __init__(self) -> None:
        self._steady_offset: float | None = None  # The server's clock minus the steady clock.

    def synchronize(self, server_time: float, request_time: float, response_time: float) -> None:
        """The server's clock was `server_time` at some point between two steady times."""
        min_offset, max_offset = server_time - response_time, server_time - request_time
        # The estimate is an upper bound, so that a row recorded after a retraction is never dated
        # before it. An earlier estimate is kept if it is tighter and still possible.
        offset = self._steady_offset
        if offset is None or offset < min_offset:
            offset = min_offset + _MAX_RESPONSE_DELAY_SECONDS
        self._steady_offset = min(offset, max_offset)

    def get_offset(self, steady_time: float, wall_time: float) -> float:
        """Returns the server's clock minus the wall clock, or 0 before the first `synchronize`."""
        offset = self._steady_offset
        return 0.0 if offset is None else offset + steady_time - wall_time
