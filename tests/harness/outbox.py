"""Direct writes to an outbox directory."""

from contextlib import closing
from pathlib import Path

import daggerfleet as df
from daggerfleet._transport.journal import Journal, OutboxEntry
from daggerfleet.v1 import service_pb2 as pb


def write_invalid_batch(run: df.Run, outbox_directory: Path) -> None:
    """Writes an orphaned outbox with one batch that has no columns, which no SDK would record."""
    message = pb.WorkerMessage(delivery={"number": 1, "batch": {"rows": 1}})
    with closing(Journal.create(outbox_directory, run.handle.make_hello())) as journal:
        journal.update([OutboxEntry(1, 1, 0, message)], 0)
