"""A stream and its rows belong to the token that sent them."""

import grpc
import pytest

import daggerfleet as df
from harness.cli import run_cli
from harness.raw_protocol import RawWorkStream, make_constant_batch


@pytest.fixture
def open_run(create_token):
    """Returns the run as a new worker token with this name sees it."""

    def open_as(name):
        return df.connect(credentials=create_token(name, "worker")).run("counter")

    return open_as


def test_another_token_cannot_advance_or_fill_a_stream(run, open_run):
    stream, other_run = RawWorkStream(open_run("robot7")), open_run("other")
    stream.send_batch(1, 1)
    hello = other_run.handle.make_hello(acked=10**6)
    hello.stream_id = stream.hello.stream_id
    with pytest.raises(grpc.RpcError, match="belongs to the token 'robot7'") as error:
        RawWorkStream(other_run, hello).send_batch(10**6 + 1, 9)
    assert error.value.code() is grpc.StatusCode.PERMISSION_DENIED
    with pytest.raises(df.Error, match="belongs to the token 'robot7'"):
        other_run.handle.add_batches(lambda: [make_constant_batch(9)], hello)

    stream.send_batch(2, 2)
    assert run.dataset()["observation"][::2, 0].tolist() == [1, 2]


def test_admin_and_replacement_token_can_deliver_a_stream(run, open_run):
    stream = RawWorkStream(open_run("robot7"))
    stream.send_batch(1, 1)
    RawWorkStream(run, stream.hello).send_batch(2, 2)
    run_cli("tokens", "revoke", "robot7")
    RawWorkStream(open_run("robot7b"), stream.hello).send_batch(3, 3)
    assert run.dataset()["token"][::2].tolist() == ["robot7", "robot7", "robot7b"]


def test_rows_are_retracted_by_token_whatever_the_worker_calls_itself(run, open_run):
    worker_run = open_run("robot7")
    for worker in None, "ana":
        with worker_run.recorder(worker=worker) as recorder:
            recorder.step([0, 0, 0], label=[0, 0])
    forged_batch = make_constant_batch(1)
    forged_batch.token = "other"
    worker_run.handle.add_batches(lambda: [forged_batch], worker_run.handle.make_hello())
    run.add([[0, 0, 0]], [[0, 0]])
    assert run.retract(worker="robot7").labels == 4
    assert run.dataset()["token"].tolist() == ["admin"]
