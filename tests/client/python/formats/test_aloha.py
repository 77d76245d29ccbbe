"""Imports of ALOHA's recordings."""

import h5py
import numpy as np
import pytest

import daggerfleet as df
from harness.dataset_files import encode_image, write_hdf5

ORANGE = np.full((16, 24, 3), (250, 120, 10), np.uint8)


def write_episode(directory, index, is_compressed=False):
    frames = np.stack([ORANGE] * 3)
    if is_compressed:  # OpenCV takes the recorder's RGB for BGR.
        jpeg = encode_image(ORANGE[..., ::-1].copy(), "JPEG") + bytes(20)
        frames = np.stack([np.frombuffer(jpeg, np.uint8)] * 3)
    arrays = {
        "observations/qpos": np.full((3, 14), index, np.float32),
        "observations/images/cam_high": frames,
        "action": np.ones((3, 14), np.float32),
        "base_action": np.full((3, 2), 2, np.float32),
    }
    return write_hdf5(directory / f"episode_{index}.hdf5", arrays)


@pytest.mark.parametrize("is_compressed", [False, True])
def test_directory_is_imported_in_episode_order(client, tmp_path, is_compressed):
    for index in 0, 2, 10:
        write_episode(tmp_path / "a", index, is_compressed)
    settings = {"learner": "external", "storage": {"jpeg_quality": 95}}
    run = client.import_data("a", tmp_path / "a", **settings)
    dataset = run.dataset()
    assert dataset["observation.qpos"][dataset["step"] == 0, 0].tolist() == [0, 2, 10]
    assert dataset["label"][0].tolist() == [1] * 14 + [2] * 2
    np.testing.assert_allclose(dataset["observation.images/cam_high"][-1], ORANGE, atol=4)
    assert run.import_report.warnings == ["The files of these episodes are missing: 1, 3 to 9."]


def test_incomplete_episode_is_named_and_nothing_is_stored(client, tmp_path):
    first_path = write_episode(tmp_path / "a", 0)
    with h5py.File(write_episode(tmp_path / "a", 1), "a") as file:
        del file["observations/qpos"]
    with pytest.raises(df.InvalidInput, match=r"episode_1.hdf5: expected .* observations/qpos"):
        client.import_data("a", tmp_path / "a")
    assert client.runs() == []
    options = {"observation": "qpos", "label": "action", "learner": "external"}
    assert client.import_data("a", first_path, **options).dataset()["label"].shape == (3, 14)
