"""`daggerfleet compare`."""

import csv
import signal
import statistics
import subprocess

import pytest

from harness.cli import run_cli
from harness.paths import EXAMPLES_DIRECTORY

# Student's t for a 95% interval from two seeds.
T_CRITICAL_VALUE = 12.706


def make_compare_arguments(output_directory):
    config = EXAMPLES_DIRECTORY / "road.yaml"
    return "compare", config, "--seeds", 2, "--out", output_directory, "--set", "labels=1000"


@pytest.fixture(scope="module")
def output_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("comparison")


@pytest.fixture(scope="module")
def report(output_directory):
    return run_cli(*make_compare_arguments(output_directory))


def test_summary_matches_per_run_results(report, output_directory):
    with (output_directory / "runs.csv").open() as file:
        runs = list(csv.DictReader(file))
    assert list(report["methods"]) == ["bc", "dagger", "ensemble", "hg"]
    for method, summary in report["methods"].items():
        returns = [float(run["return"]) for run in runs if run["method"] == method]
        margin = T_CRITICAL_VALUE * statistics.stdev(returns) / 2**0.5
        assert summary["return"]["high"] == pytest.approx(statistics.mean(returns) + margin)
        assert summary["steering_distance"]["mean"] > 0
    assert report["methods"]["hg"]["tau"]["mean"] > 0
    assert report["methods"]["ensemble"]["return"]["mean"] > 270


def test_interrupted_comparison_resumes_with_identical_results(report, spawn, tmp_path):
    arguments = make_compare_arguments(tmp_path)
    process = spawn(["daggerfleet", *arguments], stderr=subprocess.PIPE, text=True)
    assert "1 of 8 runs" in process.stderr.readline()
    process.send_signal(signal.SIGINT)
    assert process.wait(60) == 130
    for method, summary in run_cli(*arguments)["methods"].items():
        assert summary["return"] == report["methods"][method]["return"]
