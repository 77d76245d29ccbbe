"""The progress of an import or an export, as one line on a terminal or in a notebook."""

import sys
import time
from typing import Self

_REDRAW_INTERVAL_SECONDS = 0.2


class TransferProgress:
    """Erases its line on exit. Draws nothing if stderr is a file or a pipe."""

    def __init__(self, activity: str, total_row_count: int | None, *, enabled: bool) -> None:
        self._activity, self._total_row_count = activity, total_row_count
        self._enabled = enabled and (sys.stderr.isatty() or "ipykernel" in sys.modules)
        self._next_draw_time = 0.0
        self._width = 0

    def update(self, row_count: int) -> None:
        if not self._enabled or time.monotonic() < self._next_draw_time:
            return
        self._next_draw_time = time.monotonic() + _REDRAW_INTERVAL_SECONDS
        line = f"{self._activity} {row_count:,} steps"
        if self._total_row_count:
            line += f" ({min(row_count / self._total_row_count, 1):.0%})"
        self._width = max(self._width, len(line))
        print(f"\r{line:{self._width}}", end="", file=sys.stderr, flush=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._width:
            print(f"\r{'':{self._width}}\r", end="", file=sys.stderr, flush=True)
