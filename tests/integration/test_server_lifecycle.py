"""Server startup errors and graceful shutdown."""

import queue
import signal
import socket
import subprocess
import threading

import numpy as np
import pytest

from daggerfleet._transport.batches import make_batch
from daggerfleet.v1 import service_pb2 as pb
from harness.cli import get_cli_error
from harness.waiting import wait_until


@pytest.fixture
def server_flags():
    return ["--metrics=127.0.0.1:0", "--log=json"]


@pytest.mark.parametrize(
    ("address", "directory_name", "expected_error"),
    [
        ("127.0.0.1:0", "data", "another server is using"),
        (None, "other", "is the port in use?"),  # None stands for the running server's address.
        ("0.0.0.0:0", "other", "or --insecure if the network"),
        ("7420", "other", "expected HOST:PORT"),
    ],
)
def test_startup_failure_names_cause(server, tmp_path, address, directory_name, expected_error):
    flags = "--data", tmp_path / directory_name, "--listen", address or server.address
    result = subprocess.run(
        ["daggerfleet-server", *flags], capture_output=True, text=True, timeout=30
    )
    assert result.returncode == 1
    assert expected_error in result.stderr


def test_sigterm_completes_open_upload_and_rejects_new_calls(
    create_counter_run, server, start_worker
):
    run = create_counter_run(labels=3000)
    worker = start_worker("c++", delay=0.001)
    requests = queue.Queue()
    upload_thread = threading.Thread(
        target=run.handle.channel.upload, args=("AddData", iter(requests.get, None))
    )
    upload_thread.start()
    wait_until(lambda: server.fetch_metrics()["streams"] == 2 and worker.read_ledger_keys())

    server.process.send_signal(signal.SIGTERM)
    wait_until(lambda: "draining" in server.log_path.read_text())
    assert "is stopping" in get_cli_error("runs", "list", "--server", server.address)
    host, port = server.metrics_address.split(":")
    with socket.create_connection((host, port)) as probe:
        probe.sendall(b"GET /readyz HTTP/1.0\r\n\r\n")
        assert b" 503 " in probe.recv(100)

    batch = make_batch({"observation": np.full((1, 3), -7.0), "labelled": np.zeros(1, bool)})
    requests.put(pb.AddDataRequest(hello=run.handle.make_hello(), batch=batch, last=True))
    requests.put(None)
    upload_thread.join()
    assert server.process.wait(30) == 0
    server.start()
    worker.wait()
    assert (run.dataset()["observation"] == -7).all(1).sum() == 1
    assert worker.get_stored_keys(run.dataset()) == worker.read_ledger_keys()
