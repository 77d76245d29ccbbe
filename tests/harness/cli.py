"""Running the `daggerfleet` command."""

import json
import subprocess
from typing import Any


def run_cli(*arguments: object, expect_failure: bool = False, **options: Any) -> Any:
    """Runs `daggerfleet ARGUMENTS --json`, checks its exit code, and returns the parsed output.

    `options` are passed to `subprocess.run`.
    """
    command = ["daggerfleet", *map(str, arguments), "--json"]
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert (result.returncode != 0) == expect_failure, (
        f"{command} exited with code {result.returncode}: {result.stderr}"
    )
    return json.loads(result.stdout)


def get_cli_error(*arguments: object, **options: Any) -> str:
    """Runs a `daggerfleet` command that must fail, and returns its error message."""
    message: str = run_cli(*arguments, expect_failure=True, **options)["error"]
    return message


def make_set_flags(*settings: str) -> list[str]:
    """Converts `key=value` config settings to `--set` flags."""
    return [f"--set={setting}" for setting in settings]
