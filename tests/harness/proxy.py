"""A loopback TCP proxy that injects network faults."""

import socket
import struct
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress


class Proxy:
    """Forwards connections to the port of `target_address`. Any thread may set its attributes."""

    def __init__(self, target_address: str) -> None:
        self.chunk_delay_seconds = 0.0
        self.refuses_connections = False
        self.drops_replies = False  # The server stores batches, but its acks never arrive.
        self._target_port = int(target_address.rpartition(":")[2])
        self._connections: list[tuple[socket.socket, socket.socket]] = []  # Client, server.
        self._lock = threading.Lock()
        self._request_gate, self._reply_gate = threading.Event(), threading.Event()
        self._request_gate.set()
        self._reply_gate.set()
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self._listener.getsockname()[1]}"
        threading.Thread(target=self._accept_connections, daemon=True).start()

    @contextmanager
    def stall(self, *, requests: bool = True, replies: bool = True) -> Iterator[None]:
        """Withholds the data of the selected directions, and delivers it when the context exits."""
        if requests:
            self._request_gate.clear()
        if replies:
            self._reply_gate.clear()
        try:
            yield
        finally:
            self._request_gate.set()
            self._reply_gate.set()

    def reset_connections(self) -> None:
        """Closes both sides of every connection with a TCP RST."""
        zero_linger = struct.pack("ii", 1, 0)
        with self._lock:
            for connection in self._connections:
                for endpoint in connection:
                    with suppress(OSError):
                        endpoint.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, zero_linger)
                        endpoint.shutdown(socket.SHUT_RD)
                    endpoint.close()
            self._connections.clear()

    def half_close_connections(self, *, towards_server: bool) -> None:
        with self._lock:
            for client, server in self._connections:
                with suppress(OSError):
                    (server if towards_server else client).shutdown(socket.SHUT_WR)

    def close(self) -> None:
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
        self.reset_connections()

    def _accept_connections(self) -> None:
        with suppress(OSError):
            while True:
                client = self._listener.accept()[0]
                server = socket.socket()
                with self._lock:
                    target = "127.0.0.1", self._target_port
                    if self.refuses_connections or server.connect_ex(target):
                        client.close()
                        server.close()
                        continue
                    self._connections.append((client, server))
                for direction in (client, server, False), (server, client, True):
                    threading.Thread(target=self._forward, args=direction, daemon=True).start()

    def _forward(self, source: socket.socket, sink: socket.socket, is_reply: bool) -> None:
        with suppress(OSError):
            while chunk := source.recv(1 << 16):
                time.sleep(self.chunk_delay_seconds)
                (self._reply_gate if is_reply else self._request_gate).wait()
                if not (is_reply and self.drops_replies):
                    sink.sendall(chunk)
        with suppress(OSError):
            sink.shutdown(socket.SHUT_WR)
