"""Training on one machine, with a server and workers that run for the duration of the call."""

import os
import sys
import time
import warnings
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from daggerfleet._local.job import Job
from daggerfleet._local.server import LocalServer
from daggerfleet._local.workers import RemoteWorker, SpawnedWorker
from daggerfleet._rollout.env_spec import EnvSpec
from daggerfleet._rollout.outcome import OutcomeReader, StepPredicate
from daggerfleet.errors import InvalidInput
from daggerfleet.experts import Operator

if TYPE_CHECKING:
    from daggerfleet.policy import Policy
    from daggerfleet.status import Score


@dataclass(frozen=True)
class Result:
    """The result of `train`."""

    policy: "Policy"
    """The best version."""
    labels: int
    expert_calls: int
    steps: int
    versions: int
    seconds: float
    """The wall-clock time of this call."""
    evaluation: "Score | None"
    """On episodes that were not used to select the policy. None with `eval_episodes=0`."""


def train(
    env: Any,
    expert: Any = None,
    *,
    method: str | None = None,
    labels: int | None = None,
    workers: int = 1,
    seed: int | None = None,
    data: str | os.PathLike[str] | None = None,
    name: str = "train",
    demonstrations: str | os.PathLike[str] | None = None,
    import_options: Mapping[str, Any] | None = None,
    initial_policy: "str | os.PathLike[str] | Policy | None" = None,
    target_success: float | None = None,
    target_return: float | None = None,
    eval_episodes: int | None = None,
    envs: int = 1,
    env_kwargs: Mapping[str, Any] | None = None,
    failed: StepPredicate | None = None,
    success: StepPredicate | None = None,
    task_name: str | Sequence[str] | None = None,
    progress: bool = True,
    ray: bool | Mapping[str, Any] = False,
    **settings: Any,
) -> Result:
    """Learns a policy from `expert`, from `demonstrations`, or from both.

    If every worker fails, raises the first one's exception.

    Args:
        env: A Gymnasium id, a factory, an environment, or a vector environment. A dict of single
            environments by task runs an equal number of episodes of each.
        expert: `expert(observation) -> action`, `Operator()`, or another supported expert. A dict
            has one for each task. With None, nothing is collected, and `env` only evaluates.
        method: "dagger", "bc", "ensemble" or "hg". By default "dagger", or "hg" for an Operator.
        labels: The maximum number of expert calls, including those of earlier calls with the same
            `data`. 5,000 if no other limit ends the run.
        workers: The number of collecting processes, including this one. Use several for a slow
            expert.
        seed: Seeds the networks and the episodes. Default 0. Only `sync=True` makes a run
            reproducible.
        data: A directory in which to keep the run. Another call then continues it with its labels,
            for example with a larger budget or another model. Omitted settings keep their values.
        name: The run's name within `data`.
        demonstrations: A dataset in any format of `Client.import_data`, with the spaces of `env`.
        import_options: Options of that import, such as `{"observation": ["state"]}`.
        initial_policy: A Policy or the path of a policy file, from whose weights training starts.
        target_success: Stop collecting once new episodes confirm that a version reaches this
            success rate.
        target_return: Likewise, for the mean return.
        eval_episodes: The number of episodes in `Result.evaluation`. 0 disables all evaluation.
        envs: How many environments each worker creates and steps together.
        env_kwargs: Keyword arguments for the id or the factory.
        failed: Takes the five results of `env.step`, and returns whether the step failed.
        success: Likewise, whether the step succeeded. The default reads `info["success"]` or
            `info["is_success"]`. An episode succeeded if any step did.
        task_name: The task of every episode, or for a vector environment a list with the task of
            each sub-environment. The default reads `info["task"]`.
        progress: Print the dashboard's URL, progress and a summary to stderr.
        ray: Run every worker as a Ray actor. A dict gives the actors' options, such as `num_gpus`.
        **settings: Any other keys of a config file, such as `model={"members": 3}`.
    """
    start_time = time.monotonic()
    if not isinstance(workers, int) or workers < 1:
        raise InvalidInput(f"workers: expected 1 or more, got {workers!r}")
    if _selects_external_learner(settings.get("learner")):
        raise InvalidInput(
            "learner: train() does not support an external learner; start daggerfleet-server and "
            "use Client.create_run"
        )
    has_operator = isinstance(expert, Operator)
    env_spec = EnvSpec(env, envs, env_kwargs, task_name).adapt_to_expert(expert)
    if workers > 1 and not ray and env_spec.is_instance:
        warnings.warn(
            f"workers={workers} is ignored: an environment instance runs in this process alone",
            stacklevel=2,
        )
        workers = 1
    if expert is None and labels is not None:
        raise InvalidInput(f"labels: expected None, since there is no expert, got {labels!r}")
    if import_options and demonstrations is None:
        raise InvalidInput("import_options: expected None, since there are no demonstrations")
    named_settings = {
        "method": method,
        "labels": labels,
        "seed": seed,
        "target_return": target_return,
        "target_success": target_success,
        "eval_episodes": eval_episodes,
    }
    settings |= {key: value for key, value in named_settings.items() if value is not None}
    import_options = {"quiet": not progress, **(import_options or {})}
    job = Job(env_spec, expert, OutcomeReader(failed, success))

    with ExitStack() as stack:
        host = ""
        if ray:
            from daggerfleet._local.ray_workers import RayCluster

            host = stack.enter_context(closing(RayCluster())).host
        dashboard_role = "admin" if has_operator else "read" if progress else ""
        server = stack.enter_context(closing(LocalServer(data, dashboard_role, host)))
        remote_workers = _start_remote_workers(stack, job, workers if ray else workers - 1, ray)

        # These slow imports overlap with the server's startup.
        from daggerfleet._local.monitor import LocalRunMonitor
        from daggerfleet._local.run_setup import RunSetup
        from daggerfleet._rollout.environments import Environments

        # A vector environment may fork, which is unsafe once gRPC has connected.
        environments = stack.enter_context(closing(Environments(env_spec)))
        monitor = LocalRunMonitor(server, remote_workers, job, None if ray else environments)
        channel = stack.enter_context(server.connect()).channel
        setup = RunSetup(name, settings, expert, initial_policy, demonstrations, import_options)
        run = setup.prepare_run(channel, environments.spaces)
        if dashboard_role:
            caption = "Open this, and drive" if has_operator else "Dashboard"
            print(f"{caption}: {server.dashboard_url}", file=sys.stderr, flush=True)
        status = monitor.run_to_completion(run, progress=progress)
        policy = run.policy("best")

    result = Result(
        policy=policy,
        labels=status.labels,
        expert_calls=status.expert_calls,
        steps=status.steps,
        versions=status.versions,
        seconds=time.monotonic() - start_time,
        evaluation=status.evaluation,
    )
    if progress:
        print(_format_summary(result), file=sys.stderr)
    return result


def _selects_external_learner(learner: Any) -> bool:
    """Reads `learner` as the server does: ignoring case, and a string is short for `engine`."""
    if isinstance(learner, Mapping):
        learner = {str(key).lower(): value for key, value in learner.items()}.get("engine")
    return isinstance(learner, str) and learner.lower() == "external"


def _start_remote_workers(
    stack: ExitStack, job: Job, count: int, ray: bool | Mapping[str, Any]
) -> list[RemoteWorker]:
    """Starts `count` workers, which `stack` stops and closes."""
    if count == 0:
        return []
    serialized_job = job.serialize()
    workers: list[RemoteWorker] = []
    for _ in range(count):
        if ray:
            from daggerfleet._local.ray_workers import RayWorker

            workers.append(RayWorker({} if ray is True else dict(ray)))
        else:
            workers.append(SpawnedWorker())
        stack.callback(workers[-1].close)
    for worker in workers:
        stack.callback(worker.stop)  # Every worker is told to stop before any is waited for.
        worker.send_job(serialized_job)
    return workers


def _format_summary(result: Result) -> str:
    from daggerfleet.progress import escape_text, format_score

    lines = [f"Trained on {result.labels} labels in {result.seconds:.1f} s."]
    if score := result.evaluation:
        text = format_score(score)
        lines[0] += f" {text[0].upper()}{text[1:]}."
        if len(score.by_task) > 1:
            for task, task_score in score.by_task.items():
                lines.append(f"  {escape_text(task)}: {format_score(task_score)}")
    lines.append('Use result.policy.act(observation), or result.policy.save("policy.onnx").')
    return "\n".join(lines)
