"""The wire protocol, exercised with raw gRPC messages."""

import grpc
import numpy as np
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import (
    ProtoReflectionDescriptorDatabase,
)

import daggerfleet as df
from daggerfleet.v1 import service_pb2 as pb
from daggerfleet.v1.data_pb2 import Batch
from harness.raw_protocol import RawWorkStream, make_constant_batch
from harness.waiting import wait_until


@pytest.fixture
def run(create_counter_run):
    return create_counter_run(labels=1000)


def test_health_and_reflection_services_are_available(server):
    with grpc.insecure_channel(server.address, [("grpc.enable_http_proxy", 0)]) as channel:
        request = health_pb2.HealthCheckRequest(service="daggerfleet.v1.Trainer")
        reply = health_pb2_grpc.HealthStub(channel).Check(request)
        assert reply.status == health_pb2.HealthCheckResponse.SERVING
        assert "daggerfleet.v1.Trainer" in ProtoReflectionDescriptorDatabase(channel).get_services()


def test_batch_resent_after_restart_is_deduplicated(run, server):
    stream = RawWorkStream(run)
    assert [stream.send_batch(number, number).number for number in (1, 2)] == [1, 2]
    server.restart()
    run.status()  # Waits for the channel to reconnect.
    resumed_stream = RawWorkStream(run, stream.hello)
    assert [resumed_stream.send_batch(number, number).number for number in (2, 3)] == [2, 3]
    assert run.dataset()["observation"][:, 0].tolist() == [1, 1, 2, 2, 3, 3]


def test_batch_refusal_is_permanent_and_does_not_block_stream(run):
    stream = RawWorkStream(run)
    assert "observation: expected a finite number" in stream.send_batch(1, np.nan).refusal
    assert stream.send_batch(2, 5).refusal == ""
    assert stream.send_batch(1, np.nan).refusal != ""
    assert run.dataset()["observation"][:, 0].tolist() == [5, 5]


def test_gap_in_batch_numbers_is_a_retryable_error(run):
    with pytest.raises(grpc.RpcError, match="number: expected 1 to 1, got 2") as error:
        RawWorkStream(run).send_batch(2, 0)
    assert error.value.code() is grpc.StatusCode.UNAVAILABLE
    assert run.status().steps == 0


def test_attributes_reach_only_the_streams_own_stored_episodes(run):
    other_stream, stream = RawWorkStream(run), RawWorkStream(run)
    other_stream.send_batch(1, 1)
    stream.send_batch(1, 2)
    updates = [{"episode": 0, "success": True, "task": "lift"}, {"episode": 7, "success": False}]
    assert stream.deliver_batch(2, Batch(episodes=updates)).refusal == ""
    assert stream.deliver_batch(3, Batch(discard=7)).refusal == ""
    too_long = [{"episode": 0, "task": "x" * 2000}]
    assert "task" in stream.deliver_batch(4, Batch(episodes=too_long)).refusal
    assert run.dataset()["task"].tolist() == ["", "", "lift", "lift"]
    assert run.status().training_success_rate == 1

    episode = run.dataset()["episode"][-1]
    workers = run.handle.call("GetFleet").workers
    assert next(w.episode for w in workers if w.id == stream.hello.stream_id) == episode
    run.update_episode(episode, success=False)
    assert run.status().training_success_rate == 0
    stream.deliver_batch(5, Batch(discard=0))
    assert run.status().training_success_rate is None


def test_add_data_is_atomic_and_idempotent(run):
    hello = run.handle.make_hello()

    def add_data(*values, last=True):
        requests = [pb.AddDataRequest(hello=hello)]
        requests += [pb.AddDataRequest(batch=make_constant_batch(value)) for value in values]
        requests.append(pb.AddDataRequest(last=last))
        run.handle.channel.upload("AddData", iter(requests))

    with pytest.raises(df.InvalidInput, match="observation"):
        add_data(1, np.inf)
    with pytest.raises(df.InvalidInput, match="last"):
        add_data(1, last=False)
    assert run.status().steps == 0
    add_data(1, 2)
    add_data(1, 2)
    assert run.status().labels == 4


def test_streams_that_never_read_do_not_block_server(run, client, start_worker):
    idle_streams = [RawWorkStream(run) for _ in range(64)]
    wait_until(lambda: run.status().workers == len(idle_streams))
    start_worker("c++").wait()
    assert client.runs() == ["counter"]
    assert run.status().labels == 1000
