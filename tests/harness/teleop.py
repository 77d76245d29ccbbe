"""A simulated operator, who makes the same RPCs as the dashboard."""

import os
import time
from collections.abc import Mapping
from itertools import count
from typing import Any

import daggerfleet as df
from daggerfleet.v1 import console_pb2 as pb
from harness.waiting import wait_until


class SimulatedOperator:
    def __init__(self, run: df.Run) -> None:
        self._channel = run.handle.channel
        self._run_request = run.handle.request
        self._operator_id = os.urandom(8).hex()
        self._sequence_numbers = count()

    def get_fleet(self) -> Any:
        return self._channel.call("GetFleet", self._run_request)

    def wait_for_operable_workers(self, min_count: int = 1) -> list[str]:
        """Waits until `min_count` workers accept an operator, and returns their ids."""

        def list_worker_ids() -> list[str]:
            return [worker.id for worker in self.get_fleet().workers if worker.operated]

        wait_until(lambda: len(list_worker_ids()) >= min_count)
        return list_worker_ids()

    def watch_worker(self, worker: str, after: int = 0, *, skip_image: bool = False) -> Any:
        """Returns the worker's `View`, waiting for one numbered higher than `after`."""
        request = pb.WatchWorkerRequest(
            run=self._run_request, worker=worker, after=after, blind=skip_image
        )
        return self._channel.call("WatchWorker", request)

    def send_inputs(
        self, worker: str, inputs: Mapping[str, float] | None = None, **fields: Any
    ) -> Any:
        """Reports the keys and axes that are held now. `fields` are set on the `DriveRequest`."""
        request = pb.DriveRequest(
            run=self._run_request,
            worker=worker,
            inputs=inputs,
            person=self._operator_id,
            sequence=next(self._sequence_numbers),
            **fields,
        )
        return self._channel.call("Drive", request)

    def hold_control(self, worker: str, seconds: float, *keys: str) -> None:
        """Holds Space and `keys` for `seconds`, and returns without releasing them.

        If the worker stops, because this process was not scheduled in time, it presses them again.
        """
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            if not self.send_inputs(worker, dict.fromkeys(("Space", *keys), 1.0)).in_control:
                self.send_inputs(worker)
            time.sleep(0.02)
