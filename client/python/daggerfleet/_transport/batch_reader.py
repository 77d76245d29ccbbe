"""Converts the `Batch` messages of ReadData and Sample into NumPy arrays."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from daggerfleet._transport.batches import make_schema
from daggerfleet._transport.frame_codec import decode_frame
from daggerfleet.errors import InvalidInput
from daggerfleet.spaces import Array, Field, Spaces
from daggerfleet.v1 import data_pb2 as pb

TEXT_COLUMNS = "source", "task", "token"
"""They come from the fields of a batch, and have a `str` dtype."""
# The server computes these, and sends them only with some responses.
_COMPUTED_DTYPES: dict[str, np.dtype[Any]] = {
    "row_id": np.dtype(np.int64),
    "weight": np.dtype(np.float32),
}

ColumnSelection = Sequence[str] | None
"""Column names, where "observation" means every field. None selects all columns."""


def expand_column_names(spaces: Spaces, columns: ColumnSelection) -> list[str]:
    """Returns the distinct names of stored data, or raises InvalidInput for an unknown one."""
    known_names = [*make_schema(spaces), *TEXT_COLUMNS, "row_id"]
    names = _expand_observation(spaces, known_names if columns is None else columns)
    for name in names:
        if name not in known_names:
            raise InvalidInput(f"columns: expected any of {', '.join(known_names)}, got {name!r}")
    return names


def get_request_columns(spaces: Spaces, columns: ColumnSelection) -> list[str]:
    """Returns the value of `ReadDataRequest.columns` from which `columns` can be read."""
    names = [name for name in expand_column_names(spaces, columns) if name not in TEXT_COLUMNS]
    dependencies = ["episode", *(["expert_in_control"] if "control_mode" in names else [])]
    return list(dict.fromkeys(names + dependencies))


def decode_column(column: pb.Column) -> Array:
    """Returns the rows of `data` or `frames`. The array is read-only in the first case."""
    if not column.frames:
        return np.frombuffer(column.data, column.dtype).reshape(-1, *column.shape)
    key = column.name.partition(".")[2]
    field = Field(key, "BOX", column.dtype, column.shape, 0, 255)
    values = np.empty((len(column.frames), *field.shape), field.dtype)
    for row, frame in enumerate(column.frames):
        decode_frame(field, frame, values[row, ...])
    return values


def read_batch(
    spaces: Spaces, batch: pb.Batch, columns: ColumnSelection = None
) -> dict[str, Array]:
    """Like `concatenate_batches`, for one batch."""
    return concatenate_batches(spaces, [batch], columns)


def concatenate_batches(
    spaces: Spaces, batches: Iterable[pb.Batch], columns: ColumnSelection = None
) -> dict[str, Array]:
    """Returns a writable array for each selected column, and decodes no other column.

    The default selection is the schema, TEXT_COLUMNS, `row_id` unless a batch omits it, and
    `weight` if the batches have it. Any other column that a batch omits is zero, but
    `control_mode` is derived from `expert_in_control`.
    """
    schema = make_schema(spaces) | {name: (dtype, ()) for name, dtype in _COMPUTED_DTYPES.items()}
    names = _expand_observation(spaces, [*schema, *TEXT_COLUMNS] if columns is None else columns)
    # A bytearray grows in place, so the peak memory is little more than the result.
    buffers = {name: bytearray() for name in names if name not in TEXT_COLUMNS}
    text_parts: dict[str, list[Array]] = {name: [] for name in names if name in TEXT_COLUMNS}
    row_count = 0
    for batch in batches:
        if not batch.rows:
            continue
        row_count += batch.rows
        batch_columns = {column.name: column for column in batch.columns}
        if "expert_in_control" in batch_columns:  # False is POLICY, and true is EXPERT.
            batch_columns.setdefault("control_mode", batch_columns["expert_in_control"])
        if columns is None:
            for name in _COMPUTED_DTYPES.keys() - batch_columns.keys():
                buffers.pop(name, None)
        for name, buffer in buffers.items():
            dtype, shape = schema[name]
            column = batch_columns.get(name)
            values = decode_column(column) if column else np.zeros((batch.rows, *shape), dtype)
            buffer.extend(values.reshape(-1).view(np.uint8).data)
        for name, parts in text_parts.items():
            parts.append(_read_text_column(batch, name, batch_columns.get("episode")))
    if columns is None and not row_count:
        del buffers["weight"]
    arrays = {
        name: np.frombuffer(buffer, schema[name][0]).reshape(-1, *schema[name][1])
        for name, buffer in buffers.items()
    }
    arrays |= {name: np.concatenate([np.empty(0, str), *text_parts[name]]) for name in text_parts}
    return {name: arrays[name] for name in names if name in arrays}


def _expand_observation(spaces: Spaces, columns: Sequence[str]) -> list[str]:
    if not isinstance(columns, Iterable):
        raise InvalidInput(f"columns: expected a list of column names, got {columns!r:.60}")
    names = []
    for name in [columns] if isinstance(columns, str) else columns:
        if not isinstance(name, str):
            raise InvalidInput(f"columns: expected a list of column names, got {name!r:.60} in it")
        is_observation = name == "observation"
        names += [field.column_name for field in spaces.observation] if is_observation else [name]
    return list(dict.fromkeys(names))


def _read_text_column(batch: pb.Batch, name: str, episode_column: pb.Column | None) -> Array:
    tasks = {attributes.episode: attributes.task for attributes in batch.episodes}
    if name == "task" and episode_column and any(tasks.values()):
        episodes, indices = np.unique(decode_column(episode_column), return_inverse=True)
        names: Array = np.array([tasks.get(episode, "") for episode in episodes.tolist()])
        return np.asarray(names[indices])
    text = {"source": batch.source, "token": batch.token, "task": ""}[name]
    return np.broadcast_to(np.array(text, str), batch.rows)
