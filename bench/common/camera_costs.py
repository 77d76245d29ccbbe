"""The costs of a camera run at two numbers of frames, with the same labels.

Both servers run at once and take turns, so that a change in the machine's load affects both.
"""

import statistics
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import Any

import daggerfleet as df
from common.timing import measure_seconds
from common.workloads import start_temporary_server
from daggerfleet.v1.console_pb2 import EpisodeRequest, ListEpisodesRequest
from harness.camera_runs import (
    EPISODE_LENGTH,
    ROWS_PER_BATCH,
    create_camera_run,
    get_read_bytes,
    make_frames,
)
from harness.server import Server

FRAME_COUNTS = 50_000, 500_000
FRAMES = make_frames((32, 32, 3))
CORRECTION_COUNT = 56
REPETITION_COUNT = 9
RELOAD_COUNT = 20
POLL_INTERVAL_SECONDS = 0.002
# The calls that each dashboard page makes when it is opened.
PAGE_CALLS = {
    "overview": ("GetRun", "GetCurves"),
    "episodes": ("GetRun", "ListEpisodes"),
    "replay": ("GetRun", "GetFleet", "GetEpisode", "GetStep"),
    "versions": ("GetRun", "ListVersions"),
    "workers": ("GetFleet",),
}


class CameraTrial:
    """One server with one camera run, and the costs that have been measured on it."""

    def __init__(self, server: Server, client: df.Client, frame_count: int) -> None:
        self.milliseconds: dict[str, list[float]] = defaultdict(list)
        self.read_kilobytes: dict[str, list[float]] = defaultdict(list)
        self._server, self._client = server, client
        self._run = create_camera_run(client, FRAMES, frame_count, CORRECTION_COUNT)
        self._replayed_episode = self._run.list_episodes(limit=1)[0].id

    def measure_collecting_run(self) -> None:
        self._restart_server()
        with self._run.recorder(outbox=False) as recorder:

            def add_label() -> None:
                recorder.step(FRAMES[0], label=[0.5])
                recorder.flush()

            def discard_episode() -> None:
                recorder.end_episode(discard=True)
                recorder.flush()

            self._measure_until_version("first_label_to_version", add_label)
            self._measure_until_version("label_to_version", add_label)
            self._measure_until_version("discard_to_version", discard_episode)

    def measure_page(self, page: str) -> None:
        self._restart_server()
        load_page = partial(self._load_page, page)
        self._measure(f"{page}_first_load", load_page)
        for _ in range(RELOAD_COUNT):
            self._measure(f"{page}_reload", load_page)

    def finish_run(self) -> None:
        self._run.finish()
        self._run.wait()

    def measure_finished_run(self) -> None:
        add_label = partial(self._run.add, FRAMES[:1], [[0.5]])
        self._measure_until_version("label_to_finished_run", add_label)
        self._run.wait()

    def close(self) -> None:
        self._client.close()

    def _restart_server(self) -> None:
        def start_server() -> None:
            self._server.start()
            self._client = df.connect(self._server.address)
            self._run = self._client.run("camera")
            self._run.policy()

        self.close()
        self._server.kill()
        self.milliseconds["restart"].append(1e3 * measure_seconds(start_server))
        self.read_kilobytes["restart"].append(get_read_bytes(self._server) / 1e3)

    def _load_page(self, page: str) -> None:
        handle = self._run.handle
        step = EpisodeRequest(run=handle.request, episode=self._replayed_episode)
        requests = {
            "ListEpisodes": ListEpisodesRequest(run=handle.request),
            "GetEpisode": step,
            "GetStep": step,
        }
        for method in PAGE_CALLS[page]:
            handle.channel.call(method, requests.get(method, handle.request))

    def _measure_until_version(self, name: str, change_dataset: Callable[[], None]) -> None:
        version_count = self._run.status().versions

        def change_and_wait() -> None:
            change_dataset()
            while self._run.status().versions == version_count:
                time.sleep(POLL_INTERVAL_SECONDS)

        self._measure(name, change_and_wait)

    def _measure(self, name: str, operation: Callable[[], None]) -> None:
        start_bytes = get_read_bytes(self._server)
        self.milliseconds[name].append(1e3 * measure_seconds(operation))
        self.read_kilobytes[name].append((get_read_bytes(self._server) - start_bytes) / 1e3)


def _summarize_cost(name: str, trials: list[CameraTrial]) -> dict[str, Any]:
    small, large = (statistics.median(trial.milliseconds[name]) for trial in trials)
    read_kilobytes = [statistics.median(trial.read_kilobytes[name]) for trial in trials]
    return {"1x_ms": small, "10x_ms": large, "ratio": large / small, "read_kb": read_kilobytes}


def measure_camera_costs() -> dict[str, Any]:
    """Returns the workload, and the median of each cost. A first load follows a restart."""
    with ExitStack() as stack:
        trials = []
        for frame_count in FRAME_COUNTS:
            trials.append(CameraTrial(*stack.enter_context(start_temporary_server()), frame_count))
            stack.callback(trials[-1].close)
        steps: list[Callable[[CameraTrial], None]] = [CameraTrial.measure_collecting_run]
        steps += [partial(CameraTrial.measure_page, page=page) for page in PAGE_CALLS]
        steps *= REPETITION_COUNT
        steps += [CameraTrial.finish_run] + REPETITION_COUNT * [CameraTrial.measure_finished_run]
        for step in steps:
            for trial in trials:
                step(trial)
    workload = {
        "frames": FRAME_COUNTS,
        "frame_shape": FRAMES.shape[1:],
        "rows_per_batch": ROWS_PER_BATCH,
        "episode_length": EPISODE_LENGTH,
        "labels": CORRECTION_COUNT * ROWS_PER_BATCH,
    }
    costs = {name: _summarize_cost(name, trials) for name in trials[0].milliseconds}
    return {"workload": workload} | costs
