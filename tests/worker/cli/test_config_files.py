"""How the `daggerfleet` command reads config files."""

from pathlib import Path

import pytest

from harness.cli import get_cli_error, run_cli


@pytest.mark.parametrize(
    ("text", "expected_error"),
    [
        (
            "task: road\nlables: 5",
            "line 2: unknown config key 'lables'; did you mean 'labels'?",
        ),
        ("task: rode\nlabels: 5", "task: expected one of"),
        ("task: road", "labels: expected a budget"),
        ("task: road\nlabels: -1", "labels: expected 1 to"),
    ],
)
def test_invalid_config_error_names_key(text, expected_error):
    Path("invalid.yaml").write_text(text)
    assert expected_error in get_cli_error("train", "invalid.yaml")


@pytest.mark.parametrize("line_ending", ["\n", "\r\n", "\r"])
def test_config_with_no_break_spaces_is_accepted(server, line_ending):
    lines = ("task:\u00a0road", "model:", "\u00a0\u00a0members: 3", 'name:\u00a0"a\u00a0b"')
    Path("pasted.yaml").write_bytes(line_ending.join(lines).encode())
    config = run_cli("runs", "create", "pasted.yaml", "--server", server.address)["config"]
    assert (config["task"]["name"], config["model"]["members"]) == ("road", 3)
    assert config["name"] == "a\u00a0b"
