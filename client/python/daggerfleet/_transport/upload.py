"""Client-streaming calls whose requests are produced on the caller's thread."""

import threading
from collections.abc import Iterable, Iterator
from queue import SimpleQueue
from typing import Any

import grpc

from daggerfleet._transport.channel import Channel

_MAX_QUEUED_REQUESTS = 2


def upload_requests(channel: Channel, method_name: str, requests: Iterable[Any]) -> Any:
    """Sends `requests` as fast as the server accepts them, and returns its response.

    Given an iterator, gRPC would run it on another thread and hide its exceptions. Here an
    exception from `requests` cancels the call and propagates, and iteration stops as soon as the
    server refuses the call. There is no deadline. Fails fast if the server is down.
    """
    queue: SimpleQueue[Any] = SimpleQueue()
    free_slots = threading.Semaphore(_MAX_QUEUED_REQUESTS)

    def consume_requests() -> Iterator[Any]:
        while (request := queue.get()) is not None:
            free_slots.release()
            yield request

    call = channel.get_method(method_name, future=True)(consume_requests())
    try:
        call.add_done_callback(lambda _: free_slots.release())
        for request in requests:
            free_slots.acquire()
            if call.done():
                break
            queue.put(request)
        queue.put(None)
        return call.result()
    except grpc.RpcError as error:
        raise channel.translate_error(error) from None
    finally:
        call.cancel()
        queue.put(None)
