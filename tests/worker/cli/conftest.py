"""Fixtures for the tests of the `daggerfleet` command."""

import pytest


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    """The command writes its data directory and policy files to the working directory."""
    monkeypatch.chdir(tmp_path)
