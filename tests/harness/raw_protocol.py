"""Calls with hand-written messages, for the counter task's spaces."""

import queue
from typing import Any

import numpy as np

import daggerfleet as df
from daggerfleet._transport.batches import make_batch
from daggerfleet.v1 import service_pb2 as pb
from daggerfleet.v1.data_pb2 import Batch


def make_constant_batch(value: float, time: float = 0, episode: int = 0) -> Batch:
    """Returns two labelled rows whose observations are filled with `value`."""
    return make_batch(
        {
            "observation": np.full((2, 3), value, float),
            "label": np.zeros((2, 2), np.float32),
            "labelled": np.ones(2, bool),
            "episode": np.full(2, episode, np.int64),
            "time": np.full(2, time, float),
        }
    )


class RawWorkStream:
    """One `Work` call. Passing an earlier stream's `hello` resumes that stream."""

    def __init__(self, run: df.Run, hello: pb.Hello | None = None) -> None:
        self.hello = hello or run.handle.make_hello()
        self._requests: queue.Queue[pb.WorkerMessage] = queue.Queue()
        self._replies = run.handle.channel.get_method("Work")(iter(self._requests.get, None))
        self._requests.put(pb.WorkerMessage(hello=self.hello))

    def deliver_batch(self, number: int, batch: Batch) -> Any:
        """Returns the server's ack."""
        self._requests.put(pb.WorkerMessage(delivery={"number": number, "batch": batch}))
        return next(reply.ack for reply in self._replies if reply.HasField("ack"))

    def send_batch(self, number: int, value: float, time: float = 0) -> Any:
        return self.deliver_batch(number, make_constant_batch(value, time))
