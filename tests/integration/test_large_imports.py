"""Imports that are too large for one commit, and so are staged on disk."""

import itertools
import threading

import numpy as np
import psutil
import pytest

import daggerfleet as df
from daggerfleet._transport.batches import make_batch
from daggerfleet._transport.upload import upload_requests
from daggerfleet.v1 import service_pb2 as pb
from daggerfleet.v1.data_pb2 import Batch
from harness.cli import run_cli
from harness.noise_images import count_directory_bytes, create_image_run, make_noise_images
from harness.waiting import wait_until

MEGABYTE = 10**6
IMAGES = make_noise_images(28)  # About 1 MB.


@pytest.fixture
def run(client):
    return create_image_run(client, "images")


def make_image_batch(episode=0, label=0.0):
    return make_batch(
        {
            "observation": IMAGES,
            "label": np.full((len(IMAGES), 1), label, np.float32),
            "labelled": np.ones(len(IMAGES), bool),
            "episode": np.full(len(IMAGES), episode),
        }
    )


def count_blob_bytes(server):
    return count_directory_bytes(server.data_directory, "*.blob")


def test_import_is_invisible_and_delays_no_recorder_until_it_is_complete(run, server):
    server_process = psutil.Process(server.process.pid)
    memory_samples = []

    def generate_batches():
        for index in range(200):
            yield make_image_batch(episode=index // 50)
            if index % 50 == 49:
                recorder.step(IMAGES[0], label=[0])
                recorder.flush()
                assert run.status().labels == index // 50 + 1
                memory_samples.append(server_process.memory_info().rss)
        yield Batch(episodes=[{"episode": 0, "success": True, "task": "lift"}])

    with run.recorder(outbox=False) as recorder:
        run.handle.add_batches(generate_batches, run.handle.make_hello())
        recorder.step(IMAGES[0], label=[0])
    assert memory_samples[-1] - memory_samples[0] < 75 * MEGABYTE  # Of the 150 MB in between.
    assert sorted(episode.steps for episode in run.list_episodes()) == [5] + [1400] * 4
    assert [episode.steps for episode in run.list_episodes(task="lift", success=True)] == [1400]
    assert run_cli("check", "--server", server.address)["labels"] == 5605


def test_refused_and_repeated_imports_leave_nothing_on_disk(run, server):
    def add_batches(*last_batches, label=0.0):
        batches = [*[make_image_batch(label=label)] * 12, *last_batches]
        return run.handle.add_batches(lambda: batches, run.handle.make_hello(), lambda: "hash")

    with pytest.raises(df.InvalidInput, match="label"):
        add_batches(make_image_batch(label=np.nan))
    with pytest.raises(df.InvalidInput, match="all 336 of its labels are outside"):
        add_batches(label=5)
    assert run.status().steps == 0
    assert [add_batches(), add_batches()] == [True, False]
    assert run.status().steps == 336
    wait_until(lambda: count_blob_bytes(server) < 15 * MEGABYTE)


def test_import_that_a_crash_interrupts_is_erased_at_restart(run, server):
    def generate_requests():
        yield pb.AddDataRequest(hello=run.handle.make_hello())
        yield from [pb.AddDataRequest(batch=make_image_batch())] * 20
        wait_until(lambda: count_blob_bytes(server) > 12 * MEGABYTE)
        server.restart()

    with pytest.raises(df.Unavailable):
        upload_requests(run.handle.channel, "AddData", generate_requests())
    assert run.status().steps == 0
    wait_until(lambda: count_blob_bytes(server) < MEGABYTE)


def test_endless_import_is_refused_at_its_hello_or_when_its_run_is_deleted(run):
    def upload_endlessly(hello):
        batches = itertools.repeat(pb.AddDataRequest(batch=make_image_batch()))
        requests = itertools.chain([pb.AddDataRequest(hello=hello)], batches)
        upload_requests(run.handle.channel, "AddData", requests)

    hello = run.handle.make_hello()
    hello.spaces.action.shape[0] = 7
    with pytest.raises(df.InvalidInput, match="action"):
        upload_endlessly(hello)
    deletion = threading.Timer(0.1, run.delete)
    deletion.start()
    with pytest.raises(df.NotFound, match="was deleted"):
        upload_endlessly(run.handle.make_hello())
    deletion.join()
