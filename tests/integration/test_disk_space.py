"""Deleting a run frees its disk space, and writes resume by themselves after a quota error."""

import resource
from contextlib import suppress

import numpy as np
import pytest
from gymnasium.spaces import Box

import daggerfleet as df
from harness.cli import run_cli
from harness.disk_faults import limit_resource
from harness.waiting import wait_until

SPACES = Box(0, 255, (96, 128, 3), np.uint8), Box(-1, 1, (1,))


def add_frames(run, row_count, seed=0):
    """Each frame takes 37 kB."""
    frames = np.random.default_rng(seed).integers(0, 256, (row_count, *SPACES[0].shape), np.uint8)
    run.add(frames, np.zeros((row_count, 1)))


def count_file_bytes(directory):
    byte_count = 0
    for path in directory.rglob("*"):
        with suppress(FileNotFoundError):
            byte_count += path.stat().st_size
    return byte_count


def test_deleting_the_last_run_that_has_the_frames_frees_them(client, server):
    source, other = (client.create_run(name, *SPACES, learner="external") for name in "ab")
    for seed in range(3):
        add_frames(source, 200, seed)
        add_frames(other, 10, seed)
    fork = client.fork_run("a", "fork")
    source.delete()
    server.restart()
    assert len(fork.dataset()["observation"]) == 600
    assert count_file_bytes(server.data_directory) > 22e6

    fork.delete()
    wait_until(lambda: count_file_bytes(server.data_directory) < 2e6)
    assert run_cli("check", "--server", server.address)["labels"] == 30


@pytest.mark.parametrize("max_file_bytes", [1, 200_000], ids=["in the log", "in a blob file"])
def test_writes_resume_after_a_file_size_limit_without_a_restart(server, max_file_bytes):
    with df.connect(server.address, timeout=0.5) as client:
        run = client.create_run("camera", *SPACES, learner="external")
        add_frames(run, 2)
        with limit_resource(server.process.pid, resource.RLIMIT_FSIZE, max_file_bytes):
            with pytest.raises(df.Unavailable, match="File too large"):
                add_frames(run, 20, seed=1)
            assert len(run.dataset()["observation"]) == 2
    with df.connect(server.address) as client:
        add_frames(client.run("camera"), 20, seed=1)
    assert server.process.poll() is None
    assert run_cli("check", "--server", server.address)["labels"] == 22
