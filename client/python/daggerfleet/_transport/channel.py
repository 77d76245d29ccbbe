"""RPCs to the server, with gRPC's errors translated to the SDK's exceptions."""

import time
from collections.abc import Callable, Generator, Iterator
from functools import partial
from typing import Any, TypeVar

import grpc
from google.protobuf.message import Message
from google.protobuf.message_factory import GetMessageClass

from daggerfleet.credentials import Credentials
from daggerfleet.errors import (
    AlreadyExists,
    DataLoss,
    Denied,
    Error,
    InvalidInput,
    NotFound,
    Unavailable,
)
from daggerfleet.v1 import console_pb2
from daggerfleet.v1 import service_pb2 as pb

_Result = TypeVar("_Result")

RETRY_INTERVAL_SECONDS = 0.1
METHODS = {
    method.name: method
    for module in (pb, console_pb2)
    for service in module.DESCRIPTOR.services_by_name.values()
    for method in service.methods
}
# Any other status code means a broken connection or a server that is shutting down.
ERROR_TYPE_BY_CODE: dict[str, type[Error]] = {
    "INVALID_ARGUMENT": InvalidInput,
    "RESOURCE_EXHAUSTED": InvalidInput,
    "NOT_FOUND": NotFound,
    "ALREADY_EXISTS": AlreadyExists,
    "DATA_LOSS": DataLoss,
    "UNAUTHENTICATED": Denied,
    "PERMISSION_DENIED": Denied,
    "ABORTED": Error,
    "FAILED_PRECONDITION": Error,
    "UNIMPLEMENTED": Error,
}
_KEEPALIVE_MS = 10_000
_CHANNEL_OPTIONS = [
    ("grpc.max_receive_message_length", -1),
    # Ignore http_proxy and similar variables, which are meant for web traffic.
    ("grpc.enable_http_proxy", 0),
    # gRPC's transparent retry can replay a cancelled message as an empty one, which drops a batch.
    ("grpc.enable_retries", 0),
    ("grpc.keepalive_time_ms", _KEEPALIVE_MS),
    ("grpc.keepalive_timeout_ms", _KEEPALIVE_MS),
    ("grpc.http2.ping_timeout_ms", _KEEPALIVE_MS),
    ("grpc.http2.max_pings_without_data", 0),
    # gRPC adds jitter to the backoff, so a fleet's workers do not all reconnect at once.
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 2000),
    ("grpc.use_local_subchannel_pool", 1),
]


class Channel:
    """A connection to one server. Thread-safe. Methods are named as in the .proto files.

    `connect_timeout` is how many seconds a call waits for an unreachable server, or None for no
    limit.
    """

    def __init__(
        self, address: str, connect_timeout: float | None, credentials: Credentials
    ) -> None:
        self.address = address
        self.connect_timeout = connect_timeout
        self.credentials = credentials
        self.closed_stream_ids: set[str] = set()
        """The streams of the workers that joined a run through this channel, and were closed."""
        self._is_closed = False
        self._metadata = (
            [("authorization", f"Bearer {credentials.token}")] if credentials.token else []
        )
        if credentials.tls:
            tls = grpc.ssl_channel_credentials(credentials.load_trusted_certificates())
            name = credentials.server_name
            name_override = [("grpc.ssl_target_name_override", name)] if name else []
            self._channel = grpc.secure_channel(address, tls, [*_CHANNEL_OPTIONS, *name_override])
        else:
            self._channel = grpc.insecure_channel(address, _CHANNEL_OPTIONS)

    def close(self) -> None:
        self._is_closed = True
        self._channel.close()

    def get_method(self, name: str, *, future: bool = False) -> Any:
        """Returns gRPC's callable for a method, with the token bound. It raises grpc.RpcError."""
        if self._is_closed:
            raise Error("the client is closed")
        method = METHODS[name]
        request_kind = "stream" if method.client_streaming else "unary"
        response_kind = "stream" if method.server_streaming else "unary"
        stub = getattr(self._channel, f"{request_kind}_{response_kind}")(
            f"/{method.containing_service.full_name}/{name}",
            request_serializer=lambda message: message.SerializeToString(),
            response_deserializer=GetMessageClass(method.output_type).FromString,
        )
        return partial(stub.future if future else stub, metadata=self._metadata)

    def call(self, name: str, request: Any) -> Any:
        """Makes a unary call that waits for the server, with `connect_timeout` as its deadline."""
        try:
            return self.get_method(name)(request, timeout=self.connect_timeout, wait_for_ready=True)
        except grpc.RpcError as error:
            raise self.translate_error(error) from None

    def upload(self, name: str, requests: Iterator[Any] | Message) -> Any:
        """Makes a call with one response and no deadline. Fails fast if the server is down."""
        try:
            return self.get_method(name)(requests)
        except grpc.RpcError as error:
            raise self.translate_error(error) from None

    def stream(self, name: str, request: Any) -> Generator[Any, None, None]:
        """Yields the responses of a call with no deadline. Fails fast if the server is down."""
        responses = self.get_method(name)(request)
        try:
            yield from responses
        except grpc.RpcError as error:
            raise self.translate_error(error) from None
        finally:
            responses.cancel()

    def retry(self, attempt: Callable[[], _Result]) -> _Result:
        """Repeats an idempotent `attempt` while it raises Unavailable, up to `connect_timeout`."""
        first_failure_time = None
        while True:
            start_time = time.monotonic()
            try:
                return attempt()
            except Unavailable:
                first_failure_time = first_failure_time or start_time
                timeout = self.connect_timeout
                if timeout is not None and time.monotonic() - first_failure_time >= timeout:
                    raise
            time.sleep(RETRY_INTERVAL_SECONDS)

    def translate_error(self, error: grpc.RpcError) -> Error:
        if error_type := ERROR_TYPE_BY_CODE.get(error.code().name):
            return error_type(error.details())
        cause = error.details()
        if error.code() is grpc.StatusCode.DEADLINE_EXCEEDED:
            # A failed TLS handshake also ends in a timeout, because the call keeps reconnecting.
            cause = (
                f"no response within {self.connect_timeout} s; if it is running with TLS, check "
                "the file in DAGGERFLEET_CREDENTIALS"
            )
        return Unavailable(f"the server at {self.address} is unavailable: {cause}")
