"""Uploads and downloads of ONNX files, in chunks."""

import io
import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

from daggerfleet._transport.batches import CHUNK_BYTES
from daggerfleet._transport.channel import Channel
from daggerfleet._transport.run_handle import RunHandle
from daggerfleet._transport.upload import upload_requests
from daggerfleet.errors import AlreadyExists, Error, InvalidInput
from daggerfleet.policy import Policy
from daggerfleet.spaces import Spaces
from daggerfleet.v1 import service_pb2 as pb

ModelSource = str | os.PathLike[str] | bytes | Policy
"""The path of an ONNX file, its contents, or a Policy."""


def upload_model(
    handle: RunHandle, model: ModelSource, *, initializes_weights: bool = False
) -> pb.Version:
    """The server refuses a file over its limit by the size in the first message."""
    with _open_model(model) as file:
        total_bytes = file.seek(0, os.SEEK_END)
        file.seek(0)

        def generate_requests() -> Iterator[pb.PublishRequest]:
            yield pb.PublishRequest(
                run=handle.request, total_bytes=total_bytes, initializes_weights=initializes_weights
            )
            while chunk := file.read(CHUNK_BYTES):
                yield pb.PublishRequest(data=chunk)
            yield pb.PublishRequest(last=True)

        handle.wait_for_server()
        version: pb.Version = upload_requests(handle.channel, "PublishPolicy", generate_requests())
    return version


def download_model(handle: RunHandle, version: str | int) -> bytes:
    """Holds one copy of the file in memory."""
    request = pb.PolicyRequest(run=handle.request, version=str(version))

    def read_chunks() -> bytes:
        buffer = io.BytesIO()
        for chunk in handle.channel.stream("GetPolicy", request):
            buffer.write(chunk.data)
        return buffer.getvalue()

    return handle.retry_transfer(read_chunks)


def set_initial_policy(handle: RunHandle, policy: ModelSource) -> None:
    """Makes the learner start from the policy's weights. Repeating it changes nothing."""
    if not isinstance(policy, str | os.PathLike | bytes | Policy):
        raise InvalidInput(f"initial_policy: expected a path or a Policy, got {policy!r:.60}")
    try:
        upload_model(handle, policy, initializes_weights=True)
    except Error:  # Some are also instances of OSError.
        raise
    except OSError as error:
        raise InvalidInput(f"initial_policy: {error}") from None
    handle.refresh()  # The run has adopted the policy's architecture.


def create_run_from_policy(
    channel: Channel,
    name: str,
    spaces: Spaces,
    settings: Mapping[str, Any],
    policy: ModelSource | None,
    *,
    exist_ok: bool,
) -> RunHandle:
    """Creates a run with an optional initial policy. If that is refused, no new run remains."""
    if policy is None:
        return RunHandle.create(channel, name, spaces, settings, exist_ok=exist_ok)
    is_new = True
    try:
        handle = RunHandle.create(channel, name, spaces, settings, exist_ok=False)
    except AlreadyExists:
        if not exist_ok:
            raise
        handle, is_new = RunHandle.create(channel, name, spaces, settings, exist_ok=True), False
    try:
        set_initial_policy(handle, policy)
    except InvalidInput:
        if is_new:
            with suppress(Error):  # The first error is the one to report.
                handle.call("DeleteRun")
        raise
    return handle


def _open_model(model: ModelSource) -> BinaryIO:
    if isinstance(model, Policy | bytes):
        return io.BytesIO(model.onnx if isinstance(model, Policy) else model)
    return Path(model).expanduser().open("rb")
