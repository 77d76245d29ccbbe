"""The records that a worker appends to its outbox, and their grouping into batches."""

from collections.abc import Sequence
from dataclasses import dataclass
from operator import countOf
from typing import cast

from daggerfleet._transport.batches import BatchBuilder, DemonstrationBlock, get_rows_per_chunk
from daggerfleet.policy import Policy
from daggerfleet.spaces import Spaces
from daggerfleet.v1 import data_pb2 as pb

_MAX_BATCH_ROWS = 4096
# Batches of compressed frames are built from more bytes, so that each has several camera rows.
_FRAME_BATCH_BYTES = 8 << 20
# A batch can end with this many records that are not rows, such as an episode's result.
_MAX_TRAILING_RECORDS = 64


@dataclass(frozen=True)
class SetAssignment:
    """Subsequent rows belong to this assignment, or to none if `id` is 0."""

    id: int


@dataclass(frozen=True)
class SetPolicy:
    """Subsequent rows that have no proposal get this policy's proposal and doubt."""

    policy: Policy | None


@dataclass(frozen=True)
class DiscardEpisode:
    episode: int


# A `Batch` is sent as it is. `bytes` is a row from `BatchBuilder.pack_row`. An episode's attributes
# must follow its first row.
_Directive = SetAssignment | SetPolicy | DiscardEpisode | pb.Batch
Record = bytes | DemonstrationBlock | pb.EpisodeResult | pb.EpisodeAttributes | _Directive


class RecordBatcher:
    """Turns a sequence of records into batches. Not thread-safe."""

    def __init__(self, spaces: Spaces, *, spends_credits: bool) -> None:
        """`spends_credits` makes each label count as an expert call."""
        self.batch_builder = BatchBuilder(spaces)
        self._spaces, self._spends_credits = spaces, spends_credits
        self._policy: Policy | None = None
        self._assignment_id = self._assignment_offset = 0

    @property
    def max_record_count(self) -> int:
        """The most records that one call of `build_batch` needs."""
        return self._get_max_rows() + _MAX_TRAILING_RECORDS

    def build_batch(self, records: Sequence[Record]) -> tuple[pb.Batch | None, int]:
        """Returns the batch, if any, of the first records, and how many records it consumed.

        `records` must not be empty. An exception leaves the state unchanged.
        """
        match first := records[0]:
            case SetAssignment():
                self._assignment_id, self._assignment_offset = first.id, 0
                return None, 1
            case SetPolicy():
                self._policy = first.policy
                return None, 1
            case DiscardEpisode():
                return pb.Batch(discard=first.episode), 1
            case pb.Batch():
                return first, 1
            case DemonstrationBlock():
                return self._build_from_blocks(records)
            case _:
                return self._build_from_rows(records)

    def _get_max_rows(self) -> int:
        if self.batch_builder.has_frame_columns:
            return min(get_rows_per_chunk(self._spaces, _FRAME_BATCH_BYTES), _MAX_BATCH_ROWS)
        return min(get_rows_per_chunk(self._spaces), _MAX_BATCH_ROWS)

    def _build_from_blocks(self, records: Sequence[Record]) -> tuple[pb.Batch, int]:
        blocks: list[DemonstrationBlock] = []
        row_count, max_rows = 0, get_rows_per_chunk(self._spaces)
        for record in records:
            if not isinstance(record, DemonstrationBlock):
                break
            row_count += record.row_count
            if blocks and row_count > max_rows:
                break
            blocks.append(record)
        return self.batch_builder.build_from_blocks(blocks), len(blocks)

    def _build_from_rows(self, records: Sequence[Record]) -> tuple[pb.Batch | None, int]:
        max_rows = self._get_max_rows()
        rows = cast("list[bytes]", list(records[:max_rows]))
        if len(rows) != countOf(map(type, rows), bytes):  # The fast path is for rows only.
            rows = []
        results, updates, discarded_episode = [], [], None
        for record in records[len(rows) :]:
            if isinstance(record, bytes) and len(rows) < max_rows:
                rows.append(record)
            elif isinstance(record, pb.EpisodeResult):
                results.append(record)
            elif isinstance(record, pb.EpisodeAttributes):
                updates.append(record)
            else:
                discarded_episode = record.episode if isinstance(record, DiscardEpisode) else None
                break
        consumed_count = len(rows) + len(results) + len(updates)

        table = self.batch_builder.join_rows(rows)
        if discarded_episode is not None:
            table = table[table["episode"] != discarded_episode]
            updates = [update for update in updates if update.episode != discarded_episode]
        if not (len(table) or results or updates):
            return None, consumed_count
        batch = (
            self.batch_builder.build_from_table(table, self._policy) if len(table) else pb.Batch()
        )
        batch.results.extend(results)
        batch.episodes.extend(updates)
        batch.assignment, batch.offset = self._assignment_id, self._assignment_offset
        batch.expert_calls = int(table["labelled"].sum()) if self._spends_credits else 0
        self._assignment_offset += len(table) if self._assignment_id else 0
        return batch, consumed_count
