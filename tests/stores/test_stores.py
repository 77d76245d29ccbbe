"""Opens the fixtures of every store format, each written by the release that introduced it.

Format 1 predates backups, outboxes, retractions, sparse fields and masked labels, so its archive
has only a store.
"""

import tarfile
from pathlib import Path

import numpy as np
import pytest

import daggerfleet as df
from harness.cli import run_cli
from harness.server import Server

FIXTURE_DIRECTORY = Path(__file__).parent
FORMATS = sorted(int(path.name[7:-7]) for path in FIXTURE_DIRECTORY.glob("format-*.tar.gz"))
FORMATS_WITH_BACKUPS = [store_format for store_format in FORMATS if store_format >= 2]


def extract_fixture(store_format, directory):
    with tarfile.open(FIXTURE_DIRECTORY / f"format-{store_format}.tar.gz") as archive:
        archive.extractall(directory, filter="data")


def assert_runs_are_complete_and_trainable(server, expected_path):
    with np.load(expected_path) as arrays, df.connect(server.address) as client:
        run_count = len({key.partition("/")[0] for key in arrays})
        assert run_cli("check", "--server", server.address)["runs"] == run_count
        for name in client.runs():
            run, prefix = client.run(name), f"{name}/"
            expected = {
                key.removeprefix(prefix): arrays[key] for key in arrays if key.startswith(prefix)
            }
            dataset, expected_actions = run.dataset(), expected.pop("answer")
            for key, column in expected.items():
                np.testing.assert_array_equal(dataset[key], column, err_msg=key, strict=True)
            observations = {
                key.removeprefix("observation."): dataset[key] for key in dataset if "." in key
            }
            actions, _ = run.policy("stable").act_batch(observations)
            assert actions == pytest.approx(expected_actions, abs=1e-5)

            version_count = run.status().versions
            run.add(observations, expected_actions)
            assert run.wait().versions > version_count


def test_every_format_up_to_the_current_one_has_a_fixture(server):
    current_format = run_cli("check", "--server", server.address)["format"]
    assert list(range(1, current_format + 1)) == FORMATS


@pytest.mark.parametrize("store_format", FORMATS)
def test_store_opens_with_all_data_and_resumes_training(store_format, tmp_path):
    extract_fixture(store_format, tmp_path)
    with Server(tmp_path / "data") as server:
        assert_runs_are_complete_and_trainable(server, tmp_path / "expected.npz")


@pytest.mark.parametrize("store_format", FORMATS_WITH_BACKUPS)
def test_backup_restores_with_all_data_and_resumes_training(store_format, tmp_path):
    extract_fixture(store_format, tmp_path)
    run_cli("restore", tmp_path / "backup", "--data", tmp_path / "restored")
    with Server(tmp_path / "restored") as server:
        assert_runs_are_complete_and_trainable(server, tmp_path / "expected.npz")


@pytest.mark.parametrize("directory_name", ["data", "restored"])
@pytest.mark.parametrize("store_format", FORMATS_WITH_BACKUPS)
def test_retractions_can_be_undone_and_outbox_is_delivered(store_format, directory_name, tmp_path):
    extract_fixture(store_format, tmp_path)
    run_cli("restore", tmp_path / "backup", "--data", tmp_path / "restored")
    with Server(tmp_path / directory_name) as server, df.connect(server.address) as client:
        for name in client.runs():
            run = client.run(name)
            assert run.undo_retraction(run.retractions()[0]).steps == 4
        sent = run_cli("outbox", "send", tmp_path / "outbox", "--server", server.address)
        assert sent == {"steps": 1}
