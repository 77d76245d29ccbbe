"""Builds environment.yml with py-rattler, for machines that have no conda."""

import asyncio
import os
import sys
from pathlib import Path

import rattler
import yaml


async def create_environment(file: Path, prefix: Path) -> None:
    specification = yaml.safe_load(file.read_text())
    records = await rattler.solve(
        [channel for channel in specification["channels"] if channel != "nodefaults"],
        # py-rattler parses NAME=VERSION=BUILD only with spaces between the parts.
        [
            spec.replace("=", " ") if spec.count("=") == 2 else spec
            for spec in specification["dependencies"]
        ],
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(records, prefix, show_progress=sys.stderr.isatty())


if __name__ == "__main__":
    asyncio.run(create_environment(Path(sys.argv[1]), Path(sys.argv[2])))
    # The installer's threads can outlive the interpreter's shutdown, and crash it.
    os._exit(0)
