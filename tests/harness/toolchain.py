"""The toolchain that `./run` installs."""

import os
from pathlib import Path


def get_tools_directory() -> Path:
    return Path(os.environ["DAGGERFLEET_TOOLS"])


def make_toolchain_environment() -> dict[str, str]:
    """Returns the current environment variables, with the toolchain first on PATH."""
    tools_directory = get_tools_directory()
    return os.environ | {
        "PATH": f"{tools_directory}/bin:{os.environ['PATH']}",
        "CMAKE_PREFIX_PATH": str(tools_directory),
        "CCACHE_DIR": str(tools_directory.parent / "ccache"),
    }
