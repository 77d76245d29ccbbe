"""Exports, read back by the SDK and by other tools."""

import json
import subprocess

import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiDiscrete
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import daggerfleet as df
from daggerfleet._formats.spool import Spool

NO_TRAINING = {"learner": "external"}
SPACES = {
    "box": (Box(-9, 9, (3,), np.float64), Box(-1, 1, (2,))),
    "one": (Box(-9, 9, (1,)), Discrete(3, start=1)),
    "grey": (Box(0, 255, (2, 12, 13), np.uint8), Box(-1, 1, (1,))),
    "dict": (
        Dict(
            {
                "eye": Box(0, 255, (12, 13, 3), np.uint8),
                "arm": Dict({"q1": Box(-1, 1, (2, 2)), "on": Discrete(2)}),
            }
        ),
        MultiDiscrete([3, 4]),
    ),
}


def get_episode_lengths(dataset):
    return np.unique(dataset["episode"], return_counts=True)[1].tolist()


def record_run(client, observation_space, action_space):
    """Returns a run with two episodes, of 5 and 7 steps, in which some steps are labelled."""
    run = client.create_run("source", observation_space, action_space, **NO_TRAINING)
    observation_space.seed(0)
    action_space.seed(0)
    with run.recorder(worker='=1+1,"x"') as recorder:
        for step in range(12):
            label = action_space.sample() if step % 3 else None
            observation, action = observation_space.sample(), action_space.sample()
            recorder.step(observation, action, label, step / 7, step == 2, terminated=step == 4)
    run.update_episode(
        run.dataset()["episode"][-1], success=True, task="=2+2", tags=["@a", 'b,"c"']
    )
    return run


@pytest.mark.parametrize("spaces", SPACES)
@pytest.mark.parametrize("format_name", ["npz", "csv", "minari", "lerobot"])
def test_export_then_import_preserves_the_dataset(client, tmp_path, format_name, spaces):
    run, path = record_run(client, *SPACES[spaces]), tmp_path / f"saved.{format_name}"
    run.export_data(path)
    expected = run.dataset()
    client.create_run("existing", *SPACES[spaces], **NO_TRAINING)
    for name in ("new", "existing", "new"):
        actual = client.import_data(name, path, **NO_TRAINING).dataset()
        assert get_episode_lengths(actual) == [5, 7] and set(actual["source"]) == {
            f"import:saved.{format_name}"
        }
        episodes = client.run(name).list_episodes()
        assert sorted((e.steps, e.success, e.task, list(e.tags)) for e in episodes) == [
            (5, None, "", []),
            (7, True, "=2+2", ["@a", 'b,"c"']),
        ]
        for column in expected.keys() - {"episode", "source", "label", "row_id", "token"}:
            # CSV has no dtypes or shapes, so those of a new run may differ.
            inferred = actual[column].astype(expected[column].dtype).reshape(expected[column].shape)
            comparable = inferred if (name, format_name) == ("new", "csv") else actual[column]
            np.testing.assert_array_equal(comparable, expected[column], column, strict=True)
        np.testing.assert_array_equal(
            actual["label"][actual["labelled"]], expected["label"][expected["labelled"]]
        )
    if format_name == "csv":
        assert path.read_text().splitlines()[1].endswith(''',"\'=1+1,""x"""''')
        assert """,1,"'=2+2","[""@a"",""" in path.read_text().splitlines()[-1]


def test_minari_reads_an_export(client, tmp_path, monkeypatch):
    minari = pytest.importorskip("minari")
    run = record_run(client, *SPACES["dict"])
    run.export_data(tmp_path / "arm-v0", "minari")
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    dataset = minari.load_dataset("arm-v0")
    assert dataset.observation_space == SPACES["dict"][0] and dataset.total_steps == 12
    np.testing.assert_array_equal(
        dataset[1].observations["eye"][:-1], run.dataset()["observation.eye"][5:]
    )


def test_minari_lists_an_export(client, tmp_path, monkeypatch):
    pytest.importorskip("minari")
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "root"))
    run = record_run(client, *SPACES["box"])
    run.export_data(tmp_path / "root/lab/arm-v0", "minari")
    with pytest.raises(df.InvalidInput, match="dataset id such as demos-v0"):
        run.export_data(tmp_path / "root/unversioned", "minari")
    assert "lab/arm-v0" in subprocess.check_output(["minari", "list", "local"], text=True)


def test_lerobot_export_groups_interleaved_episodes_and_has_their_statistics(client, tmp_path):
    parquet = pytest.importorskip("pyarrow.parquet")
    run = client.create_run("a", Box(0, 99, (2,)), Box(0, 99, (2,)), **NO_TRAINING)
    values = np.repeat(np.arange(22.0), 2).reshape(22, 2)
    run.add(values, values, episodes=np.arange(22) % 2)
    run.export_data(tmp_path / "a", "lerobot")
    rows = parquet.read_table(tmp_path / "a/data").to_pydict()
    assert [action[0] for action in rows["action"]] == [*range(0, 22, 2), *range(1, 22, 2)]
    assert all(rows["intervention"]) and rows["observation.environment_state"] == rows["action"]
    episodes = parquet.read_table(tmp_path / "a/meta/episodes").to_pydict()
    assert episodes["stats/action/q10"] == [[2, 2], [3, 3]]
    assert json.loads((tmp_path / "a/meta/stats.json").read_text())["action"]["q50"] == [10.5] * 2


@pytest.mark.parametrize("format_name", ["npz", "minari", "lerobot"])
def test_interrupted_export_leaves_nothing(client, tmp_path, monkeypatch, format_name):
    run = record_run(client, *SPACES["box"])
    read_column = Spool.read_column

    def interrupt(spool, name=None):
        if name != "episode":
            raise KeyboardInterrupt
        return read_column(spool, name)

    monkeypatch.setattr(Spool, "read_column", interrupt)
    monkeypatch.setattr(Spool, "read_episodes", interrupt)
    with pytest.raises(KeyboardInterrupt):
        run.export_data(tmp_path / "exports/a-v0", format_name)
    assert not (tmp_path / "exports").exists()


def test_pandas_reads_the_lerobot_task_index(client, tmp_path):
    pandas = pytest.importorskip("pandas")
    record_run(client, *SPACES["box"]).export_data(tmp_path / "a", "lerobot", task="Lift it")
    tasks = pandas.read_parquet(tmp_path / "a/meta/tasks.parquet")
    assert tasks.task_index.to_dict() == {"Lift it": 0, "=2+2": 1}


@settings(max_examples=10, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(arrays(np.float64, (4, 2), elements=st.floats(-1e29, 1e29)))
def test_csv_preserves_float64_exactly(client, tmp_path, values):
    runs = [
        client.create_run(name, Box(-np.inf, np.inf, (2,), float), Box(-1, 1, (1,)), **NO_TRAINING)
        for name in "ab"
    ]
    runs[0].add(values, np.zeros((4, 1)))
    runs[0].export_data(tmp_path / "a.csv")
    assert (client.import_data("b", tmp_path / "a.csv").dataset()["observation"] == values).all()
    for run in runs:
        run.delete()
