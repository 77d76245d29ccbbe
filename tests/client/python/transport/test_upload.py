"""Uploads that are produced while they are sent."""

import tracemalloc
from itertools import count

import numpy as np
import pytest
from gymnasium.spaces import Box

import daggerfleet as df
from daggerfleet._transport.labelled_rows import LabelledRows
from daggerfleet.v1.data_pb2 import Batch

WIDTH = 4096


@pytest.fixture
def run(client):
    return client.create_run("run", Box(-1, 1, (WIDTH,)), Box(-1, 1, (1,)), learner="external")


def generate_batches(run, row_count):
    rows = LabelledRows(run.handle.spaces, np.zeros((row_count, WIDTH)), np.zeros(row_count))
    return rows.generate_demonstration_batches(None, None, 0)


def test_exception_from_the_iterator_propagates_and_stores_nothing(run):
    def fail_after_batches():
        yield from generate_batches(run, 200)
        raise KeyError("unreadable")

    with pytest.raises(KeyError, match="unreadable"):
        run.handle.add_batches(fail_after_batches, run.handle.make_hello())
    assert run.status().steps == 0


def test_refusal_stops_an_infinite_iterator(run):
    with pytest.raises(df.InvalidInput):
        run.handle.add_batches(lambda: (Batch(rows=1) for _ in count()), run.handle.make_hello())


def test_upload_restarts_after_the_server_is_killed(run, server):
    attempt_numbers = count(1)

    def kill_server_once():
        yield from generate_batches(run, 100)
        if next(attempt_numbers) == 1:
            server.kill()
            server.start()

    assert run.handle.add_batches(kill_server_once, run.handle.make_hello(), lambda: "hash")
    assert not run.handle.add_batches(kill_server_once, run.handle.make_hello(), lambda: "hash")
    assert run.status().steps == 100


def test_add_converts_a_large_array_in_slices(run):
    row_count = 4096  # 64 MiB as float32.
    observations = np.broadcast_to(np.float64(0.5), (row_count, WIDTH))
    labels = np.zeros(row_count)
    tracemalloc.start()
    try:
        run.add(observations, labels)
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak_bytes < 40 << 20
    labels[1500] = np.nan
    with pytest.raises(df.InvalidInput, match=r"label: .* got nan at index \[1500, 0\]"):
        run.add(observations, labels)
    assert run.dataset(["step"])["step"].tolist() == list(range(row_count))


def test_model_over_the_limit_is_refused_before_it_is_read(run, tmp_path):
    with (tmp_path / "huge.onnx").open("wb") as file:
        file.truncate(1 << 40)  # Sparse.
    with pytest.raises(df.InvalidInput):
        run.publish(tmp_path / "huge.onnx")
