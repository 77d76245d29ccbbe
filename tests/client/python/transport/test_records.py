"""The grouping of records into batches."""

import numpy as np

from daggerfleet._transport.records import DiscardEpisode, RecordBatcher, SetAssignment
from daggerfleet.spaces import Spaces
from daggerfleet.v1.data_pb2 import EpisodeAttributes
from harness.envs import Dock

SPACES = Spaces.from_gymnasium(Dock.observation_space, Dock.action_space)


def make_row(episode):
    builder = RecordBatcher(SPACES, spends_credits=False).batch_builder
    table = np.zeros(1, builder.join_rows([]).dtype)
    table["episode"] = episode
    return table.tobytes()


def build_batches(*record_groups):
    """Each group is the records that the worker appends before the next flush."""
    batcher, batches = RecordBatcher(SPACES, spends_credits=False), []
    for records in record_groups:
        consumed_count = 0
        while consumed_count < len(records):
            batch, count = batcher.build_batch(records[consumed_count:])
            consumed_count += count
            batches += [batch] if batch else []
    return batches


def test_attributes_of_sent_rows_keep_their_assignment():
    task, outcome = EpisodeAttributes(task="lift"), EpisodeAttributes(success=True)
    batches = build_batches(
        [SetAssignment(5), make_row(0), task, make_row(0)], [outcome, SetAssignment(0), make_row(0)]
    )
    assert [(batch.rows, batch.assignment, batch.offset, batch.episodes) for batch in batches] == [
        (2, 5, 0, [task]),
        (0, 5, 2, [outcome]),
        (1, 0, 0, []),
    ]


def test_unsent_attributes_of_a_discarded_episode_are_dropped():
    retained, dropped = (EpisodeAttributes(episode=episode, task="lift") for episode in (0, 1))
    rows, discard = build_batches([make_row(0), retained, make_row(1), dropped, DiscardEpisode(1)])
    assert (rows.rows, rows.episodes, discard.discard) == (1, [retained], 1)
