"""The server's metrics and structured log."""

import json

import pytest


@pytest.fixture
def server_flags():
    return ["--metrics=127.0.0.1:0", "--log=json"]


def test_run_name_is_escaped_in_metrics_and_log_and_not_used_as_path(
    create_counter_run, server, tmp_path
):
    name = '../a"b\\{c}'
    run = create_counter_run(name)
    paths_before = set(tmp_path.iterdir())
    with run.recorder() as recorder:
        recorder.step([0, 0, 0], label=[0, 0])
        recorder.flush()
        metrics = server.fetch_metrics()
    assert metrics[f"run_labels{{run={json.dumps(name)}}}"] == metrics["streams"] == 1
    assert metrics["writable"] == 1
    assert metrics["commits_total"] > 2
    assert {path.name for path in set(tmp_path.iterdir()) - paths_before} == {"outbox"}
    events = server.read_log_events()
    assert [event["run"] for event in events if event["event"] == "run_created"] == [name]
