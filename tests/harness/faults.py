"""Injects seeded faults into a cluster, then checks its dataset against the workers' ledgers."""

import json
import os
import random
import resource
import shutil
import signal
import subprocess
import time
from collections import Counter
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest import mock

import daggerfleet as df
from harness.cli import run_cli
from harness.counter_task import CAMERA_SPACES, COUNTER_SPACES, make_worker_command, read_ledger
from harness.disk_faults import (
    flip_bit,
    limit_resource,
    list_frame_files,
    list_index_files,
    tear_last_write,
)
from harness.fault_audit import Row, audit_frames, audit_worker_rows, group_rows_by_pid, read_rows
from harness.outbox import write_invalid_batch
from harness.proxy import Proxy
from harness.server import Server
from harness.waiting import wait_until

_WORKER_KINDS: list[tuple[str, dict[str, Any]]] = [
    ("c++", {"run": "counter", "delay": 0.01}),
    ("python", {"run": "counter", "delay": 0.01}),
    ("python", {"run": "counter", "delay": 0.01, "records": True}),
    ("c++", {"run": "camera", "delay": 0.2, "camera": True}),
    ("python", {"run": "camera", "delay": 0.2, "camera": True}),
]
# A killed worker may lose the labels of this last interval. The documented bound is 0.25 s plus one
# disk write; the rest is margin for a busy machine.
_MAX_LOSS_SECONDS = 1.0


@dataclass
class _Worker:
    process: subprocess.Popen[bytes]
    run_name: str
    ledger_path: Path
    kill_time: float | None = None

    def kill(self) -> None:
        if self.process.poll() is None:
            self.process.kill()
            self.kill_time = time.time()
            self.process.wait()


class FaultTrial:
    """A server with two runs, and one worker of each kind behind a proxy. `stack` owns them."""

    def __init__(self, directory: Path, seed: int, stack: ExitStack) -> None:
        self._directory = directory
        self._outbox_directory = directory / "outbox"
        self._worker_log_path = directory / "workers.log"
        self._random = random.Random(seed)
        self._stack = stack
        self._server = stack.enter_context(Server(directory / "data"))
        self._server_flag = f"--server={self._server.address}"
        self._proxy = stack.enter_context(closing(Proxy(self._server.address)))
        client = stack.enter_context(df.connect(self._server.address))
        learner = {"samples_per_label": 2, "final_samples_per_label": 1, "threads": 1}
        settings: dict[str, Any] = {"method": "hg", "quiet_episodes": 10**6, "learner": learner}
        small_model = {"members": 2, "image": {"height": 32, "width": 32}}
        self._runs = {
            "counter": client.create_run("counter", *COUNTER_SPACES, **settings),
            "camera": client.create_run("camera", *CAMERA_SPACES, model=small_model, **settings),
        }
        self._damaged_rows: set[Row] = set()
        self._invalid_batch_count = 0
        self._all_workers: list[_Worker] = []
        self._live_workers = [self._start_worker(kind) for kind in range(len(_WORKER_KINDS))]

    def run(self, fault_count: int) -> dict[str, Any]:
        """Injects the faults in random order, finishes the runs, and audits their datasets."""
        schedule = (FAULTS * fault_count)[:fault_count]
        self._random.shuffle(schedule)
        for inject_fault in schedule:
            inject_fault(self)
            self._sleep_randomly()
        late_step_count = self._finish_runs()
        assert late_step_count > 0
        fault_counts = dict(Counter(fault.__name__ for fault in schedule))
        return self._audit() | {"steps_after_finish": late_step_count, "faults": fault_counts}

    def kill_server(self) -> None:
        self._server.kill()
        self._sleep_randomly()
        self._server.start()

    def drain_server(self) -> None:
        self._server.process.send_signal(signal.SIGTERM)
        assert self._server.process.wait() == 0
        self._server.start()

    def kill_worker(self) -> None:
        kind = self._random.randrange(len(_WORKER_KINDS))
        self._live_workers[kind].kill()
        self._proxy.refuses_connections = False
        self._live_workers[kind] = self._start_worker(kind)

    def kill_disconnected_worker(self) -> None:
        self._disconnect_workers()
        time.sleep(1.5 * _MAX_LOSS_SECONDS)  # Without an outbox, the loss would exceed the bound.
        self.kill_worker()

    def reset_connections(self) -> None:
        self._proxy.reset_connections()

    def drop_acks(self) -> None:
        self._proxy.drops_replies = True
        self._sleep_randomly()
        self._disconnect_workers()
        self._proxy.drops_replies = self._proxy.refuses_connections = False

    def delay_traffic(self) -> None:
        self._proxy.chunk_delay_seconds = 0.2
        self._sleep_randomly()
        self._proxy.chunk_delay_seconds = 0

    def half_close_connections(self) -> None:
        self._proxy.half_close_connections(towards_server=self._random.random() < 0.5)

    def send_outbox_copy(self) -> None:
        """Delivers a snapshot of the outbox while the workers deliver the original."""
        self._disconnect_workers()
        self._sleep_randomly(1.0)
        for worker in self._live_workers:  # Suspending them makes the copy a disk snapshot.
            worker.process.send_signal(signal.SIGSTOP)
            os.waitpid(worker.process.pid, os.WUNTRACED)
        copy_directory = shutil.copytree(self._outbox_directory, self._directory / "copy")
        for worker in self._live_workers:
            worker.process.send_signal(signal.SIGCONT)
        self._proxy.refuses_connections = False
        error = self._send_outbox(copy_directory)
        assert error is None or "refused a batch" in error, error
        shutil.rmtree(copy_directory)

    def add_invalid_batch(self) -> None:
        write_invalid_batch(self._runs["counter"], self._outbox_directory)
        self._invalid_batch_count += 1

    def restore_backup(self) -> None:
        """No batch is acked after the backup, so the outboxes hold everything that it lacks."""
        self._disconnect_workers()
        backup_path = self._directory / "backup"
        run_cli("backup", backup_path, self._server_flag)
        self._server.kill()
        shutil.rmtree(self._server.data_directory)
        run_cli("restore", backup_path, "--data", self._server.data_directory)
        self._server.start()
        self._proxy.refuses_connections = False

    def flip_frame_bit(self) -> None:
        """It may remove one batch of the camera run, and nothing else."""
        run = self._runs["camera"]
        wait_until(lambda: list_frame_files(self._server.data_directory))
        path = self._random.choice(list_frame_files(self._server.data_directory))
        offset = self._random.randrange(path.stat().st_size)
        # After a restart, the byte is part of a committed batch or of none.
        self._server.restart()
        rows_before, damaged_count = set(read_rows(run)), run.status().damaged_batches
        flip_bit(path, offset)
        # The check fails, unless a learner has already found the damage.
        subprocess.run(["daggerfleet", "check", self._server_flag], capture_output=True)
        missing_rows = rows_before - set(read_rows(run))
        assert run.status().damaged_batches == damaged_count + bool(missing_rows)
        assert len({row.pid for row in missing_rows}) <= 1
        if row_ids := sorted(row.row_id for row in missing_rows):
            assert row_ids == list(range(row_ids[0], row_ids[-1] + 1))
        self._damaged_rows |= missing_rows

    def flip_index_bits(self) -> None:
        """Damages every file of the index, which must lose nothing."""
        self._server.kill()
        for path in list_index_files(self._server.data_directory):
            flip_bit(path, self._random.randrange(path.stat().st_size))
        self._server.start()

    def tear_last_write(self) -> None:
        self._server.kill()
        tear_last_write(self._server.data_directory, self._random)
        if self._random.random() < 0.5:
            report = run_cli("repair", "--data", self._server.data_directory)
            assert report["lost"] == []
            shutil.rmtree(report["original"])
        self._server.start()

    def exceed_disk_quota(self) -> None:
        with limit_resource(self._server.process.pid, resource.RLIMIT_FSIZE, 1):
            self._sleep_randomly()
        steps = self._runs["counter"].status().steps
        wait_until(lambda: self._runs["counter"].status().steps > steps)

    def cap_memory(self) -> None:
        """Makes the server's allocations fail, and then restarts it with another `--memory`."""
        with limit_resource(self._server.process.pid, resource.RLIMIT_DATA, 1):
            self._sleep_randomly(1.0)
            self._server.kill()
        with mock.patch.dict(os.environ, DAGGERFLEET_MEMORY=self._random.choice(["1MB", "64MB"])):
            self._server.start()
        # A failed allocation may have failed a run's training, and then its rollouts exit.
        for name, run in self._runs.items():
            if run.status().phase != "failed":
                continue
            run.resume()
            for kind, worker in enumerate(self._live_workers):
                if worker.run_name == name:
                    worker.kill()
                    worker.kill_time = worker.kill_time or time.time()
                    self._live_workers[kind] = self._start_worker(kind)

    def jump_clocks(self) -> None:
        for worker in self._random.sample(self._live_workers, k=3):
            worker.process.send_signal(signal.SIGUSR1)

    def _start_worker(self, kind: int) -> _Worker:
        language, options = _WORKER_KINDS[kind]
        ledger_path = self._directory / f"ledger-{len(self._all_workers)}"
        ledger_path.touch()
        command = make_worker_command(
            language,
            ledger_path,
            server=self._proxy.address,
            evaluates=False,
            **options,
        )
        environment = os.environ | {"DAGGERFLEET_OUTBOX": str(self._outbox_directory)}
        with self._worker_log_path.open("a") as log:
            process = subprocess.Popen(command, env=environment, stderr=log)
        worker = _Worker(process, options["run"], ledger_path)
        self._all_workers.append(worker)
        self._stack.callback(worker.kill)
        wait_until(lambda: read_ledger(ledger_path) or process.poll() is not None)
        return worker

    def _send_outbox(self, directory: Path) -> str | None:
        """Returns the error message, if any. It fails if the outbox holds an invalid batch."""
        command = ["daggerfleet", "outbox", "send", str(directory), self._server_flag, "--json"]
        output = subprocess.run(command, capture_output=True).stdout
        error: str | None = json.loads(output).get("error")
        return error

    def _sleep_randomly(self, max_seconds: float = 0.6) -> None:
        time.sleep(self._random.uniform(0.05, max_seconds))

    def _disconnect_workers(self) -> None:
        self._proxy.refuses_connections = True
        self._proxy.reset_connections()

    def _finish_runs(self) -> int:
        """Returns the number of steps that the outbox delivers after the runs have finished."""
        self._disconnect_workers()
        time.sleep(1.5 * _MAX_LOSS_SECONDS)
        for worker in self._live_workers:
            worker.kill()
        for run in self._runs.values():
            run.finish()
        steps_at_finish = sum(run.wait().steps for run in self._runs.values())
        self._send_outbox(self._outbox_directory)
        return sum(run.wait().steps for run in self._runs.values()) - steps_at_finish

    def _audit(self) -> dict[str, Any]:
        for worker in self._all_workers:
            assert worker.kill_time, self._worker_log_path.read_text()[-2000:]
        statuses = {name: run.status() for name, run in self._runs.items()}
        loss_seconds: list[float] = []
        for name, run in self._runs.items():
            rows = read_rows(run)
            damaged_rows = self._damaged_rows if name == "camera" else set()
            assert len(rows) == statuses[name].steps
            assert damaged_rows.isdisjoint(rows)
            rows_by_pid = group_rows_by_pid(sorted([*rows, *damaged_rows]))
            for worker in self._all_workers:
                if worker.run_name == name:
                    worker_rows = rows_by_pid.pop(worker.process.pid, [])
                    lost_entries = audit_worker_rows(worker_rows, read_ledger(worker.ledger_path))
                    kill_time = worker.kill_time or 0
                    loss_seconds += [kill_time - entry.time_ms / 1000 for entry in lost_entries]
            assert not rows_by_pid
            assert run.versions()[-1].labels == statuses[name].labels
            assert statuses[name].lost_batches == 0
        audit_frames(self._runs["camera"])

        check = run_cli("check", self._server_flag)
        assert check["steps"] == sum(status.steps for status in statuses.values())
        assert len(check["quarantined"]) == statuses["camera"].damaged_batches
        assert max(loss_seconds, default=0) < _MAX_LOSS_SECONDS
        orphaned_streams = [
            (stream["steps"], stream["refused_steps"])
            for stream in run_cli("outbox", "list", self._outbox_directory)["streams"]
            if not stream["in_use"]
        ]
        assert orphaned_streams == [(0, 1)] * self._invalid_batch_count
        assert statuses["counter"].refused_batches == self._invalid_batch_count
        assert statuses["camera"].refused_batches == 0
        return {
            "steps": check["steps"],
            "labels": check["labels"],
            "camera_steps": statuses["camera"].steps,
            "damaged_batches": statuses["camera"].damaged_batches,
            "steps_in_damaged_batches": len(self._damaged_rows),
            "workers_killed": len(self._all_workers),
            "labels_lost_at_kill": len(loss_seconds),
            "longest_loss_seconds": round(max(loss_seconds, default=0), 3),
        }


FAULTS = [
    FaultTrial.kill_server,
    FaultTrial.drain_server,
    FaultTrial.kill_worker,
    FaultTrial.kill_disconnected_worker,
    FaultTrial.reset_connections,
    FaultTrial.drop_acks,
    FaultTrial.delay_traffic,
    FaultTrial.half_close_connections,
    FaultTrial.send_outbox_copy,
    FaultTrial.add_invalid_batch,
    FaultTrial.restore_backup,
    FaultTrial.flip_frame_bit,
    FaultTrial.flip_index_bits,
    FaultTrial.tear_last_write,
    FaultTrial.exceed_disk_quota,
    FaultTrial.cap_memory,
    FaultTrial.jump_clocks,
]


def run_fault_trial(directory: Path, fault_count: int, seed: int) -> dict[str, Any]:
    """Raises AssertionError if a step is missing or duplicated."""
    with ExitStack() as stack:
        return FaultTrial(directory, seed, stack).run(fault_count)
