"""Compares the rows that a run has stored with what its counter workers must have sent."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import batched, pairwise
from typing import NamedTuple

import daggerfleet as df
from harness.counter_task import LedgerEntry, render_frame


class Row(NamedTuple):
    row_id: int
    pid: int
    seed: int
    step: int
    is_labelled: bool


def read_rows(run: df.Run) -> list[Row]:
    """Reads no frames."""
    counters = "observation.counters" if run.name == "camera" else "observation"
    dataset = run.dataset(columns=["row_id", "source", counters, "labelled"])
    columns = dataset["row_id"], dataset["source"], dataset[counters], dataset["labelled"]
    return [
        Row(int(row_id), int(source.rpartition(":")[2]), int(seed), int(step), bool(is_labelled))
        for row_id, source, (seed, step, _), is_labelled in zip(*columns, strict=True)
    ]


def group_rows_by_pid(rows: Iterable[Row]) -> dict[int, list[Row]]:
    rows_by_pid = defaultdict(list)
    for row in rows:
        rows_by_pid[row.pid].append(row)
    return rows_by_pid


def audit_worker_rows(rows: Sequence[Row], ledger: list[LedgerEntry]) -> list[LedgerEntry]:
    """Asserts that `rows` are the worker's first steps. Returns the labels that follow them."""
    # The ledger omits unlabelled steps, so check that the steps are consecutive.
    assert not rows or rows[0].step == 0
    for previous, row in pairwise(rows):
        ends_episode = previous.step + 1 == 7 + previous.seed % 5
        expected = (previous.seed + 1, 0) if ends_episode else (previous.seed, previous.step + 1)
        assert (row.seed, row.step) == expected, (previous, row)
    stored_keys = [(row.seed, row.step) for row in rows if row.is_labelled]
    assert stored_keys == [(entry.seed, entry.step) for entry in ledger[: len(stored_keys)]]
    return ledger[len(stored_keys) :]


def audit_frames(run: df.Run) -> None:
    """Asserts that every frame of the camera run is the one of its step."""
    episode_ids = sorted(set(run.dataset(columns=["episode"])["episode"].tolist()))
    for chunk in batched(episode_ids, 50, strict=False):
        dataset = run.dataset(columns=["observation"], episodes=list(chunk))
        columns = dataset["observation.counters"], dataset["observation.frame"]
        for (seed, step, _), frame in zip(*columns, strict=True):
            assert (frame == render_frame(int(seed), int(step))).all(), (seed, step)
