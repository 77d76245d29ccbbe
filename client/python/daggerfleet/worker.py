"""A command-line worker for a Gymnasium environment and an expert.

python -m daggerfleet.worker --run hopper --env Hopper-v5 --expert experts:hopper
"""

import argparse
import json
import logging
import pkgutil
import signal
import sys
import threading
from contextlib import closing
from pathlib import Path
from typing import Any

import daggerfleet as df

_INTERRUPTED_EXIT_CODE = 130


def _import_expert(path: str) -> Any:
    try:
        return pkgutil.resolve_name(path)
    except (ImportError, AttributeError, ValueError) as error:
        raise df.InvalidInput(f"--expert: expected MODULE:NAME, got {path!r} ({error})") from error


def _parse_flags() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "python -m daggerfleet.worker",
        description="Runs a Gymnasium environment and an expert for a run, until the run ends.",
    )
    add = parser.add_argument
    add("--version", action="version", version=df.__version__)
    add("--server", metavar="HOST:PORT", help="default: DAGGERFLEET_SERVER, or 127.0.0.1:7420")
    add("--credentials", metavar="FILE", help="default: DAGGERFLEET_CREDENTIALS")
    add("--run", metavar="NAME", required=True, help="the run to join")
    add("--env", metavar="ID", required=True, help="a Gymnasium id; MODULE:ID imports MODULE first")
    add("--env-kwargs", metavar="JSON", type=json.loads, help="arguments for gymnasium.make")
    add("--envs", metavar="N", type=int, default=1, help="environments to step together")
    add("--task-name", metavar="NAME", help="the task of its episodes; default: info['task']")
    add("--expert", metavar="MODULE:NAME", required=True, help="an import path, or an ONNX file")
    add("--labels", metavar="N", type=int, help="create the run with this budget, unless it exists")
    add("--method", default="dagger", help="with --labels; default: dagger")
    add("--follow", default="latest", help="the alias that acts: latest, best or stable")
    add(
        "--evaluation",
        action=argparse.BooleanOptionalAction,
        help="run evaluation episodes, which have no expert; default: unless the method is hg",
    )
    add("--outbox", metavar="DIR", help="keep steps in DIR until they are acked")
    add("--json", action="store_true", help="print the result as JSON")
    return parser.parse_args()


def _run_worker(flags: argparse.Namespace) -> tuple[int, int]:
    """Returns the numbers of steps and labels delivered."""
    # Imported here, so that --help and usage errors do not wait for them.
    from daggerfleet._rollout.collection_rollout import CollectionRollout
    from daggerfleet._rollout.env_spec import EnvSpec
    from daggerfleet._rollout.environments import Environments
    from daggerfleet._rollout.options import RolloutOptions
    from daggerfleet._rollout.outcome import OutcomeReader
    from daggerfleet._transport.run_handle import RunHandle

    is_onnx_file = flags.expert.lower().endswith(".onnx")
    expert = Path(flags.expert) if is_onnx_file else _import_expert(flags.expert)
    stop = threading.Event()
    env_spec = EnvSpec(flags.env, flags.envs, flags.env_kwargs, flags.task_name)
    with (
        closing(Environments(env_spec)) as environments,
        df.connect(flags.server, timeout=None, credentials=flags.credentials) as client,
    ):
        rollout = CollectionRollout(environments, expert, OutcomeReader(), stop)
        print(f"Joining run {flags.run!r} at {client.address}", file=sys.stderr)
        if flags.labels is None:
            handle = RunHandle.open(client.channel, flags.run)
        else:
            settings = {"method": flags.method, "labels": flags.labels}
            handle = RunHandle.create(
                client.channel, flags.run, environments.spaces, settings, exist_ok=True
            )
        signal.signal(signal.SIGTERM, lambda *_: stop.set())
        rollout.run(handle, RolloutOptions(flags.follow, flags.evaluation, flags.outbox))
    return rollout.outbox.step_count, rollout.outbox.label_count


def main() -> int:
    flags = _parse_flags()
    logging.basicConfig(format="%(message)s")
    try:
        step_count, label_count = _run_worker(flags)
    except KeyboardInterrupt:
        return _INTERRUPTED_EXIT_CODE
    except df.Error as error:
        print(f"daggerfleet.worker: {error}", file=sys.stderr)
        if flags.json:
            print(json.dumps({"error": str(error)}))
        return 1
    if flags.json:
        print(json.dumps({"run": flags.run, "steps": step_count, "labels": label_count}))
    else:
        print(f"Delivered {step_count} steps with {label_count} labels to run {flags.run!r}.")
    return 0


if __name__ == "__main__":
    sys.exit(main())
