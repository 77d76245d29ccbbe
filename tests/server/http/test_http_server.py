"""The dashboard port with many open connections."""

import json
import resource
from contextlib import ExitStack, closing
from http.client import HTTPConnection
from urllib.parse import urlsplit

import pytest

# Less than the keep-alive timeout, after which a thread would be free for a queued connection.
RESPONSE_TIMEOUT_SECONDS = 4


@pytest.fixture
def server_flags():
    return ["--dashboard=127.0.0.1:0"]


@pytest.fixture
def open_connections(server):
    soft_limit, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft_limit, 4096), hard_limit))
    address = urlsplit(server.dashboard_url).netloc
    with ExitStack() as stack:

        def connect(count):
            connections = [
                stack.enter_context(
                    closing(HTTPConnection(address, timeout=RESPONSE_TIMEOUT_SECONDS))
                )
                for _ in range(count)
            ]
            for connection in connections:
                connection.connect()
            return connections

        yield connect
    resource.setrlimit(resource.RLIMIT_NOFILE, (soft_limit, hard_limit))


def test_every_connection_of_a_burst_is_answered(open_connections):
    for _ in range(20):
        connections = open_connections(6)
        for connection in connections:
            connection.request("GET", "/")
        for connection in connections:
            assert connection.getresponse().read()
        for connection in connections:
            connection.close()


@pytest.mark.resource_bound
def test_a_thousand_operators_with_two_connections_each_are_answered(
    open_connections, create_counter_run
):
    create_counter_run(method="hg")
    connections = open_connections(2000)
    # The last connections are the ones that a limit on threads would leave waiting.
    for index, connection in enumerate(reversed(connections[1000:])):
        request = {"run": {"run": "counter"}, "person": str(index), "available": True}
        headers = {"Content-Type": "application/json"}
        connection.request("POST", "/api/Drive", json.dumps(request), headers)
    assert [connection.getresponse().status for connection in connections[1000:]] == [200] * 1000
