"""The identity of a run on a server, shared by `Run`, rollouts and data transfers."""

import json
import os
import socket
import time
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, Self, TypeVar

from google.protobuf.json_format import MessageToDict

from daggerfleet._transport.channel import Channel
from daggerfleet._transport.upload import upload_requests
from daggerfleet.errors import InvalidInput, Unavailable
from daggerfleet.spaces import Spaces
from daggerfleet.v1 import service_pb2 as pb
from daggerfleet.v1.config_pb2 import EpisodeFilter
from daggerfleet.v1.data_pb2 import Batch

_Result = TypeVar("_Result")

STOP_CONDITIONS = "labels", "steps", "seconds", "target_return", "target_success"
"""The settings that end collection."""


def _convert_setting_to_json(value: Any) -> Any:
    if hasattr(value, "tolist"):
        return value.tolist()
    raise InvalidInput(f"settings: expected numbers, strings, lists and dicts, got {value!r:.60}")


def _serialize_settings(settings: Mapping[str, Any]) -> str:
    settings = dict(settings)
    if (episodes := settings.pop("eval_episodes", None)) is not None:
        settings["evaluation"] = {**(settings.get("evaluation") or {}), "episodes": episodes}
    return json.dumps(settings, default=_convert_setting_to_json, ensure_ascii=False)


class RunHandle:
    """A run's identity, spaces and settings, and a channel to its server, which it does not own.

    Thread-safe.
    """

    def __init__(self, channel: Channel, run: pb.Run) -> None:
        self.channel = channel
        self.name = run.config.name
        self.config = run.config
        """As of the last `refresh` or `update`. Another client may have changed it since."""
        self.spaces = Spaces.from_json(MessageToDict(run.spaces))
        self.request = pb.RunRequest(run=self.name, id=run.id)
        """Identifies the run in RPCs. It does not match a later run with the same name."""
        self._worker_stream_ids: set[str] = set()

    @classmethod
    def open(cls, channel: Channel, name: str) -> Self:
        """Raises NotFound if the server has no run with this name."""
        return cls(channel, channel.call("GetRun", pb.RunRequest(run=name)))

    @classmethod
    def create(
        cls,
        channel: Channel,
        name: str,
        spaces: Spaces,
        settings: Mapping[str, Any],
        *,
        exist_ok: bool,
    ) -> Self:
        """Creates a run. `Client.create_run` documents `settings` and `exist_ok`."""
        request = pb.CreateRunRequest(
            config={"name": name},
            settings=_serialize_settings(settings),
            spaces=spaces.describe(),
            exist_ok=exist_ok,
        )
        return cls(channel, channel.call("CreateRun", request))

    def fork(self, name: str, settings: Mapping[str, Any]) -> Self:
        request = pb.ForkRunRequest(
            source=self.request, name=name, settings=_serialize_settings(settings)
        )
        return type(self)(self.channel, self.channel.call("ForkRun", request))

    def update(self, settings: Mapping[str, Any]) -> None:
        request = pb.UpdateRunRequest(run=self.request, settings=_serialize_settings(settings))
        self.config = self.channel.call("UpdateRun", request).config

    def refresh(self) -> None:
        """Rereads `config`."""
        self.config = self.call("GetRun").config

    def call(self, method_name: str) -> Any:
        """Calls a unary method whose request is only the run's identity."""
        return self.channel.call(method_name, self.request)

    def wait_for_server(self) -> None:
        """Blocks until the server responds, for use before a call that fails fast."""
        self.call("GetRun")

    def make_hello(self, spaces: Spaces | None = None, **fields: Any) -> pb.Hello:
        """Returns the first message of a new stream from this process.

        `spaces` are the worker's, by default the run's. The server checks that they match.
        """
        hello = pb.Hello(
            run=self.request,
            spaces=(spaces or self.spaces).describe(),
            stream_id=os.urandom(16).hex(),
            source=f"{socket.gethostname()}:{os.getpid()}",
            **fields,
        )
        if "follow" in fields:  # Only a worker follows an alias.
            self._worker_stream_ids.add(hello.stream_id)
        return hello

    def count_closed_workers(self) -> int:
        """Returns how many workers joined the run through this object, and have been closed."""
        return len(self._worker_stream_ids & self.channel.closed_stream_ids)

    def add_batches(
        self,
        generate_batches: Callable[[], Iterable[Batch]],
        hello: pb.Hello,
        get_stream_id: Callable[[], str] | None = None,
    ) -> bool:
        """Stores the batches atomically. Returns False if the stream was already stored.

        Args:
            generate_batches: Called again for each retry. Its result is iterated on this thread, at
                most three batches ahead of the network. If that raises, nothing is stored.
            hello: From `make_hello`.
            get_stream_id: Called after the last batch. Its result, such as a hash of the data,
                replaces `hello.stream_id`.
        """

        def generate_requests() -> Iterator[pb.AddDataRequest]:
            hello.time = time.time()
            yield pb.AddDataRequest(hello=hello)
            for batch in generate_batches():
                yield pb.AddDataRequest(batch=batch)
            yield pb.AddDataRequest(last=True, stream_id=get_stream_id() if get_stream_id else "")

        # The server deduplicates by stream id, so a retry is safe if only the response was lost.
        response = self.retry_transfer(
            lambda: upload_requests(self.channel, "AddData", generate_requests())
        )
        return not response.repeated

    def read_batches(
        self, columns: Sequence[str] = (), episodes: EpisodeFilter | None = None
    ) -> Generator[Batch, None, None]:
        """Yields the stored batches, oldest first. By default they have every column and episode.

        Raises Unavailable if the connection breaks: see `retry_transfer`.
        """
        request = pb.ReadDataRequest(
            run=self.name, id=self.request.id, columns=columns, episodes=episodes
        )
        return self.channel.stream("ReadData", request)

    def retry_transfer(self, attempt: Callable[[], _Result]) -> _Result:
        """Like `Channel.retry`, but the timeout starts when the first `attempt` has failed."""
        with suppress(Unavailable):
            return attempt()
        return self.channel.retry(attempt)
