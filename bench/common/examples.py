"""Running the `daggerfleet` command on the example configs."""

import tempfile
from typing import Any

from harness.cli import make_set_flags, run_cli
from harness.paths import EXAMPLES_DIRECTORY


def run_example(command: str, example: str, *flags: object, **settings: object) -> Any:
    """Runs `daggerfleet COMMAND examples/EXAMPLE.yaml`, and returns its JSON output.

    `settings` override config keys. In their names, `__` stands for a dot.
    """
    overrides = (f"{key.replace('__', '.')}={value}" for key, value in settings.items())
    config = EXAMPLES_DIRECTORY / f"{example}.yaml"
    return run_cli(*command.split(), config, *flags, *make_set_flags(*overrides))


def train_example(example: str, **settings: object) -> Any:
    """Trains in a temporary data directory. The result's policy file no longer exists."""
    with tempfile.TemporaryDirectory() as data_directory:
        return run_example("train", example, "--data", data_directory, **settings)
