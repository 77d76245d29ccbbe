"""The operations on one run."""

import logging
import math
import os
import threading
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from datetime import datetime
from pathlib import Path
from types import EllipsisType
from typing import TYPE_CHECKING, Any

from daggerfleet._rollout.env_spec import EnvSpec
from daggerfleet._rollout.environments import Environments
from daggerfleet._rollout.factory import create_rollout
from daggerfleet._rollout.options import RolloutOptions
from daggerfleet._rollout.outcome import OutcomeReader, StepPredicate
from daggerfleet._transport.batch_reader import concatenate_batches, get_request_columns
from daggerfleet._transport.channel import RETRY_INTERVAL_SECONDS
from daggerfleet._transport.episode_attributes import make_episode_attributes
from daggerfleet._transport.labelled_rows import LabelledRows
from daggerfleet._transport.outbox import DEFAULT_OUTBOX_BYTES, OutboxLocation
from daggerfleet._transport.policy_transfer import download_model, upload_model
from daggerfleet._transport.run_handle import STOP_CONDITIONS, RunHandle
from daggerfleet._transport.upload import upload_requests
from daggerfleet.episodes import (
    EpisodeSelection,
    EpisodeSummary,
    check_episode_id,
    fetch_episodes,
    make_episode_filter,
)
from daggerfleet.errors import InvalidInput, RunFailed, Unavailable
from daggerfleet.policy import Policy
from daggerfleet.progress import ProgressLine
from daggerfleet.recorder import Recorder
from daggerfleet.spaces import Array
from daggerfleet.status import Head, Purge, Retraction, Status, Version, parse_heads, parse_report
from daggerfleet.v1 import service_pb2 as pb

if TYPE_CHECKING:
    from daggerfleet.import_report import ImportReport
    from daggerfleet.pytorch import Samples

_NO_WORKERS_WARNING_SECONDS = 10.0

_logger = logging.getLogger("daggerfleet")


class Run:
    """A run on a server. Created by `Client.create_run` or `Client.run`. Thread-safe."""

    def __init__(self, handle: RunHandle, import_report: "ImportReport | None" = None) -> None:
        self.name = handle.name
        self.id = handle.request.id
        self.import_report = import_report
        """What was read, if this object is the result of `Client.import_data`."""
        self.handle = handle
        """For the SDK's own modules. Not part of the stable API."""
        self._channel, self._request, self._spaces = handle.channel, handle.request, handle.spaces

    def status(self) -> Status:
        return parse_report(Status, self.handle.call("GetRun").status)

    def update(self, **settings: Any) -> None:
        """Changes settings, which are given as to `Client.create_run`, and keeps the data.

        Other settings keep their values, also within a section, and None restores a default. A
        finished run collects again if its new budget allows, and trains again if its model has
        changed. Raises InvalidInput, and changes nothing, if a setting is invalid.
        """
        self.handle.update(settings)

    def watch(self) -> Iterator[Status]:
        """Yields the status ten times a second, until the run has ended."""
        while True:
            try:
                for status in self._channel.stream("WatchRun", self._request):
                    yield parse_report(Status, status)
                return
            except Unavailable:
                time.sleep(RETRY_INTERVAL_SECONDS)
                self._channel.retry(self.handle.wait_for_server)

    def wait(self, timeout: float | None = None, *, progress: bool = False) -> Status:
        """Blocks until the run has ended, including its final training.

        A run with no budget never ends by itself. This finishes it once it has labels, but only if
        no worker has ever joined it, apart from this object's own closed recorders and rollouts.
        Otherwise it waits for `finish`. Raises RunFailed, or TimeoutError after `timeout` seconds.
        """
        self.handle.refresh()
        start_time = last_active_time = time.monotonic()
        with closing(ProgressLine(self.handle.config.labels, enabled=progress)) as progress_line:
            for status in self.watch():
                progress_line.update(status)
                now, is_idle = time.monotonic(), status.phase == "collecting" and not status.workers
                if timeout is not None and now - start_time > timeout and not status.ended:
                    raise TimeoutError(
                        f"run {self.name!r} is still {status.phase} after {timeout} s"
                    )
                # A worker that has disconnected may be about to reconnect.
                is_complete = (
                    status.labels and status.joined_workers <= self.handle.count_closed_workers()
                )
                if is_idle and is_complete and not status.paused and self._is_unbounded():
                    self.finish()
                elif not is_idle:
                    last_active_time = now
                elif now - last_active_time > _NO_WORKERS_WARNING_SECONDS:
                    _logger.warning("run %r has no workers; finish() ends it early", self.name)
                    last_active_time = math.inf  # Warn once for each idle period.
        if status.phase == "failed":
            raise RunFailed(f"run {self.name!r} failed: {status.reason}")
        return status

    def metrics(self) -> dict[str, list[tuple[int, float]]]:
        """Returns the dashboard's curves by name, each as a list of (x, y).

        x is the step count for `labels`, `training_return`, `training_success_rate`, `doubt` and
        `intervention_rate`. It is the version for `loss`, `own_loss`, `validation_loss`, `regret`,
        `return` and `success_rate`.
        """
        points = self.handle.call("GetCurves").points
        versions = self.handle.call("ListVersions").versions
        curves: dict[str, list[tuple[int, float]]] = {}
        for name in "labels", "training_return", "doubt", "intervention_rate":
            is_required = name in ("labels", "intervention_rate")
            curves[name] = [
                (point.steps, getattr(point, name))
                for point in points
                if is_required or point.HasField(name)
            ]
        for name in "loss", "own_loss", "validation_loss", "regret":
            curves[name] = [
                (version.number, getattr(version, name))
                for version in versions
                if name == "loss" or version.HasField(name)
            ]
        curves["return"] = [
            (version.number, version.selection.mean_return)
            for version in versions
            if version.HasField("selection")
        ]
        curves["training_success_rate"] = [
            (point.steps, point.success_rate) for point in points if point.HasField("success_rate")
        ]
        curves["success_rate"] = [
            (version.number, version.selection.success_rate)
            for version in versions
            if version.selection.HasField("success_rate")
        ]
        return curves

    def rollout(
        self,
        env: Any,
        expert: Any,
        *,
        envs: int = 1,
        env_kwargs: Mapping[str, Any] | None = None,
        failed: StepPredicate | None = None,
        success: StepPredicate | None = None,
        task_name: str | Sequence[str] | None = None,
        follow: str = "latest",
        evaluates: bool | None = None,
        stop: threading.Event | None = None,
        outbox: OutboxLocation | None = None,
        outbox_bytes: int = DEFAULT_OUTBOX_BYTES,
    ) -> None:
        """Acts as a worker until the run ends or `stop` is set. Reconnects indefinitely.

        Args:
            env: A Gymnasium id, a factory, an environment, or a vector environment. A dict of
                single environments by task runs an equal number of episodes of each.
            expert: `expert(observation) -> action`, `Operator()`, or another supported expert. A
                dict has one for each task. With None, the worker only runs evaluation episodes.
            envs: How many environments to create and step together.
            env_kwargs: Keyword arguments for the id or the factory.
            failed: Takes the five results of `env.step`, and returns whether the step failed. The
                default reads `info["failed"]`.
            success: Likewise, whether the step succeeded. The default reads `info["success"]` or
                `info["is_success"]`. An episode succeeded if any step did.
            task_name: The task of every episode, or for a vector environment a list with the task
                of each sub-environment. The default reads `info["task"]`.
            follow: The alias whose version acts: "latest", "best" or "stable".
            evaluates: Whether to run evaluation episodes, in which the novice acts alone. By
                default they run unless the method is `hg`. Set it to False on a real robot: with
                `hg`, collection then continues during an outage, within the label budget. A worker
                that does not evaluate executes `controls.safe`, if the run sets it, whenever it
                stops stepping in the middle of an episode.
            stop: Setting this event ends the rollout, after it has delivered its steps.
            outbox: Where steps are kept until they are acked: a directory, True for the default
                directory, or False for memory. By default they are kept on disk if the method is
                `hg` or `evaluates` is False.
            outbox_bytes: Collection waits while this many bytes are unacked.
        """
        spec = EnvSpec(env, envs, env_kwargs, task_name).adapt_to_expert(expert)
        outcomes = OutcomeReader(failed, success)
        with closing(Environments(spec)) as environments:
            rollout = create_rollout(environments, expert, outcomes, stop or threading.Event())
            self.handle.refresh()
            rollout.run(self.handle, RolloutOptions(follow, evaluates, outbox, outbox_bytes))

    def recorder(
        self,
        follow: str = "latest",
        *,
        swap: str = "episode",
        worker: str | None = None,
        outbox: OutboxLocation = True,
        outbox_bytes: int = DEFAULT_OUTBOX_BYTES,
    ) -> Recorder:
        """Connects a recorder, and loads the version that `follow` refers to, if there is one.

        Args:
            follow: The alias whose version acts: "latest", "best" or "stable".
            swap: When a newer version takes effect: "episode" for the start of the next episode,
                or "step" for as soon as it is loaded.
            worker: The `source` of the steps, such as the operator's name. By default HOST:PID.
            outbox: Where steps are kept until they are acked: a directory, True for the default
                directory, or False for memory. Steps that earlier workers of this run left in the
                directory are delivered too.
            outbox_bytes: `step` raises DataLoss while this many bytes are unacked.
        """
        hello = self.handle.make_hello(follow=follow)
        hello.source = worker or hello.source
        return Recorder(
            self._channel, hello, self._spaces, swap=swap, outbox=outbox, outbox_bytes=outbox_bytes
        )

    def add(
        self,
        observations: Any,
        labels: Any,
        *,
        episodes: Any = None,
        success: bool | None = None,
        task: str | None = None,
        tags: Iterable[str] | None = None,
    ) -> None:
        """Stores demonstrations atomically, and returns once they are durable.

        `episodes` has an arbitrary integer id for each row. By default all rows are one episode.
        `success`, `task` and `tags` apply to every episode. `labels` may be a NumPy masked array,
        whose masked elements are not trained on. The arrays may be memmaps larger than memory.
        """
        rows, attributes = LabelledRows(self._spaces, observations, labels), None
        if not (success is None and task is None and tags is None):
            attributes = make_episode_attributes(0, success=success, task=task, tags=tags)
        self.handle.refresh()
        jpeg_quality = self.handle.config.storage.jpeg_quality
        self.handle.add_batches(
            lambda: rows.generate_demonstration_batches(episodes, attributes, jpeg_quality),
            self.handle.make_hello(),
        )

    def dataset(
        self, columns: Sequence[str] | None = None, episodes: EpisodeSelection | None = None
    ) -> dict[str, Array]:
        """Returns the stored steps, as a dict of columns. Only what is selected is downloaded.

        Args:
            columns: Their names, by default all. "observation" selects every field of a Dict.
            episodes: Episodes or their ids, or a dict of the filters of `list_episodes`, such as
                `{"success": True}`. By default all.
        """
        request_columns = get_request_columns(self._spaces, columns)
        if (episode_filter := make_episode_filter(episodes)) is None:
            return concatenate_batches(self._spaces, [], columns)
        return self.handle.retry_transfer(
            lambda: concatenate_batches(
                self._spaces, self.handle.read_batches(request_columns, episode_filter), columns
            )
        )

    def list_episodes(
        self,
        *,
        ids: Iterable[int | EpisodeSummary] | None = None,
        success: bool | None = None,
        task: str | None = None,
        tags: Iterable[str] | None = None,
        exclude_tags: Iterable[str] | None = None,
        failed: bool | None = None,
        worker: str | None = None,
        limit: int | None = None,
    ) -> list[EpisodeSummary]:
        """Returns the episodes that match every argument, newest first. Reads no steps.

        Args:
            ids: Episodes with one of these ids. Raises NotFound for an unknown one.
            success: Episodes with this outcome. One without an outcome matches neither value.
            task: Episodes of this task.
            tags: Episodes that have all of these tags.
            exclude_tags: Episodes that have none of these tags.
            failed: Episodes with, or without, a failed step.
            worker: Episodes from this `source`, its part before the colon, or this token.
            limit: The maximum number of episodes.
        """
        filters = {
            "ids": ids,
            "success": success,
            "task": task,
            "tags": tags,
            "exclude_tags": exclude_tags,
            "failed": failed,
            "worker": worker,
        }
        return fetch_episodes(self.handle, filters, limit)

    def update_episode(
        self,
        id: int | EpisodeSummary,
        *,
        success: bool | EllipsisType | None = ...,
        task: str | None = None,
        tags: Iterable[str] | None = None,
    ) -> None:
        """Changes an episode's outcome, task or tags. Raises NotFound for an unknown id.

        An omitted argument keeps its value. `tags` replaces all tags. `success=None`, `task=""` and
        `tags=[]` remove a value.
        """
        attributes = make_episode_attributes(
            check_episode_id(id, "id"),
            success=None if success is ... else success,
            task=task,
            tags=tags,
        )
        request = pb.UpdateEpisodeRequest(
            run=self._request, attributes=attributes, clear_success=success is None
        )
        self._channel.call("UpdateEpisode", request)

    def export_data(
        self, path: str | os.PathLike[str], format: str | None = None, **options: Any
    ) -> None:
        """Saves the dataset as "npz", "csv", "minari" or "lerobot". The default is `path`'s suffix.

        An existing file is replaced atomically. A directory must be new or empty. LeRobot takes the
        options `fps` (default 30) and `task`. `quiet=True` turns off the progress on stderr.
        """
        from daggerfleet._formats.exporter import export_data

        export_data(self.handle, Path(path), format, options)

    def retract(
        self,
        *,
        worker: str | None = None,
        episodes: Iterable[int | EpisodeSummary] | None = None,
        since: float | datetime | None = None,
        until: float | datetime | None = None,
        dry_run: bool = False,
    ) -> Retraction:
        """Removes the steps that match every argument from the dataset, and retrains from scratch.

        `worker` is a `source`, its part before the colon, or a token's name. `episodes` are those
        of `list_episodes`, and the times are on the server's clock. `dry_run` only counts the
        steps. Raises NotFound if none matches.
        """
        episode_numbers = None if episodes is None else list(map(int, episodes))
        if worker == "":
            raise InvalidInput("worker: expected None or a non-empty string, got ''")
        if episode_numbers == []:
            raise InvalidInput("episodes: expected None or at least one episode, got none")
        since, until = (t.timestamp() if isinstance(t, datetime) else t for t in (since, until))
        selection = pb.Retraction(worker=worker, episodes=episode_numbers, since=since, until=until)
        return self._send_retraction(retraction=selection, dry_run=dry_run)

    def undo_retraction(self, retraction: Retraction | int) -> Retraction:
        """Restores the steps of a retraction, or of its id, and retrains from scratch."""
        retraction_id = retraction.id if isinstance(retraction, Retraction) else retraction
        return self._send_retraction(undo=retraction_id)

    def retractions(self) -> list[Retraction]:
        """Returns the retractions that have not been undone."""
        messages = self.handle.call("GetRun").retractions
        return [parse_report(Retraction, message) for message in messages]

    def purge(self) -> Purge:
        """Erases retracted and discarded steps from the disk. It cannot be undone."""
        self.handle.wait_for_server()
        return parse_report(Purge, self._channel.upload("PurgeData", self._request))

    def samples(
        self,
        batch_size: int | None = None,
        *,
        past: int = 0,
        future: int = 0,
        rank: int | None = None,
        world_size: int | None = None,
        seed: int | None = None,
    ) -> "Samples":
        """Returns an infinite PyTorch IterableDataset of labelled rows from the growing dataset.

        Each item is a dict of tensors: `observation` (a dict for a Dict space), `label`, and
        `masked`, which is true where the label is unknown. It also has the step's `control_mode`
        and `episode`, its `task` (a string, or a list for a minibatch), and `weight`: how often
        `sampling` makes this row be drawn, relative to the mean. Do not multiply the loss by it as
        well. Iteration blocks until there are labels.

        Args:
            batch_size: Yield minibatches of this size, which is much faster than single rows.
            past: Add an axis of this many steps to observations, ending at the row's step. Before
                the episode's start, its first observation is repeated and `past_valid` is false.
            future: Add an axis of this many steps to labels, starting at the row's step. After the
                episode's end, they are `masked`.
            rank: The shard to sample from. By default, the rank in torch.distributed.
            world_size: The number of shards. By default, the world size in torch.distributed.
            seed: Makes the samples reproducible while the dataset is unchanged.
        """
        from daggerfleet.pytorch import Samples

        request = pb.SampleRequest(run=self._request, past=past, future=future)
        return Samples(self._channel, request, batch_size, rank, world_size, seed)

    def publish(self, model: Any) -> Version:
        """Exports a model and makes it the next version, after the server has validated it.

        `model` is a PyTorch module, a list of them as an ensemble, a Policy, or an ONNX file or its
        bytes. It maps a batch of observations to actions, or to scores for each class, and may also
        return a doubt. Raises InvalidInput if it does not match the run's spaces.
        """
        if not isinstance(model, str | os.PathLike | Policy | bytes):
            from daggerfleet.pytorch import export_onnx

            model = export_onnx(model, self._spaces)
        return parse_report(Version, upload_model(self.handle, model))

    def policy(self, version: str | int = "best") -> Policy:
        """Downloads a version: "best", "latest", "stable" or a number."""
        return Policy(download_model(self.handle, version))

    def versions(self) -> list[Version]:
        messages = self.handle.call("ListVersions").versions
        return [parse_report(Version, message) for message in messages]

    def score(self, observations: Any, labels: Any, version: str | int = "best") -> dict[str, Head]:
        """Returns how well each head of a version matches these labels. Stores nothing."""
        rows = LabelledRows(self._spaces, observations, labels)

        def generate_requests() -> Iterator[pb.ScoreRequest]:
            yield pb.ScoreRequest(policy={"run": self._request, "version": str(version)})
            for batch in rows.generate_scoring_batches():
                yield pb.ScoreRequest(batch=batch)

        response = self.handle.retry_transfer(
            lambda: upload_requests(self._channel, "ScorePolicy", generate_requests())
        )
        return parse_heads(response.heads)

    def promote(self, version: str | int = "best") -> Version:
        """Points the alias `stable` at a version. "previous" undoes the last promotion."""
        request = pb.PolicyRequest(run=self._request, version=str(version))
        return parse_report(Version, self._channel.call("Promote", request))

    def pause(self) -> None:
        """Suspends training and programmatic experts. Steps from recorders are still stored."""
        self._send_control("PAUSE")

    def resume(self) -> None:
        """Continues a paused run, or retries a failed one."""
        self._send_control("RESUME")

    def finish(self) -> None:
        """Ends collection and starts the final training."""
        self._send_control("FINISH")

    def delete(self) -> None:
        """Deletes the run, with its data and versions."""
        self.handle.call("DeleteRun")

    def _is_unbounded(self) -> bool:
        self.handle.refresh()
        return not any(map(self.handle.config.HasField, STOP_CONDITIONS))

    def _send_retraction(self, **fields: Any) -> Retraction:
        # The call has no deadline, since the server may have to scan the whole dataset.
        self.handle.wait_for_server()
        request = pb.RetractRequest(run=self._request, **fields)
        return parse_report(Retraction, self._channel.upload("Retract", request))

    def _send_control(self, action: str) -> None:
        self._channel.call("ControlRun", pb.ControlRunRequest(run=self._request, action=action))

    def __repr__(self) -> str:
        return f"<Run {self.name!r} at {self._channel.address}>"
