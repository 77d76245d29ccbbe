"""Writes format-N.tar.gz: a store, a backup, an outbox, and the data that they must contain.

Run it once for each new store format, and never change an existing archive:
`PYTHONPATH=tests ./run exec python tests/stores/make_fixture.py`.
"""

import socket
import tarfile
import tempfile
from contextlib import suppress
from pathlib import Path

import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete

import daggerfleet as df
from harness.cli import run_cli
from harness.server import Server
from harness.waiting import wait_until

INTEGER_DTYPES = [f"{sign}int{bits}" for bits in (8, 16, 32, 64) for sign in ("", "u")]
DTYPES = ["bool", *INTEGER_DTYPES, "float16", "float32", "float64"]
FIELDS = {name: Box(0, 1, (2,), name) for name in DTYPES} | {
    "camera": Box(0, 255, (16, 16, 3), np.uint8),
    "depth": Box(0, 65535, (24, 24), np.uint16),
    "class": Discrete(3, start=1),
    "classes": MultiDiscrete([2, 5]),
    "bits": MultiBinary(3),
}
ACTION_SPACES = {"box": Box(-1, 1, (2,)), "discrete": Discrete(4), "binary": MultiBinary(2)}


def make_observation(step):
    camera = np.broadcast_to(np.arange(16, dtype=np.uint8)[:, None] + step, (16, 16, 3))
    depth = np.arange(24 * 24, dtype=np.uint16).reshape(24, 24) + step  # Stored as frames.
    return Dict(FIELDS, seed=step).sample() | {"camera": camera, "depth": depth, "ones": [step, 90]}


def create_run(client, name, action_space):
    """Creates a trained run with masked labels, attributes, a purged discard and a retraction."""
    observation_space = Dict(FIELDS | {"ones": df.SparseBinary(100, 3)})
    model = {"members": 2, "layers": [3], "image": {"height": 2, "width": 2}}
    run = client.create_run(name, observation_space, action_space, model=model, keep_versions=2)
    action_space.seed(0)
    labels = np.ma.masked_array([action_space.sample() for _ in range(6)])
    labels[0] = np.ma.masked
    run.add([make_observation(step) for step in range(6)], labels)
    wait_until(lambda: run.status().versions)
    for worker in "kept", "discarded", "retracted":
        with run.recorder(worker=worker, outbox=False) as recorder:
            for step in range(4):
                label = action_space.sample() if step % 2 else None
                recorder.act(make_observation(step))
                flags = {"terminated": step == 3, "truncated": step == 3, "failed": step == 2}
                action = action_space.sample()
                recorder.step(make_observation(step), action, label=label, reward=step / 2, **flags)
            recorder.flush()
            if worker == "discarded":
                recorder.end_episode(discard=True)
            else:
                recorder.end_episode(success=True, task="lift", tags=[worker])
    run.purge()
    run.update_episode(run.list_episodes(worker="kept")[0], task="push")
    run.retract(worker="retracted")
    run.wait()
    run.promote()
    return run


def read_expected_arrays(run):
    """Returns the dataset's columns, and under "answer" the actions of the version `stable`."""
    columns = run.dataset()
    observations = {
        key.removeprefix("observation."): value for key, value in columns.items() if "." in key
    }
    columns["answer"] = run.policy("stable").act_batch(observations)[0]
    return {f"{run.name}/{key}": value for key, value in columns.items()}


def main():
    socket.gethostname = lambda: "fixture"  # The host name is stored as the rows' source.
    with tempfile.TemporaryDirectory() as directory:
        expected = {}
        with Server(Path(directory, "data")) as server, df.connect(server.address) as client:
            for name, action_space in ACTION_SPACES.items():
                expected |= read_expected_arrays(create_run(client, name, action_space))
            client.fork_run("box", "fork").finish()
            client.run("fork").wait()
            client.run("fork").promote()
            expected |= read_expected_arrays(client.run("fork"))
            recorder = client.run("box").recorder(worker="orphan", outbox=Path(directory, "outbox"))
            server.kill()
            recorder.step(make_observation(0), label=[0, 0])
            with suppress(df.DataLoss):
                recorder.close(timeout=0)
        data_directory = server.data_directory
        run_cli("backup", Path(directory, "backup"), "--data", data_directory)
        store_format = run_cli("check", "--data", data_directory)["format"]
        np.savez(Path(directory, "expected.npz"), **expected)
        server.log_path.unlink()
        for path in *data_directory.glob("store/LOG*"), *data_directory.glob("store/OPTIONS*"):
            path.unlink()
        archive_path = Path(__file__).with_name(f"format-{store_format}.tar.gz")
        with tarfile.open(archive_path, "x:gz") as archive:
            archive.add(directory, ".")


if __name__ == "__main__":
    main()
