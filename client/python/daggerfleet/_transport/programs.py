"""Locates the project's executables, which are installed separately from the SDK."""

import shutil

from daggerfleet.errors import Error


def find_program(name: str) -> str:
    """Returns the executable's path, or raises Error with installation instructions."""
    if path := shutil.which(name):
        return path
    raise Error(
        f"{name} is not on PATH. The SDK is pure Python, and the executables are installed "
        "separately. In a checkout of daggerfleet, `./run package` builds their conda package, "
        "`./run build` puts them in build/release/bin, and `./run exec python ...` runs Python "
        "with them on PATH"
    )
