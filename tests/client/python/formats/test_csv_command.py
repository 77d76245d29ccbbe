"""CSV imports, which the command-line program performs."""

import pytest

import daggerfleet as df
from daggerfleet._formats.csv_command import _run_data_command
from harness.cli import run_cli

VALID_CSV = "episode,obs_0,obs_1,action_0\n0,0.5,-1,0.25\n0,1.5,2,-0.5\n1,2.5,3,1\n"


@pytest.mark.parametrize(
    "text",
    [
        VALID_CSV,
        "```csv\n" + VALID_CSV.replace("0\n0,0.5,-1", "0\n-,m,m/s2,rad\n0,0.5,(1)") + "```\n",
        "\ufeffMy robot;;\r\n\r\n"
        + VALID_CSV.upper().replace(",", ";").replace(".", ",").replace("\n", ";\r\n"),
        VALID_CSV.replace(",", " \t ").replace("\n", "\n\t\t\n"),
        "Label,Observation[1],note,Observation[0],Episode\n"
        '.25,-1,"a, ""b""\nc",.5,x\n-.5,2,,"1.5",x\n1,3,,25e-1,y',
        "obs_x,obs_speed,action,done\n0.5,-1,0.25,false\n1.5,2,-0.5,TRUE\n2.5,3,1,false\n",
    ],
)
def test_csv_dialects_import_identically(server, client, tmp_path, text):
    (file := tmp_path / "a.csv").write_text(text, newline="")
    assert run_cli("data", "import", "a", file, "--server", server.address)["labels"] == 3
    dataset = client.run("a").dataset()
    assert dataset["observation"].tolist() == [[0.5, -1], [1.5, 2], [2.5, 3]]
    assert dataset["label"].tolist() == [[0.25], [-0.5], [1]] and dataset["step"].tolist() == [
        0,
        1,
        0,
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            VALID_CSV.replace("2,-", "two,-"),
            "row 3, column 'obs_1': expected a finite number, got 'two'",
        ),
        (VALID_CSV.replace("3,1", "nan,1"), "row 4, column 'obs_1'"),
        (
            VALID_CSV.replace("1.5", ""),
            "row 3, column 'obs_0': expected a number, got an empty cell",
        ),
        (VALID_CSV + "1,2\n", "row 5: expected 4 cells, got 2"),
        (VALID_CSV.replace("obs_1", "obs_2"), "missing between 'obs_0' and 'obs_2'"),
        ("obs;action\n1;2\n3,000;4\n", "'3,000' in row 3 may mark decimals or thousands"),
        ("obs;action\n1,5;2\n2.5;4\n", "row 3, column 'obs'"),
        ("x,y\n1,2\n", r"observation=\[...\]"),
    ],
)
def test_invalid_csv_is_reported_and_creates_no_run(client, tmp_path, text, message):
    (file := tmp_path / "a.csv").write_text(text)
    with pytest.raises(df.InvalidInput, match=message):
        client.import_data("a", file)
    assert client.runs() == []


@pytest.mark.parametrize("cells", ["1,200.5;1,500", "1.200,5;1.500", "1 200,5;1 500"])
def test_thousands_separator_is_inferred_from_the_whole_file(client, tmp_path, cells):
    (file := tmp_path / "a.csv").write_text(f"obs_0;obs_1;action\n{cells};1\n")
    assert client.import_data("a", file).dataset()["observation"].tolist() == [[1200.5, 1500]]


def test_command_status_code_selects_the_exception(client, tmp_path):
    (file := tmp_path / "a.csv").write_text(VALID_CSV)
    run = client.import_data("a", file)
    run.delete()
    with pytest.raises(df.NotFound):
        _run_data_command(client.channel, "export", "--run=a", f"--out={file}")


def test_second_file_is_matched_by_column_names(server, client, tmp_path):
    (first := tmp_path / "a.csv").write_text("speed,angle,steer,note\n50.5,1.5,-0.25,x\n")
    (second := tmp_path / "b.csv").write_text("action_steer,obs_angle,obs_speed\n0.5,2.5,51.5\n")
    run = client.import_data("a", first, observation=["speed", "angle"], label="steer")
    assert (run.import_report.columns["label"], run.import_report.ignored) == (["steer"], ["note"])
    report = run_cli("data", "import", "a", second, "--server", server.address)
    assert report["columns"]["observation"] == ["obs_speed", "obs_angle"]
    assert run.dataset()["observation"].tolist() == [[50.5, 1.5], [51.5, 2.5]]


def test_error_after_the_first_batch_stores_nothing(client, tmp_path):
    (file := tmp_path / "a.csv").write_text("obs,action\n" + "1,0.5\n" * 40_000 + ",0.5\n")
    with pytest.raises(df.InvalidInput, match="row 40002, column 'obs'"):
        client.import_data("a", file)
    assert client.runs() == []


def test_driving_log_with_decimal_commas_is_rejected_with_that_cause(client, tmp_path):
    (tmp_path / "driving_log.csv").write_text("c.jpg,l.jpg,r.jpg,-0,25,0,8,0,30,19\n")
    with pytest.raises(df.InvalidInput, match="decimal comma"):
        client.import_data("a", tmp_path)
