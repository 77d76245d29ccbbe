"""Imports of Donkeycar's tubs."""

import json

import numpy as np
import pytest

import daggerfleet as df
from harness.dataset_files import encode_image

INPUTS = ["cam/image_array", "user/angle", "user/throttle", "user/mode", "pilot/angle"]
TYPES = ["image_array", "float", "float", "str", "float"]
MODES = ["user", "local_angle", "local", "user", "user", "user"]
MILLISECONDS = [0, 50, 100, 150, 200, 5000]
DELETED_INDEX = 3


def write_tub(directory, has_catalog):
    image_directory = directory / "images" if has_catalog else directory
    image_directory.mkdir(parents=True)
    records = []
    for index, mode in enumerate(MODES):
        image = np.full((12, 16, 3), 40 * index, np.uint8)
        (image_directory / f"{index}_cam.jpg").write_bytes(encode_image(image, "JPEG"))
        record = dict(zip(INPUTS, [f"{index}_cam.jpg", index / 8, 0.5, mode, -1.0], strict=True))
        time_name = "_timestamp_ms" if has_catalog else "milliseconds"
        records.append(record | {time_name: MILLISECONDS[index]})
    if has_catalog:
        catalogs = {"paths": ["catalog_0.catalog"], "current_index": 6}
        manifest = [INPUTS, TYPES, {}, {}, catalogs | {"deleted_indexes": [DELETED_INDEX]}]
        files = {"manifest.json": manifest, "catalog_0.catalog": records}
    else:
        files = {f"record_{index}.json": [record] for index, record in enumerate(records)}
        files |= {
            "meta.json": [{"inputs": INPUTS, "types": TYPES}],
            "exclude.json": [[DELETED_INDEX]],
        }
    for name, lines in files.items():
        (directory / name).write_text("".join(json.dumps(line) + "\n" for line in lines))
    return directory


@pytest.mark.parametrize("has_catalog", [True, False])
def test_only_the_drivers_controls_become_labels(client, tmp_path, has_catalog):
    tub = write_tub(tmp_path / "tub", has_catalog)
    dataset = client.import_data("a", tub, learner="external").dataset()
    np.testing.assert_allclose(dataset["observation"][:, 0, 0, 0], [0, 40, 80, 160, 200], atol=1)
    assert dataset["step"].tolist() == [0, 1, 2, 0, 0]
    assert dataset["labelled"].tolist() == [True, True, False, True, True]
    assert dataset["masked"][1].tolist() == [True, False] and dataset["label"][1, 1] == 0.5
    assert dataset["action"][:, 0].tolist() == [0, -1, -1, 0.5, 0.625]
    steering = client.import_data("b", tub, label="user/angle", learner="external").dataset()
    assert steering["label"][steering["labelled"]].tolist() == [[0], [0.5], [0.625]]


@pytest.mark.parametrize("name", ["catalog_0.catalog", "images/4_cam.jpg"])
def test_missing_file_is_named(client, tmp_path, name):
    (write_tub(tmp_path / "tub", has_catalog=True) / name).unlink()
    with pytest.raises(df.InvalidInput, match=f"missing the .* {name.removeprefix('images/')}"):
        client.import_data("a", tmp_path / "tub")
    assert client.runs() == []
