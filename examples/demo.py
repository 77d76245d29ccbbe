"""Trains on the road task by cloning and by DAgger, with the same number of labels."""

import json
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

CONFIG = Path(__file__).with_name("road.yaml")
POLICY = Path("road.onnx")
DATA = Path(__file__).parents[1] / "build/demo"
EPISODES = 200


def run_cli(command: str, *arguments: object) -> Any:
    command_line = ["daggerfleet", command, str(CONFIG), "--json", *map(str, arguments)]
    process = subprocess.run(command_line, stdout=subprocess.PIPE)
    return json.loads(process.stdout) if process.returncode == 0 else sys.exit(process.returncode)


def format_row(name: str, labels: object, policy: object) -> str:
    score = run_cli("eval", "--policy", policy, "--episodes", EPISODES)
    rates = (1000 * score[event] / score["metres"] for event in ("collisions", "departures"))
    return f"{name:10}{labels!s:>8}{score['mean_return']:8.1f}" + "".join(
        f"{r:15.2f}" for r in rates
    )


shutil.rmtree(DATA, ignore_errors=True)
rows = [format_row("expert", "", "expert")]
for name, method in ("cloning", "bc"), ("DAgger", "dagger"):
    print(f"Training by {name}", file=sys.stderr)
    run = run_cli("train", "--data", DATA, f"--set=method={method}", f"--set=name=demo-{method}")
    rows.append(format_row(name, run["labels"], run["policy"]))
Path(run["policy"]).copy(POLICY)

print(f"\n{EPISODES} new roads of 300 m, without expert intervention:\n")
print(
    f"{'':10}{'labels':>8}{'return':>8}{'collisions/km':>15}{'departures/km':>15}", *rows, sep="\n"
)
print(f"\nDAgger's policy is {POLICY}. Try it:")
print(f"  ./run exec daggerfleet eval examples/road.yaml --policy {POLICY}")
print("Both runs are kept. See their curves and episodes:")
print(f"  ./run exec daggerfleet dashboard --data {DATA}")
