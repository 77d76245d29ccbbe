"""Training on a CUDA device, and the error when there is none."""

import subprocess

import pytest

from harness.cli import get_cli_error
from harness.paths import EXAMPLES_DIRECTORY

# `cuda-check` exits with this code when CUDA is unavailable, and prints the reason last.
UNAVAILABLE_EXIT_CODE = 77


@pytest.fixture(scope="module")
def cuda_check():
    return subprocess.run(["cuda-check"], capture_output=True, text=True)


def test_cuda_training_matches_cpu(cuda_check):
    if cuda_check.returncode == UNAVAILABLE_EXIT_CODE:
        pytest.skip(f"CUDA is unavailable: {cuda_check.stdout.splitlines()[-1]}")
    assert cuda_check.returncode == 0, cuda_check.stdout


def test_unavailable_cuda_device_is_rejected_with_reason(cuda_check, tmp_path):
    if cuda_check.returncode != UNAVAILABLE_EXIT_CODE:
        pytest.skip("CUDA is available")
    config = EXAMPLES_DIRECTORY / "road.yaml"
    error = get_cli_error("train", config, "--data", tmp_path, "--set=device=cuda")
    assert f"device: cuda cannot be used, because {cuda_check.stdout.splitlines()[-1]}" in error
