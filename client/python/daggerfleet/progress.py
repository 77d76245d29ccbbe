"""A run's progress, as one line on stderr."""

import sys
import time

from daggerfleet.status import Score, Status

_LOG_INTERVAL_SECONDS = 2.0


def format_number(value: float | None) -> str:
    if value is None:
        return "-"
    return f"{value:.0f}" if abs(value) >= 1e4 else f"{value:.4g}"


def format_score(score: Score) -> str:
    """For example, "success 93% (79% to 98%), return 41.2 ± 1.3 over 30 fresh episodes"."""
    text = f"return {format_number(score.mean_return)} ± {score.return_error:.2g}"
    if score.success_interval:
        low, high = score.success_interval
        text = f"success {score.success_rate:.0%} ({low:.0%} to {high:.0%}), {text}"
    return f"{text} over {score.episodes} fresh episodes"


def escape_text(text: str) -> str:
    """Escapes the characters that a terminal would interpret."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


class ProgressLine:
    """Redrawn in place on a terminal or in a notebook, and appended every few seconds to a log."""

    def __init__(self, label_budget: int, *, enabled: bool) -> None:
        """`label_budget` is 0 if the run has none."""
        self._label_budget, self._enabled = label_budget, enabled
        self._redraws = enabled and (sys.stderr.isatty() or "ipykernel" in sys.modules)
        self._first_status: Status | None = None
        self._last_write_time = -_LOG_INTERVAL_SECONDS
        self._width = 0

    def update(self, status: Status) -> None:
        first = self._first_status = self._first_status or status
        now, budget = time.monotonic(), self._label_budget
        has_progress = status.versions or status.waiting_reason
        is_due = has_progress and now - self._last_write_time >= _LOG_INTERVAL_SECONDS
        if not self._enabled or not (self._redraws or is_due):
            return
        self._last_write_time = now
        state = "paused" if status.paused else status.phase
        if state == "collecting" and budget and status.labels > first.labels:
            seconds_per_label = (status.seconds - first.seconds) / (status.labels - first.labels)
            state = f"{seconds_per_label * (budget - status.labels):.0f} s left"
        if status.waiting_reason:
            state = escape_text(status.waiting_reason)
        rate = status.training_success_rate
        success = "" if rate is None else f"success {rate:.0%}  "
        line = (
            f"labels {status.labels}{f'/{budget}' if budget else ''}  "
            f"version {status.versions}  loss {format_number(status.loss)}  "
            f"return {format_number(status.training_return)}  {success}{state}"
        )
        self._width = max(self._width, len(line))
        self._write(f"\r{line:{self._width}}" if self._redraws else f"{line}\n")

    def close(self) -> None:
        """Erases a line that was redrawn in place."""
        if self._redraws and self._width:
            self._write(f"\r{'':{self._width}}\r")

    def _write(self, text: str) -> None:
        print(text, end="", file=sys.stderr, flush=True)
