"""End-to-end learning on the built-in tasks, with the papers' learners."""

import gzip

import numpy as np
import pytest
from PIL import Image

from harness.cli import get_cli_error, make_set_flags, run_cli
from harness.datasets import OCR_PATH, OCR_WORDS_PER_FOLD
from harness.paths import EXAMPLES_DIRECTORY

# The color in which the bottom row of a video marks the expert's steps.
EXPERT_COLOR = (255, 153, 51)


def train_example(example, data_directory, *settings, **options):
    config = EXAMPLES_DIRECTORY / f"{example}.yaml"
    return run_cli("train", config, "--data", data_directory, *make_set_flags(*settings), **options)


def train_bc_and_dagger(example, directory, *settings):
    return [
        train_example(example, directory / method, f"method={method}", "sync=true", *settings)
        for method in ("bc", "dagger")
    ]


def make_eval_arguments(example, run):
    return "eval", EXAMPLES_DIRECTORY / f"{example}.yaml", "--policy", run["policy"]


def test_tightrope_cost_is_linear_in_horizon_for_dagger_and_quadratic_for_bc(tmp_path):
    horizon, slip_probability = 40, 0.002
    bc_cost, dagger_cost = (
        -run_cli(*make_eval_arguments("tightrope", run), "--episodes", 3000)["mean_return"]
        for run in train_bc_and_dagger("tightrope", tmp_path)
    )
    assert dagger_cost == pytest.approx(horizon * slip_probability, rel=0.3)
    assert bc_cost == pytest.approx(horizon * (horizon + 1) / 2 * slip_probability, rel=0.3)


def test_dagger_beats_bc_on_kart_and_video_marks_expert_steps(tmp_path):
    bc_run, dagger_run = train_bc_and_dagger("kart", tmp_path, "model.members=2")
    assert dagger_run["evaluation"]["falls_per_lap"] == 0 < bc_run["evaluation"]["falls_per_lap"]

    video_path = tmp_path / "lap.gif"
    arguments = *make_eval_arguments("kart", dagger_run), "--episodes=1"
    guard_flags = "--guard=expert", "--random=0.5"
    score = run_cli(*arguments, "--set=task.horizon=30", *guard_flags, "--video", video_path)
    with Image.open(video_path) as gif:
        assert gif.n_frames == 30
        gif.seek(29)
        bottom_row = np.asarray(gif.convert("RGB"))[-1]
    expert_fraction = (bottom_row == EXPERT_COLOR).all(1).mean()
    assert expert_fraction == pytest.approx(score["handed_over"], abs=0.02)
    assert 0 < expert_fraction < 1
    assert "ends in .gif" in get_cli_error(*arguments, "--video=lap.mp4")


def test_dagger_beats_bc_on_held_out_platformer_stages(tmp_path):
    bc_run, dagger_run = train_bc_and_dagger("platformer", tmp_path, "evaluation.episodes=100")
    assert dagger_run["evaluation"]["distance"] > max(bc_run["evaluation"]["distance"] + 10, 140)


def test_trail_network_learns_from_three_cameras(tmp_path):
    settings = "labels=300", "model.members=1", "task.horizon=30", "evaluation.episodes=0"
    run = train_example("trail", tmp_path, *settings)
    score = run_cli(*make_eval_arguments("trail", run), "--episodes=4")
    assert score["lost"] <= 0.25
    assert score["metres"] > 35  # The expert covers 60.


@pytest.mark.skipif(not OCR_PATH.exists(), reason=f"Taskar's OCR dataset is not at {OCR_PATH}")
def test_svm_generalizes_to_held_out_ocr_fold(tmp_path):
    settings = f"task.path={OCR_PATH}", "labels=141000", "rounds.labels=20000"
    score = train_example("ocr", tmp_path, *settings)["evaluation"]
    assert score["mean_steps"] * OCR_WORDS_PER_FOLD[0] == pytest.approx(4617)  # Letters in fold 0.
    assert score["accuracy"] > 0.84


def test_ocr_excludes_test_fold_from_training_and_rejects_unreadable_file(tmp_path):
    # Every word is the same image, which is labelled "a" in fold 0 and "b" in the other folds.
    lines = [
        f"{i}\t{'b' if i % 10 else 'a'}\t-1\t{i}\t1\t{i % 10}" + "\t1" * 128 for i in range(50)
    ]
    words_path = tmp_path / "words.gz"
    words_path.write_bytes(gzip.compress("\n".join(lines).encode()))
    settings = f"task.path={words_path}", "labels=100", "evaluation.episodes=5"
    assert train_example("ocr", tmp_path / "0", *settings)["evaluation"]["accuracy"] == 0
    run = train_example("ocr", tmp_path / "1", *settings, "task.fold=1")
    assert run["evaluation"]["accuracy"] == 1

    words_path.write_bytes(words_path.read_bytes()[:-9])
    error = train_example("ocr", tmp_path, *settings, expect_failure=True)["error"]
    assert "unexpected end of file" in error
    assert "task.path: cannot read" in train_example("ocr", tmp_path, expect_failure=True)["error"]
