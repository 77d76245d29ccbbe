"""The command line and output of a benchmark whose only flag is `--json`."""

import argparse
import json
from collections.abc import Callable
from typing import Any


def run_benchmark(name: str, description: str | None, measure: Callable[[], Any]) -> None:
    """Parses the flags, and prints the result of `measure` with 3 significant digits."""
    parser = argparse.ArgumentParser(f"./run bench {name}", description=description)
    parser.add_argument("--json", action="store_true")
    indent = None if parser.parse_args().json else 2
    rounded = json.loads(
        json.dumps(measure()), parse_float=lambda text: float(f"{float(text):.3g}")
    )
    print(json.dumps(rounded, indent=indent))
