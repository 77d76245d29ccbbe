"""Compares methods over several seeds, on the user's own environment."""

import json
import os
import subprocess
import sys
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import closing
from pathlib import Path
from typing import Any

from daggerfleet._local.job import Job, RunLocation
from daggerfleet._local.server import LocalServer
from daggerfleet._local.workers import SpawnedWorker
from daggerfleet._rollout.env_spec import EnvSpec
from daggerfleet._rollout.environments import Environments
from daggerfleet._rollout.outcome import OutcomeReader, StepPredicate
from daggerfleet._transport.programs import find_program
from daggerfleet._transport.run_handle import RunHandle
from daggerfleet.errors import Error, InvalidInput
from daggerfleet.run import Run

# The same as in `daggerfleet compare`.
_DEFAULT_EVALUATION = {"episodes": 50, "version_episodes": 5}
# Settings that only one method accepts.
_METHOD_BY_SETTING = {"gate": "ensemble", "beta": "dagger"}


def compare(
    env: Any,
    expert: Any,
    *,
    labels: int,
    out: str | os.PathLike[str],
    methods: Sequence[str] = ("bc", "dagger", "ensemble"),
    seeds: int = 5,
    supervisor: Any = None,
    env_kwargs: Mapping[str, Any] | None = None,
    failed: StepPredicate | None = None,
    success: StepPredicate | None = None,
    task_name: str | Sequence[str] | None = None,
    **settings: Any,
) -> dict[str, Any]:
    """Trains each method with each seed, in parallel and in `sync` mode. Repeat a call to resume.

    Writes report.html, summary.csv, runs.csv and curves.csv into the directory `out`, and returns
    what `daggerfleet compare --json` prints. `supervisor` is the expert for the method "hg". The
    other arguments are those of `train`.
    """
    methods = list(dict.fromkeys(method.lower() for method in methods))
    if not methods:
        raise InvalidInput("methods: expected at least one, got none")
    if seeds < 1:
        raise InvalidInput(f"seeds: expected 1 or more, got {seeds}")
    if "hg" in methods and supervisor is None:
        raise InvalidInput(
            'supervisor: the method "hg" needs an expert that returns None while it is not in '
            "control, got None"
        )
    if expert is None and methods != ["hg"]:
        raise InvalidInput("expert: expected an expert, got None")
    env_spec, outcomes = EnvSpec(env, 1, env_kwargs, task_name), OutcomeReader(failed, success)
    serialized_jobs = {
        method: Job(env_spec, supervisor if method == "hg" else expert, outcomes).serialize()
        for method in methods
    }
    first_seed = settings.pop("seed", 0)
    settings |= {"labels": labels, "sync": True}
    settings["evaluation"] = _DEFAULT_EVALUATION | settings.get("evaluation", {})
    settings["learner"] = {"threads": 1} | settings.get("learner", {})

    with closing(LocalServer(Path(out, "data"))) as server:
        with closing(Environments(env_spec)) as environments:
            spaces = environments.spaces
        with server.connect() as client:
            runs = []
            for seed in range(first_seed, first_seed + seeds):
                for method in methods:
                    run_settings = settings | {"method": method, "seed": seed}
                    for key, required_method in _METHOD_BY_SETTING.items():
                        run_settings[key] = settings.get(key) if method == required_method else None
                    handle = RunHandle.create(
                        client.channel, f"{method}-{seed}", spaces, run_settings, exist_ok=True
                    )
                    runs.append((Run(handle), serialized_jobs[method]))
            _complete_runs(runs)
    return _write_report(out, methods, first_seed, seeds)


def _complete_runs(runs: Sequence[tuple[Run, bytes]]) -> None:
    """Runs each unfinished run's serialized job in a new process, one process for each core."""
    workers: list[SpawnedWorker] = []

    def complete_run(run: Run, serialized_job: bytes) -> None:
        if run.status().ended:
            return
        with closing(SpawnedWorker()) as worker:
            workers.append(worker)
            worker.send_job(serialized_job)
            worker.send_run_location(RunLocation.from_handle(run.handle))
            worker.join()
            if error := worker.get_error():
                raise error

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as executor:
        try:
            futures = [executor.submit(complete_run, *arguments) for arguments in runs]
            for finished_count, future in enumerate(as_completed(futures), 1):
                future.result()
                print(f"{finished_count} of {len(runs)} runs have finished", file=sys.stderr)
        finally:
            executor.shutdown(wait=False, cancel_futures=True)
            for worker in workers:
                worker.stop()


def _write_report(
    output_directory: str | os.PathLike[str], methods: list[str], first_seed: int, seed_count: int
) -> dict[str, Any]:
    command = [
        find_program("daggerfleet"),
        "report",
        f"--out={os.fspath(output_directory)}",
        f"--methods={','.join(methods)}",
        f"--seeds={seed_count}",
        f"--seed={first_seed}",
        "--json",
    ]
    report: dict[str, Any] = json.loads(subprocess.run(command, capture_output=True).stdout)
    if "error" in report:
        raise Error(report["error"])
    return report
