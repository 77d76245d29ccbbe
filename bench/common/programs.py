"""Building and running the other programs that benchmarks use."""

import json
import os
import subprocess
from pathlib import Path
from typing import Any

from harness.paths import ROOT
from harness.processes import run_command
from harness.toolchain import get_tools_directory, make_toolchain_environment

BASELINES_DIRECTORY = ROOT / "bench/baselines"


def run_json_command(*command: object) -> Any:
    """Runs a command, and parses the last line of its output."""
    return json.loads(run_command(*command).splitlines()[-1])


def build_preset(preset: str, target: str) -> Path:
    """Builds `target` with a CMake preset, and returns the build directory."""
    configure = [f"--preset={preset}"]
    build = ["--build", f"--preset={preset}", "-t", target, f"--parallel={os.process_cpu_count()}"]
    for flags in configure, build:
        subprocess.run(["cmake", *flags], cwd=ROOT, env=make_toolchain_environment(), check=True)
    return ROOT / "build" / preset


def prepare_python311(name: str, *packages: str) -> Path:
    return prepare_python("3.11", name, *packages)


def prepare_python(version: str, name: str, *packages: str) -> Path:
    """Returns the interpreter of a cached virtual environment, creating it on first use."""
    tools_directory = get_tools_directory()
    venv, uv = tools_directory.parent / name, tools_directory / "bin/uv"
    if not (venv / ".ready").exists():
        subprocess.run([uv, "venv", "--clear", "--python", version, venv], check=True)
        install = ["pip", "install", "--quiet", "--compile-bytecode", "--python", str(venv)]
        subprocess.run([uv, *install, *packages], check=True)
        (venv / ".ready").touch()
    return venv / "bin/python"


def run_reverb_baseline(operation: str) -> Any:
    """Reverb's server listens on every interface, so it runs in its own network namespace."""
    python = prepare_python311("reverb", "dm-reverb[tensorflow]==0.14.0", "numpy<2")
    script = BASELINES_DIRECTORY / "reverb_rates.py"
    return run_json_command("unshare", "--net", "--map-root-user", python, script, operation)
