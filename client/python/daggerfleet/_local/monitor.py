"""Drives a local run to its end, and detects when the server or every worker has failed."""

import logging
import threading
from collections.abc import Sequence
from contextlib import closing, suppress

from daggerfleet._local.job import Job, RunLocation
from daggerfleet._local.server import LocalServer
from daggerfleet._local.workers import RemoteWorker
from daggerfleet._rollout.environments import Environments
from daggerfleet._rollout.factory import create_rollout
from daggerfleet._rollout.options import RolloutOptions
from daggerfleet._transport.run_handle import RunHandle
from daggerfleet.errors import Error, RunFailed
from daggerfleet.experts import Operator
from daggerfleet.progress import ProgressLine
from daggerfleet.run import Run
from daggerfleet.status import Status, parse_report

_POLL_INTERVAL_SECONDS = 0.1
_JOIN_TIMEOUT_SECONDS = 1.0

_logger = logging.getLogger("daggerfleet")


def _poll_status(handle: RunHandle) -> Status | None:
    """Returns None immediately if the server is unreachable."""
    with suppress(Error), closing(handle.channel.stream("WatchRun", handle.request)) as statuses:
        return parse_report(Status, next(statuses))
    return None


class LocalRunMonitor:
    """Runs one rollout on the caller's thread, and monitors the other processes from a second."""

    def __init__(
        self,
        server: LocalServer,
        remote_workers: Sequence[RemoteWorker],
        job: Job,
        environments: Environments | None,
    ) -> None:
        """If `environments` is None, only the remote workers collect."""
        self._server, self._remote_workers = server, list(remote_workers)
        self._stop, self._expert = threading.Event(), job.expert
        self._rollout = environments and create_rollout(
            environments, job.expert, job.outcomes, self._stop
        )
        self._worker_count = len(remote_workers) + (environments is not None)
        self._errors: list[BaseException] = []

    def run_to_completion(self, run: Run, *, progress: bool) -> Status:
        """Raises RunFailed, the server's error, or the first worker's if every worker fails."""
        status = run.status()
        if status.paused and isinstance(self._expert, Operator):
            run.resume()  # A worker that joins a paused run would start in a safety stop.
        if not status.ended:
            self._run_workers(run, progress)
            if error := self._server.get_error():
                raise error
            status = run.status()
            if not status.ended and not self._errors:
                status = run.wait()  # Late labels from a slow worker have restarted training.
        if status.phase == "failed":
            raise RunFailed(f"run {run.name!r} failed: {status.reason}")
        if not status.ended:
            raise self._errors[0]
        for worker_error in self._errors:
            _logger.warning(
                "a worker failed, and the others finished the run", exc_info=worker_error
            )
        return status

    def _run_workers(self, run: Run, progress: bool) -> None:
        handle = run.handle
        for worker in self._remote_workers:
            worker.send_run_location(RunLocation.from_handle(handle))
        thread = threading.Thread(target=self._run_poll_loop, args=(run, progress), daemon=True)
        thread.start()
        try:
            self._run_own_rollout(handle)
            if self._errors or self._rollout is None:
                thread.join()
        finally:
            self._stop.set()
            thread.join(_JOIN_TIMEOUT_SECONDS)

    def _run_own_rollout(self, handle: RunHandle) -> None:
        try:
            if self._rollout:
                self._rollout.run(handle, RolloutOptions())
        except Exception as error:
            self._errors.insert(0, error)  # Preferred, since it has its original traceback.
            if not self._remote_workers:
                self._stop.set()

    def _start_run(self, run: Run, status: Status) -> bool:
        """Called once a worker has joined, which can evaluate. Returns whether it succeeded."""
        with suppress(Error):
            if self._expert is None and status.phase == "collecting":
                run.finish()
            if status.paused:
                run.resume()
            return True
        return False

    def _run_poll_loop(self, run: Run, progress: bool) -> None:
        handle, has_started = run.handle, False
        with closing(ProgressLine(handle.config.labels, enabled=progress)) as progress_line:
            while not self._stop.wait(_POLL_INTERVAL_SECONDS):
                for worker in list(self._remote_workers):
                    if error := worker.get_error():
                        self._remote_workers.remove(worker)
                        self._errors.append(error)
                if self._server.get_error() or len(self._errors) == self._worker_count:
                    self._stop.set()
                elif status := _poll_status(handle):
                    progress_line.update(status)
                    if status.ended:
                        return
                    if status.workers and not has_started:
                        has_started = self._start_run(run, status)
