"""Whether doubt predicts failure: HG-DAgger's threshold, the calibrated alarm, and the guard."""

import argparse
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import daggerfleet as df
from common.examples import run_example
from common.intervals import format_proportion, format_rate_per_km
from harness.mujoco_tasks import FIRST_EVALUATION_SEED, TASKS, require_experts

SEEDS = range(5)
# The rule for the guard's default threshold was chosen on `SEEDS`, so it is measured on others.
GUARD_SEEDS = range(5, 10)
GUARD_EPISODES = 200
CALIBRATION_EPISODES = 400
UNDERTRAINED_SETTINGS = {"method": "bc", "labels": 1000, "sync": True}

# A policy, and the doubts in each held-out episode that it fails, up to the first failure.
FailureTraces = tuple[df.Policy, Iterator[list[float]]]


def train_policy(directory: Path, example: str, **settings: Any) -> Any:
    return run_example("train", example, "--data", tempfile.mkdtemp(dir=directory), **settings)


def count_events(metrics: dict[str, float]) -> float:
    return metrics["collisions"] + metrics["departures"]


def run_scattered_episodes(policy: str) -> Any:
    flags = "--policy", policy, "--episodes=2000", "--each"
    return run_example("eval", "road", *flags, task__scattered=True, task__horizon=60)["each"]


def measure_starts(directory: Path) -> None:
    """Groups episodes with scattered starts by whether their first doubt is below tau."""
    groups: dict[str, Counter[str]] = defaultdict(Counter)
    for seed in SEEDS:
        run = train_policy(
            directory,
            "road-protocol",
            method="hg",
            gate="null",
            beta="null",
            evaluation__version_episodes="null",
            evaluation__episodes=0,
            sync=True,
            seed=seed,
        )
        novice_episodes, expert_episodes = map(run_scattered_episodes, (run["policy"], "expert"))
        tau, takeover_count = run["tau"], run["thresholds"]["takeovers"]
        print(f"  seed {seed}: tau {tau:.2f}, from {takeover_count} takeovers")
        for episode, expert_episode in zip(novice_episodes, expert_episodes, strict=True):
            counts = episode["metrics"] | {
                "starts": 1,
                "failed": count_events(episode["metrics"]) > 0,
                "expert_failed": count_events(expert_episode["metrics"]) > 0,
            }
            for name, threshold in ("tau", tau), ("tau / 2", tau / 2):
                relation = "below" if episode["doubts"][0] < threshold else "above"
                groups[f"{relation} {name}"].update(counts)
    for group, totals in sorted(groups.items()):
        print(f"{group}: failed {format_proportion(totals['failed'], totals['starts'])}")
        print(f"  the expert failed {format_proportion(totals['expert_failed'], totals['starts'])}")
        for event in "collisions", "departures":
            print(f"  {event} per km: {format_rate_per_km(totals[event], totals['metres'])}")


def collect_road_failures(directory: Path, seed: int) -> FailureTraces:
    calibration = {"episodes": CALIBRATION_EPISODES}
    run = train_policy(
        directory, "road", **UNDERTRAINED_SETTINGS, seed=seed, calibration=calibration
    )
    flags = "--episodes", CALIBRATION_EPISODES, "--each", "--seed", CALIBRATION_EPISODES * seed
    episodes = run_example("eval", "road", "--policy", run["policy"], *flags)["each"]
    traces = (
        episode["doubts"][: episode["first_failure"] + 1]
        for episode in episodes
        if episode["failed"]
    )
    return df.Policy.load(run["policy"]), traces


def collect_walker_failures(directory: Path, seed: int) -> FailureTraces:
    task = TASKS["Walker2d"]
    policy = df.train(
        task.make_env,
        task.load_expert(),
        method="bc",
        labels=300,
        seed=seed,
        sync=True,
        calibration={"episodes": CALIBRATION_EPISODES},
        failed=lambda observation, reward, terminated, truncated, info: terminated,
        progress=False,
    ).policy

    def generate_traces() -> Iterator[list[float]]:
        env, first_seed = task.make_env(), FIRST_EVALUATION_SEED + CALIBRATION_EPISODES * seed
        for episode_seed in range(first_seed, first_seed + CALIBRATION_EPISODES):
            observation, doubts, truncated = env.reset(seed=episode_seed)[0], [], False
            while not truncated:
                action, doubt = policy.act(observation)
                doubts.append(doubt)
                observation, _, terminated, truncated, _ = env.step(action)
                if terminated:
                    yield doubts
                    break

    return policy, generate_traces()


def measure_calibration(directory: Path) -> None:
    """Counts the held-out failures for which the alarm gave no warning in time."""
    require_experts()
    for name, collect in ("road", collect_road_failures), ("Walker2d", collect_walker_failures):
        all_misses = []
        for seed in SEEDS:
            policy, traces = collect(directory, seed)
            calibration = policy.thresholds.calibration
            assert calibration is not None
            if calibration.threshold is None:
                print(f"  seed {seed}: {calibration.note}")
                continue
            misses = [
                max(doubts[: -calibration.lead_steps], default=-1) < calibration.threshold
                for doubts in traces
            ]
            false_alarms = f"false alarm rate {calibration.false_alarm_rate}"
            print(f"  seed {seed}: missed {sum(misses)}/{len(misses)}, {false_alarms}")
            all_misses += misses
        print(f"{name}: missed {format_proportion(sum(all_misses), len(all_misses))}", flush=True)


def evaluate_guards(run: Any) -> dict[str, Any]:
    """Scores the policy alone, with each guard, and with random handover at each guard's rate."""

    def evaluate(*flags: object, episode_count: int = GUARD_EPISODES) -> Any:
        policy_flags = "--policy", run["policy"], "--episodes", episode_count
        return run_example("eval", "road", *policy_flags, *flags)

    # Find the lowest threshold that hands over at most 18% of the steps of other episodes.
    threshold, tuning_flags = 0.02, ("--guard=expert", "--seed=5000", "--threshold")
    while evaluate(*tuning_flags, threshold, episode_count=20)["handed_over"] > 0.18:
        threshold *= 1.25
    guards: dict[str, list[object]] = {"tuned": ["--threshold", threshold]}
    if run["thresholds"]["calibration"]["threshold"] is not None:
        guards["default"] = []
    scores = {"no guard": evaluate()}
    for name, flags in guards.items():
        score = scores[f"{name} guard"] = evaluate("--guard=expert", *flags)
        random_flags = "--guard=expert", "--random", score["handed_over"]
        scores[f"random at {name} rate"] = evaluate(*random_flags)
    return scores


def measure_guard(directory: Path) -> None:
    for method in "dagger", "bc":
        print(f"{method}, with 1,000 labels")
        overrides = {"method": method, "calibration": {"episodes": 200}}
        totals_by_guard: dict[str, Counter[str]] = defaultdict(Counter)
        for seed in GUARD_SEEDS:
            run = train_policy(directory, "road", **UNDERTRAINED_SETTINGS | overrides, seed=seed)
            for name, score in evaluate_guards(run).items():
                step_count = GUARD_EPISODES * score["mean_steps"]
                counts: dict[str, Any] = {
                    "failures": GUARD_EPISODES * count_events(score),
                    "metres": GUARD_EPISODES * score["metres"],
                    "steps": step_count,
                    "expert_steps": step_count * score.get("handed_over", 0),
                    "seeds": 1,
                }
                totals_by_guard[name].update(counts)
        for name, totals in totals_by_guard.items():
            handover_rate = totals["expert_steps"] / totals["steps"]
            failure_rate = format_rate_per_km(totals["failures"], totals["metres"])
            print(
                f"{name:24}handed over {handover_rate:.1%}, failures per km {failure_rate}, "
                f"{totals['seeds']} seeds"
            )


def main() -> None:
    parts = {"starts": measure_starts, "calibration": measure_calibration, "guard": measure_guard}
    parser = argparse.ArgumentParser("./run long doubt", description=__doc__)
    parser.add_argument("parts", nargs="*", choices=list(parts), help="default: all")
    for name in parser.parse_args().parts or parts:
        print(f"== {name}", flush=True)
        with tempfile.TemporaryDirectory() as directory:
            parts[name](Path(directory))


if __name__ == "__main__":
    main()
