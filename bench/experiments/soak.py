"""Keeps many streams open, restarts the server, and suspends some workers."""

import argparse
import json
import tempfile
from pathlib import Path

from harness.soak import run_soak_trial

parser = argparse.ArgumentParser("./run long soak", description=__doc__)
parser.add_argument("--streams", type=int, default=1000)
parser.add_argument("--seconds", type=int, default=600)
flags = parser.parse_args()
with tempfile.TemporaryDirectory() as directory:
    print(json.dumps(run_soak_trial(Path(directory), flags.streams, flags.seconds), indent=2))
