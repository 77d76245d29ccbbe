"""The server's limits on streams and on input size."""

import pytest

import daggerfleet as df
from daggerfleet.v1 import service_pb2 as pb
from harness.cli import get_cli_error, run_cli


@pytest.fixture
def server_flags():
    return ["--max-streams=4"]


def test_worker_over_stream_limit_warns_and_retries(create_counter_run, start_worker, server):
    run = create_counter_run(labels=3000)
    recorders = [run.recorder() for _ in range(4)]
    worker = start_worker("c++")
    assert any("its limit of 4 streams" in line for line in worker.process.stderr)
    assert run_cli("runs", "list", "--server", server.address)["runs"]
    recorders.pop().close()
    worker.wait()
    for recorder in recorders:
        recorder.close()


def test_oversized_message_model_and_config_are_rejected(client, create_counter_run, tmp_path):
    with pytest.raises(df.InvalidInput, match="larger than max"):
        client.channel.call("GetRun", pb.RunRequest(id="x" * (129 << 20)))
    with pytest.raises(df.InvalidInput, match="parameters"):
        create_counter_run(model={"layers": [9000, 9000]})
    config_path = tmp_path / "nested.yaml"
    config_path.write_text("model: " + "[" * 400_000)
    assert "nested.yaml" in get_cli_error("train", config_path)
    assert client.runs() == []
