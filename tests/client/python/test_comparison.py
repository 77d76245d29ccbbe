"""`compare` on a user's own environment."""

import csv

import pytest

import daggerfleet as df
from harness.envs import Dock, brake


def supervise(observation, proposal):
    label = brake(observation)
    return label if proposal is None or abs(proposal - label) > 0.05 else None


def test_reports_every_method_and_resumes(tmp_path):
    arguments = {"labels": 300, "seeds": 2, "out": tmp_path, "methods": ["bc", "ensemble", "hg"]}
    report = df.compare(Dock, brake, supervisor=supervise, **arguments)
    assert list(report["methods"]) == arguments["methods"]
    assert report["methods"]["ensemble"]["return"]["mean"] > -25
    with (tmp_path / "runs.csv").open() as file:
        assert len(list(csv.DictReader(file))) == 6

    def failing_expert(observation):
        raise KeyError("the expert was called")

    assert df.compare(Dock, failing_expert, supervisor=failing_expert, **arguments) == report
    with pytest.raises(KeyError, match="the expert was called"):
        df.compare(Dock, failing_expert, supervisor=failing_expert, **arguments | {"seeds": 3})
