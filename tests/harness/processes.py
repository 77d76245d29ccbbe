"""Running and inspecting Linux processes."""

import subprocess
from pathlib import Path
from typing import Any


def run_command(*command: object, **options: Any) -> str:
    """Runs a command that must succeed, and returns its standard output."""
    output: str = subprocess.check_output(list(map(str, command)), text=True, **options)
    return output


def list_child_pids(pid: int) -> set[int]:
    files = Path(f"/proc/{pid}/task").glob("*/children")
    return {int(child) for file in files for child in file.read_text().split()}


def is_running(pid: int) -> bool:
    """Returns whether the process exists and is not a zombie."""
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False
