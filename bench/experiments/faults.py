"""Injects process, network, disk, memory and clock faults, and audits every stored step."""

import argparse
import json
import tempfile
from pathlib import Path

from harness.faults import run_fault_trial

parser = argparse.ArgumentParser("./run long faults", description=__doc__)
parser.add_argument("--rounds", type=int, default=200, help="the number of faults to inject")
parser.add_argument("--seed", type=int, default=0)
flags = parser.parse_args()
with tempfile.TemporaryDirectory() as directory:
    print(json.dumps(run_fault_trial(Path(directory), flags.rounds, flags.seed), indent=2))
