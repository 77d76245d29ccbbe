"""A server without tokens admits only the user who started it."""

import os
import subprocess
import sys
from urllib.parse import urlsplit

import pytest

from harness.server import Server

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as another user")

OTHER_UID = 65534
# It imports its modules first, because the other user may be unable to read them.
CLIENT_PROGRAM = """
import encodings.idna, os, sys
from http.client import HTTPConnection
from daggerfleet import Denied, connect

uid, address, dashboard, metrics = sys.argv[1:]
os.setuid(int(uid))
try:
    print(connect(address).runs())
except Denied as error:
    print(error)
for host, method, path in (
    (dashboard, "POST", "/api/ListRuns"), (metrics, "GET", "/metrics"), (metrics, "GET", "/readyz")
):
    connection = HTTPConnection(host)
    body = "{}" if method == "POST" else None
    connection.request(method, path, body, {"Content-Type": "application/json"})
    print(connection.getresponse().status)
"""
HTTP_FLAGS = "--dashboard=127.0.0.1:0", "--metrics=127.0.0.1:0"


def call_as_user(server, uid):
    """Returns the result of ListRuns, and the status of the dashboard, metrics and readiness."""
    addresses = server.address, urlsplit(server.dashboard_url).netloc, server.metrics_address
    command = [sys.executable, "-c", CLIENT_PROGRAM, str(uid), *addresses]
    return subprocess.check_output(command, text=True).splitlines()


def test_another_user_is_denied_on_every_port(tmp_path):
    with Server(tmp_path / "data", *HTTP_FLAGS) as server:
        assert call_as_user(server, 0) == ["[]", "200", "200", "200"]
        error, *statuses = call_as_user(server, OTHER_UID)
    assert f"only the user who started it (uid 0), but the caller has uid {OTHER_UID}" in error
    assert statuses == ["403", "403", "200"]


def test_insecure_admits_another_user(tmp_path):
    with Server(tmp_path / "data", "--insecure", *HTTP_FLAGS) as server:
        assert call_as_user(server, OTHER_UID) == ["[]", "200", "200", "200"]
