"""Camera observations, from the worker through its outbox to the server and back."""

import re
import resource
from contextlib import contextmanager

import numpy as np
import pytest
from gymnasium.spaces import Box, Dict

import daggerfleet as df
from harness.cameras import PAN_SPACE, SimulatedCameras
from harness.cli import make_set_flags, run_cli
from harness.waiting import wait_until

MIB = 1 << 20


@pytest.fixture(scope="module")
def cameras():
    return SimulatedCameras(rendering_count=2)


def create_run(client, observation_space, **settings):
    settings |= {"method": "hg", "learner": "external"}
    return client.create_run("robot", observation_space, PAN_SPACE, **settings)


@contextmanager
def limit_file_size(max_bytes):
    original_limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (max_bytes, original_limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, original_limits)


@pytest.mark.parametrize("storage", [{}, {"jpeg_quality": 90}], ids=["lossless", "JPEG"])
def test_every_way_of_adding_frames_stores_them(client, cameras, storage):
    run = create_run(client, cameras.observation_space, storage=storage)
    observations = [cameras.capture_frames(pan) for pan in np.linspace(-1, 1, 6)]
    with run.recorder() as recorder:
        for observation in observations[:2]:
            recorder.step(observation, label=[0])
        recorder.add(observations[2:4], np.zeros((2, 1)))
    run.add(observations[4:], np.zeros((2, 1)))
    dataset = run.dataset()
    for key in cameras.observation_space:
        expected = np.array([observation[key] for observation in observations], np.int16)
        errors = np.abs(dataset[f"observation.{key}"] - expected).reshape(6, -1).mean(1)
        is_lossy = storage and key != "depth"
        assert ((errors > 0) & (errors < 4) if is_lossy else errors == 0).all(), key


def test_cpp_worker_follows_the_runs_jpeg_quality(client, server, spawn, tmp_path):
    config_path, first_frames = tmp_path / "config.yaml", []
    config_path.write_text("{task: trail, method: bc, labels: 4, learner: external}")
    for name, settings in ("lossless", []), ("jpeg", ["storage.jpeg_quality=90"]):
        flags = f"--name={name}", f"--server={server.address}", *make_set_flags(*settings)
        run_cli("runs", "create", config_path, *flags)
        spawn(["daggerfleet-worker", f"--server={server.address}", f"--run={name}", "--quiet"])
        run = client.run(name)
        wait_until(lambda run=run: run.status().labels)
        first_frames.append(run.dataset()["observation"][0].astype(int))
    assert 0 < np.abs(first_frames[0] - first_frames[1]).mean() < 6


def test_largest_observation_is_stored_and_a_larger_one_is_refused(client):
    space = Box(0, 255, (4096, 4096, 4), np.uint8)
    image = np.frombuffer(np.random.default_rng(0).bytes(64 * MIB), np.uint8).reshape(space.shape)
    run = create_run(client, space)
    with run.recorder(outbox=False) as recorder:
        recorder.step(image, label=[0])
    assert np.array_equal(run.dataset(columns=["observation"])["observation"][0], image)
    with pytest.raises(df.InvalidInput, match=r"observation: expected at most 64 MiB.* 67108868"):
        create_run(client, Dict(camera=space, state=PAN_SPACE))


def test_outbox_holds_and_counts_compressed_frames(client, server, cameras, outbox_directory):
    run = create_run(client, cameras.observation_space, storage={"jpeg_quality": 90})
    with run.recorder(outbox_bytes=8 * MIB) as recorder:  # Three raw rows.
        server.kill()
        for step in range(12):
            recorder.step(cameras.capture_frames(0), label=[0])
            with pytest.raises(df.DataLoss, match=f"^{step + 1} steps .* wait in"):
                recorder.flush(timeout=0)
        assert sum(path.stat().st_size for path in outbox_directory.iterdir()) < 5 * MIB
        server.start()
    assert run.status().steps == 12


def test_steps_that_are_only_in_memory_are_not_reported_as_saved(client, server, cameras):
    run = create_run(client, cameras.observation_space)
    recorder = run.recorder()
    server.kill()
    recorder.step(cameras.capture_frames(0), label=[0])
    with pytest.raises(df.DataLoss, match=r"^1 steps .* wait in"):
        recorder.flush(timeout=0)
    with limit_file_size(4 * MIB):
        for _ in range(9):
            recorder.step(cameras.capture_frames(0), label=[0])
        with pytest.raises(df.DataLoss, match=r"^10 steps are not acked") as error:
            recorder.close(timeout=0)
    counts = re.search(
        r"(\d+) steps are saved in .*; (\d+) steps are only in memory", str(error.value)
    )
    saved_count, unsaved_count = map(int, counts.groups())
    assert saved_count + unsaved_count == 10 and unsaved_count >= 7
    server.start()
    assert run_cli("outbox", "send", "--server", server.address) == {"steps": saved_count}
    assert run.status().labels == saved_count
