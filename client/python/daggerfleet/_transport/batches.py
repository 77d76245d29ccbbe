"""Builds columnar `Batch` messages from recorded steps and NumPy arrays."""

import math
import struct
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

import numpy as np

from daggerfleet._transport.frame_codec import LOSSLESS, encode_frame, get_frame_fields
from daggerfleet.policy import Policy
from daggerfleet.spaces import Array, Spaces
from daggerfleet.v1 import data_pb2 as pb

CHUNK_BYTES = 1 << 20
"""The target size of one message."""


class ControlMode(IntEnum):
    """Who chose a step's executed action. The values are those of the column `control_mode`."""

    POLICY = 0
    EXPERT = 1
    SAFETY_STOP = 2
    """The safe action, because control was lost or the run was paused."""
    STANDBY = 3
    """The safe action, because no policy version exists."""


SCALAR_DTYPES = {
    "control_mode": "uint8",
    "doubt": "float32",
    "episode": "int64",
    "step": "int32",
    "time": "float64",
    "reward": "float64",
    "terminated": "bool",
    "truncated": "bool",
    "failed": "bool",
}
_STRUCT_CODES = {
    "bool": "?",
    "uint8": "B",
    "int32": "i",
    "int64": "q",
    "float32": "f",
    "float64": "d",
}


def make_schema(spaces: Spaces) -> dict[str, tuple[np.dtype[Any], tuple[int, ...]]]:
    """Returns the dtype and the row shape of every column."""
    fields = {field.column_name: field for field in spaces.observation}
    fields |= dict.fromkeys(("action", "label", "proposal"), spaces.action)
    schema = {name: (field.dtype, field.shape) for name, field in fields.items()}
    schema["masked"] = np.dtype(bool), spaces.action.shape
    scalars = {"labelled": "bool", "expert_in_control": "bool", "version": "int64", **SCALAR_DTYPES}
    return schema | {name: (np.dtype(dtype), ()) for name, dtype in scalars.items()}


def get_row_size(spaces: Spaces) -> int:
    """Returns the bytes in one row of all columns."""
    return sum(dtype.itemsize * math.prod(shape) for dtype, shape in make_schema(spaces).values())


def get_rows_per_chunk(spaces: Spaces, chunk_bytes: int = CHUNK_BYTES) -> int:
    return max(1, chunk_bytes // get_row_size(spaces))


def make_batch(
    columns: Mapping[str, Array], spaces: Spaces | None = None, jpeg_quality: int = LOSSLESS
) -> pb.Batch:
    """`columns` must include `labelled`. With `spaces`, images are compressed into frames."""
    frame_fields = get_frame_fields(spaces, jpeg_quality) if spaces else {}
    batch = pb.Batch(rows=len(columns["labelled"]))
    for name, values in columns.items():
        column = batch.columns.add(name=name, dtype=values.dtype.name, shape=values.shape[1:])
        if field := frame_fields.get(name):
            column.frames.extend(encode_frame(field, row, jpeg_quality) for row in values)
        else:
            column.data = values.tobytes()
    return batch


def split_into_batches(
    columns: Mapping[str, Array], spaces: Spaces, jpeg_quality: int = LOSSLESS
) -> Iterator[pb.Batch]:
    """Yields batches of one row or up to CHUNK_BYTES, before their images are compressed."""
    size = get_rows_per_chunk(spaces)
    for start in range(0, len(columns["labelled"]), size):
        chunk = {name: values[start : start + size] for name, values in columns.items()}
        yield make_batch(chunk, spaces, jpeg_quality)


def count_labels(batch: pb.Batch) -> int:
    masks = (column.data for column in batch.columns if column.name == "labelled")
    return sum(len(mask) - mask.count(0) for mask in masks)


def number_steps(episode_ids: Array) -> tuple[Array, Array]:
    """Returns the columns `episode` and `step`, counted from 0, for rows with arbitrary ids."""
    _, episodes, lengths = np.unique(episode_ids, return_inverse=True, return_counts=True)
    episode_starts = np.repeat(np.cumsum(lengths) - lengths, lengths)
    steps = np.empty(len(episodes), np.int32)
    steps[np.argsort(episodes, kind="stable")] = np.arange(len(episodes)) - episode_starts
    return episodes.astype(np.int64), steps


@dataclass(frozen=True)
class DemonstrationBlock:
    """Consecutive steps of one episode, all labelled and controlled by the expert."""

    row_count: int
    episode: int
    first_step: int
    time: float
    columns: list[bytes]
    """The data of each observation field, and then of the label."""


class BatchBuilder:
    """Packs steps into rows, and rows into batches. Thread-safe.

    A row is a single `bytes` object, which is cheapest for the control loop and for the garbage
    collector. `pack_row` takes these arguments:

    1. The bytes of the observation's fields, concatenated.
    2. The bytes of the action, the label and the proposal. The last two are empty if absent.
    3. Whether there is a label, and whether there is a proposal. Any object's truth value is used.
    4. The policy version, and then the columns in SCALAR_DTYPES.
    """

    def __init__(self, spaces: Spaces) -> None:
        self._spaces = spaces
        schema = make_schema(spaces)
        schema["has_proposal"] = np.dtype(bool), ()
        observation_names = (field.column_name for field in spaces.observation)
        tensors = *observation_names, "action", "label", "proposal"
        scalars = "labelled", "has_proposal", "version", *SCALAR_DTYPES
        self._row_dtype = np.dtype([(name, *schema[name]) for name in (*tensors, *scalars)])
        observation_bytes = sum(field.row_bytes for field in spaces.observation)
        tensor_codes = f"{observation_bytes}s" + f"{spaces.action.row_bytes}s" * 3
        scalar_codes = "".join(_STRUCT_CODES[schema[name][0].name] for name in scalars)
        self.pack_row = struct.Struct(f"<{tensor_codes}{scalar_codes}").pack
        self.set_jpeg_quality(LOSSLESS)

    def set_jpeg_quality(self, jpeg_quality: int) -> None:
        self._jpeg_quality = jpeg_quality
        self.has_frame_columns = bool(get_frame_fields(self._spaces, jpeg_quality))

    def join_rows(self, rows: Iterable[bytes]) -> Array:
        """Returns a writable structured array with a field for each column."""
        return np.frombuffer(bytearray().join(rows), self._row_dtype)

    def build_from_table(self, table: Array, policy: Policy | None) -> pb.Batch:
        """Converts the result of `join_rows`.

        Every stored step needs a doubt, so `policy` is first run on the rows with no proposal.
        """
        if policy and (missing := ~table["has_proposal"]).any():
            rows = slice(None) if missing.all() else missing  # A slice does not copy the images.
            columns = [table[field.column_name][rows] for field in self._spaces.observation]
            table["proposal"][missing], table["doubt"][missing] = policy.decide_rows(columns)
        names = (name for name in self._row_dtype.names or () if name != "has_proposal")
        batch_columns = {name: table[name] for name in names}
        batch_columns["expert_in_control"] = table["control_mode"] == ControlMode.EXPERT
        if table["control_mode"].max() <= ControlMode.EXPERT:  # It can be derived.
            del batch_columns["control_mode"]
        return make_batch(batch_columns, self._spaces, self._jpeg_quality)

    def build_from_blocks(self, blocks: Sequence[DemonstrationBlock]) -> pb.Batch:
        sizes = np.array([block.row_count for block in blocks])
        row_count, block_starts = sizes.sum(), np.cumsum(sizes) - sizes
        step_offsets = np.array([block.first_step for block in blocks]) - block_starts
        episodes = np.array([block.episode for block in blocks], np.int64)
        *observation_data, label_data = map(
            b"".join, zip(*(block.columns for block in blocks), strict=True)
        )
        fields = self._spaces.observation
        columns = {
            field.column_name: field.view_rows(data)
            for field, data in zip(fields, observation_data, strict=True)
        }
        columns |= dict.fromkeys(("label", "action"), self._spaces.action.view_rows(label_data))
        columns |= {
            "labelled": np.ones(row_count, bool),
            "expert_in_control": np.ones(row_count, bool),
            "episode": np.repeat(episodes, sizes),
            "step": (np.arange(row_count) + np.repeat(step_offsets, sizes)).astype(np.int32),
            "time": np.repeat([block.time for block in blocks], sizes),
        }
        return make_batch(columns, self._spaces, self._jpeg_quality)
