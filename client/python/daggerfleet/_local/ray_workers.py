"""The workers of `train`, as Ray actors."""

import threading
from contextlib import suppress
from typing import Any

from daggerfleet._local.job import RunLocation, run_job
from daggerfleet.errors import Error

try:
    import ray
except ImportError:
    raise Error("ray=True needs Ray, from the SDK's extra [ray]") from None

_MAX_RESTARTS = 3
_STOP_TIMEOUT_SECONDS = 0.5
# Longer than a rollout's drain timeout.
_EXIT_TIMEOUT_SECONDS = 7.0


class DaggerfleetWorker:
    """The actor. If it dies, Ray restarts it, and it joins the run as a new worker."""

    def __init__(self) -> None:
        self._stop = threading.Event()

    def run(self, serialized_job: bytes, location: RunLocation) -> None:
        run_job(serialized_job, lambda: location, self._stop)

    def stop(self) -> None:
        self._stop.set()


class RayCluster:
    """The cluster that Ray is connected to, or else one that it finds or starts until `close`."""

    def __init__(self) -> None:
        self._owns_connection = not ray.is_initialized()
        if self._owns_connection:
            ray.init()
        self.host: str = ray.util.get_node_ip_address()

    def close(self) -> None:
        if self._owns_connection:
            ray.shutdown()


class RayWorker:
    """A RemoteWorker that is a Ray actor."""

    def __init__(self, actor_options: dict[str, Any]) -> None:
        defaults = {"num_cpus": 1, "max_restarts": _MAX_RESTARTS, "max_task_retries": _MAX_RESTARTS}
        options = defaults | actor_options | {"max_concurrency": 2}  # `stop` runs during `run`.
        self._actor = ray.remote(DaggerfleetWorker).options(**options).remote()
        self._serialized_job = b""
        self._run_future: Any = None
        self._stop_future: Any = None

    def send_job(self, serialized_job: bytes) -> None:
        self._serialized_job = serialized_job

    def send_run_location(self, location: RunLocation) -> None:
        self._run_future = self._actor.run.remote(self._serialized_job, location)

    def get_error(self) -> BaseException | None:
        try:
            if _is_ready(self._run_future, 0):
                ray.get(self._run_future)
        except ray.exceptions.RayError as error:
            return error  # type: ignore[no-any-return]
        return None

    def stop(self) -> None:
        self._stop_future = self._actor.stop.remote()

    def close(self) -> None:
        # An actor that does not respond is still waiting for a core, so it has no steps to deliver.
        with suppress(ray.exceptions.RayError):
            if self._run_future and _is_ready(self._stop_future, _STOP_TIMEOUT_SECONDS):
                ray.wait([self._run_future], timeout=_EXIT_TIMEOUT_SECONDS)
        ray.kill(self._actor)


def _is_ready(future: Any, timeout: float) -> bool:
    return future is not None and bool(ray.wait([future], timeout=timeout)[0])
