"""Cloning against DAgger at equal labels on the games, and the image networks in closed loop."""

import argparse

from common.examples import train_example
from common.intervals import format_mean

# The methods, the evaluation episodes per seed, and the metrics, with the main one first.
TASKS = {
    "kart": (["bc", "dagger"], 20, ["falls_per_lap"]),
    "platformer": (["bc", "dagger"], 200, ["distance", "finished"]),
    "trail": (["bc"], 20, ["metres", "lost"]),
    "street": (["dagger"], 20, ["metres", "collisions", "departures"]),
}
NETWORK_TASKS = ("trail", "street")

parser = argparse.ArgumentParser("./run long driving", description=__doc__)
parser.add_argument("tasks", nargs="*", choices=list(TASKS), help="default: all")
parser.add_argument("--seeds", type=int, default=5)
parser.add_argument("--device", default="cpu", help="the device that trains the image networks")
parser.add_argument("--members", default="null", help="their ensemble size; default: the preset's")
flags = parser.parse_args()
for task in flags.tasks or TASKS:
    methods, episode_count, metrics = TASKS[task]
    settings: dict[str, object] = {"evaluation__episodes": episode_count}
    if task in NETWORK_TASKS:
        settings |= {"device": flags.device, "model__members": flags.members}
    for method in methods:
        runs = [
            train_example(task, method=method, seed=seed, **settings) for seed in range(flags.seeds)
        ]
        values = {metric: [run["evaluation"][metric] for run in runs] for metric in metrics}
        fields = [f"{metric} {format_mean(values[metric])}" for metric in metrics]
        fields.insert(1, f"by seed {[round(value, 2) for value in values[metrics[0]]]}")
        seconds = format_mean([run["seconds"] for run in runs])
        print(f"{task:11}{method:7}{', '.join(fields)}; {seconds} s", flush=True)
