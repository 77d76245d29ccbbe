"""Imports of LeRobot datasets."""

import numpy as np
import pytest

import daggerfleet as df
from harness.dataset_files import encode_image, write_lerobot, write_lossless_video

NO_TRAINING = {"learner": "external"}
STATES = np.arange(36, dtype=np.float32).reshape(12, 3)
ACTIONS = np.arange(24, dtype=np.float32).reshape(12, 2) / 8 + 1
COLUMNS = {"observation.state": STATES, "action": ACTIONS}


def test_only_interventions_become_labels(client, tmp_path, capsys, caplog):
    is_intervention = np.arange(12) % 4 == 3
    extra_columns = {"intervention": is_intervention, "battery": np.ones(12)}
    root = write_lerobot(tmp_path / "a", COLUMNS | extra_columns, 4)
    run = client.import_data("a", root, **NO_TRAINING)
    dataset = run.dataset()
    assert dataset["labelled"].tolist() == dataset["expert_in_control"].tolist()
    assert dataset["label"][dataset["labelled"]].tolist() == ACTIONS[is_intervention].tolist()
    assert dataset["action"].tolist() == ACTIONS.tolist()
    assert (run.import_report.labels, run.import_report.ignored) == (3, ["battery"])
    assert "Labels: action, as numbers, only where intervention is true" in capsys.readouterr().err
    assert "Ignored columns: battery" in caplog.text
    assert client.import_data("b", root, intervention=False, **NO_TRAINING).status().labels == 12


def test_tasks_outcomes_and_timestamps_are_kept(client, tmp_path):
    columns = COLUMNS | {"next.success": np.arange(12) == 6}
    root = write_lerobot(tmp_path / "a", columns, 4, tasks=["open", "=close"])
    run = client.import_data("a", root, **NO_TRAINING)
    assert run.dataset()["task"].tolist() == ["open"] * 4 + ["=close"] * 4 + ["open"] * 4
    np.testing.assert_allclose(run.dataset()["time"], [0, 0.1, 0.2, 0.3] * 3, atol=1e-6)
    assert [episode.task for episode in run.list_episodes(success=True)] == ["=close"]
    assert len(run.list_episodes(success=False)) == 2


@pytest.mark.parametrize(("storage", "unit"), [("image", "mm"), ("video", "mm"), ("video", "m")])
def test_depth_keeps_its_unit(client, tmp_path, storage, unit):
    millimetres = np.linspace(200, 5000, 12 * 32 * 40).astype(np.uint16).reshape(12, 32, 40)
    info = {"is_depth_map": True, "depth_unit": unit, "video.depth_max": 6.0, "video.shift": 2.0}
    feature = {"dtype": storage, "shape": [32, 40, 1], "info": info}
    columns = dict(COLUMNS)
    if storage == "image":
        columns["observation.depth"] = [{"bytes": encode_image(m, "PNG")} for m in millimetres]
    else:
        codes = 4095 * np.log((millimetres / 1000 + 2) / 2.01) / np.log(8 / 2.01)
        path = tmp_path / "a/videos/observation.depth_0.mp4"
        write_lossless_video(path, np.rint(codes).astype(np.uint16), "gray12le")
    root = write_lerobot(tmp_path / "a", columns, 12, {"observation.depth": feature})
    depth = client.import_data("a", root, **NO_TRAINING).dataset()["observation.depth"]
    scale = 1000.0 if unit == "m" else 1.0
    np.testing.assert_allclose(depth * scale, millimetres[..., None], atol=2)


@pytest.mark.parametrize("is_run_from_spaces", [False, True])
def test_elements_are_matched_by_name(client, tmp_path, is_run_from_spaces):
    def write_dataset(name, order, state_names="xyz"):
        features = {
            "observation.state": {"names": [state_names[index] for index in order]},
            "action": {"names": {"motors": ["a", "b"] if order[0] == 0 else ["b", "a"]}},
        }
        actions = ACTIONS if order[0] == 0 else ACTIONS[:, ::-1]
        columns = {"observation.state": STATES[:, order] + order[0], "action": actions}
        return write_lerobot(tmp_path / name, columns, 6, features)

    if is_run_from_spaces:
        box = pytest.importorskip("gymnasium.spaces").Box
        client.create_run("a", box(0, 99, (3,)), box(0, 9, (2,)), **NO_TRAINING)
    client.import_data("a", write_dataset("first", [0, 1, 2]), **NO_TRAINING)
    dataset = client.import_data("a", write_dataset("second", [2, 0, 1])).dataset()
    assert dataset["observation"].tolist() == [*STATES.tolist(), *(STATES + 2).tolist()]
    assert dataset["label"].tolist() == ACTIONS.tolist() * 2
    renamed = write_dataset("third", [0, 1, 2], state_names="uvw")
    with pytest.raises(df.InvalidInput, match=r"has the elements \(x, y, z\), but .* \(u, v, w\)"):
        client.import_data("a", renamed)
    assert client.import_data("a", renamed, observation="state").import_report.repeated


def test_missing_file_is_an_error_unless_its_episode_is_excluded(client, tmp_path):
    root = write_lerobot(tmp_path / "a", COLUMNS, 4)
    (root / "data/chunk-000/episode_000001.parquet").unlink()
    with pytest.raises(df.InvalidInput, match=r"missing the files .*episode_000001.parquet"):
        client.import_data("a", root)
    assert client.runs() == []
    run = client.import_data("a", root, episodes=[0, 2], **NO_TRAINING)
    assert run.dataset()["observation"][:, 0].tolist() == [0, 3, 6, 9, 24, 27, 30, 33]


def test_openpi_layout_is_recognized_and_selectable(client, tmp_path):
    frames = np.random.default_rng(0).integers(0, 256, (12, 14, 16, 3), np.uint8)
    cells = [{"bytes": encode_image(frame, "PNG")} for frame in frames]
    columns = {"state": STATES, "actions": ACTIONS, "wrist_image": cells}
    features = {"wrist_image": {"dtype": "image", "shape": [14, 16, 3]}}
    root = write_lerobot(tmp_path / "a", columns, 6, features)
    dataset = client.import_data("a", root, **NO_TRAINING).dataset()
    np.testing.assert_array_equal(dataset["observation.wrist_image"], frames)
    assert dataset["observation.state"].tolist() == STATES.tolist()
    assert dataset["label"].tolist() == ACTIONS.tolist()
    swapped = client.import_data("b", root, observation="actions", label="state", **NO_TRAINING)
    assert swapped.dataset()["label"].tolist() == STATES.tolist()
    assert swapped.import_report.ignored == ["wrist_image"]
