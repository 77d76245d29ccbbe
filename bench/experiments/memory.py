"""Trains on a dataset ten times the size of the memory budget, and again with ample memory."""

import argparse
import json
import tempfile
from pathlib import Path

from harness.memory import BLOCK_ROWS, run_memory_trial

parser = argparse.ArgumentParser("./run long memory", description=__doc__)
parser.add_argument("--blocks", type=int, default=500, help=f"each has {BLOCK_ROWS} rows")
flags = parser.parse_args()
with tempfile.TemporaryDirectory() as directory:
    print(json.dumps(run_memory_trial(Path(directory), flags.blocks), indent=2))
