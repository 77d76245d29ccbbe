"""The server reads only the frames that an operation uses."""

from contextlib import contextmanager

import numpy as np
from gymnasium.spaces import Box

import daggerfleet as df
from daggerfleet.v1 import service_pb2 as pb
from daggerfleet.v1.console_pb2 import EpisodeRequest
from daggerfleet.v1.data_pb2 import Batch
from harness.camera_runs import create_camera_run, get_read_bytes, make_frames
from harness.waiting import wait_until

FRAMES = make_frames((96, 128, 3))
FRAME_COUNT = 4000
# The frames compress to more than half of their size.
STORED_BYTES = FRAME_COUNT * FRAMES[0].nbytes // 2


@contextmanager
def limit_reads(server, fraction=0.05):
    """Asserts that the block reads at most `fraction` of the stored frames' bytes."""
    start_bytes = get_read_bytes(server)
    yield
    assert get_read_bytes(server) - start_bytes < fraction * STORED_BYTES


@contextmanager
def wait_for_version(run):
    version_count = run.status().versions
    yield
    wait_until(lambda: run.status().versions > version_count)


def test_training_and_browsing_read_only_the_frames_that_they_use(server, client):
    create_camera_run(client, FRAMES, FRAME_COUNT, correction_count=4)
    server.restart()
    with df.connect(server.address) as new_client:
        run = new_client.run("camera")
        with limit_reads(server):
            assert run.metrics()["labels"][-1] == (FRAME_COUNT, 32)
            episodes = run.list_episodes()
            request = EpisodeRequest(run=run.handle.request, episode=episodes[0].id, row=500)
            assert len(run.handle.channel.call("GetEpisode", request).doubts) == 1000
            assert run.handle.channel.call("GetStep", request).picture
            assert run.dataset(["label", "labelled"])["labelled"].sum() == 32

        with run.recorder(outbox=False) as recorder:
            with limit_reads(server), wait_for_version(run):
                recorder.step(FRAMES[0], label=[0.5])
            with limit_reads(server), wait_for_version(run):
                recorder.end_episode(discard=True)
        with limit_reads(server), wait_for_version(run):
            run.retract(episodes=[episodes[0].id])
        with limit_reads(server):
            request = pb.SampleRequest(run=run.handle.request, rows=8, past=3, future=16)
            assert run.handle.channel.call("Sample", request).rows == 8

        run.finish()
        run.wait()
        with limit_reads(server), wait_for_version(run):
            run.add(FRAMES[:1], [[0.5]])


def test_a_query_rate_reads_a_bounded_sample_of_recent_frames(server, client):
    settings = {"method": "ensemble", "gate": {"ask_rate": 0.1}}
    run = create_camera_run(client, FRAMES, FRAME_COUNT, correction_count=4, **settings)
    with limit_reads(server, fraction=0.2), wait_for_version(run):
        run.add(FRAMES[:1], [[0.5]])
    assert run.status().thresholds.gate > 0


def test_a_large_batch_is_read_in_small_messages(client):
    frames = (
        np.zeros((40, 480, 640, 3), np.uint8) + np.arange(40, dtype=np.uint8)[:, None, None, None]
    )
    spaces = Box(0, 255, frames.shape[1:], np.uint8), Box(-1, 1, (1,))
    run = client.create_run("camera", *spaces, learner="external")
    batch = Batch(rows=len(frames))
    batch.columns.add(
        name="observation", dtype="uint8", shape=frames.shape[1:], data=frames.tobytes()
    )
    run.handle.add_batches(lambda: [batch], run.handle.make_hello())
    assert max(message.ByteSize() for message in run.handle.read_batches()) < 5 << 20
    np.testing.assert_array_equal(run.dataset(["observation"])["observation"], frames)
