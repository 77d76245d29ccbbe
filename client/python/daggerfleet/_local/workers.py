"""Workers in other processes, as their parent controls them."""

import os
import pickle
import subprocess
import sys
import tempfile
from contextlib import suppress
from typing import IO, Protocol, cast

from daggerfleet._local.job import RunLocation
from daggerfleet._local.process import describe_exit, wait_or_kill
from daggerfleet.errors import Error

# Each worker should use one core, unless the user has set these variables.
_THREAD_LIMITS = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


class WorkerTraceback(Exception):
    """The `__cause__` of an exception from another process. Its message is the traceback."""


class RemoteWorker(Protocol):
    """A worker in another process. Call `send_job`, then `send_run_location`."""

    def send_job(self, serialized_job: bytes) -> None: ...

    def send_run_location(self, location: RunLocation) -> None: ...

    def get_error(self) -> BaseException | None:
        """Returns the worker's exception if it has failed. Does not block."""

    def stop(self) -> None:
        """Asks the worker to deliver its steps and exit. Does not block."""

    def close(self) -> None:
        """Waits for the worker to exit, and kills it after a timeout."""


class SpawnedWorker:
    """A RemoteWorker that runs `worker_main.main` in a new interpreter, never in a fork."""

    def __init__(self) -> None:
        self._error_file = tempfile.TemporaryFile()  # noqa: SIM115
        script = (
            f"import sys; sys.path[:] = {list(map(str, sys.path))!r}; "
            "from daggerfleet._local.worker_main import main; "
            f"main({os.getpid()}, {self._error_file.fileno()})"
        )
        self._process = subprocess.Popen(
            [sys.executable, "-c", script],
            stdin=subprocess.PIPE,
            pass_fds=[self._error_file.fileno()],
            env=_THREAD_LIMITS | os.environ,
            start_new_session=True,
        )
        self._stdin = cast("IO[bytes]", self._process.stdin)

    def send_job(self, serialized_job: bytes) -> None:
        self._send_message(serialized_job)

    def send_run_location(self, location: RunLocation) -> None:
        self._send_message(location)

    def get_error(self) -> BaseException | None:
        return_code = self._process.poll()
        if not return_code:
            return None
        self._error_file.seek(0)
        try:
            traceback_text, pickled_error = pickle.load(self._error_file)
        except EOFError:
            return Error(f"a worker {describe_exit(return_code)}")
        try:
            error: BaseException = pickle.loads(pickled_error)
        except Exception:
            error = Error(f"a worker failed: {traceback_text.splitlines()[-1]}")
        error.__cause__ = WorkerTraceback(f"\n{traceback_text}")
        return error

    def join(self) -> None:
        self._process.wait()

    def stop(self) -> None:
        self._process.terminate()

    def close(self) -> None:
        self.stop()
        with suppress(BrokenPipeError):
            self._stdin.close()
        wait_or_kill(self._process)
        self._error_file.close()

    def _send_message(self, message: object) -> None:
        with suppress(BrokenPipeError):  # The worker has exited, and `get_error` reports why.
            pickle.dump(message, self._stdin)
            self._stdin.flush()
