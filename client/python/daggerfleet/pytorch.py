"""Support for an external learner in PyTorch: sampling the dataset, and exporting a model."""

import copy
import io
import math
import os
import random
import time
import warnings
from collections import deque
from collections.abc import Iterator
from contextlib import closing
from typing import Any

import grpc
import numpy as np
import torch

from daggerfleet._transport.batch_reader import decode_column
from daggerfleet._transport.channel import RETRY_INTERVAL_SECONDS, Channel
from daggerfleet.errors import Error, InvalidInput, Unavailable
from daggerfleet.spaces import Array, Spaces
from daggerfleet.v1 import service_pb2 as pb
from daggerfleet.v1.data_pb2 import Batch

# Small enough that new labels are sampled soon, and large enough to amortize the cost of a call.
_ROWS_PER_CALL = 4096
_MAX_CALLS_IN_FLIGHT = 3
_ONNX_OPSET = 17


class Samples(torch.utils.data.IterableDataset):  # type: ignore[misc]
    """Created by `Run.samples`. Picklable: each iterator opens its own channel."""

    def __init__(
        self,
        channel: Channel,
        request: pb.SampleRequest,
        batch_size: int | None,
        rank: int | None,
        world_size: int | None,
        seed: int | None,
    ) -> None:
        if batch_size is not None and batch_size < 1:
            raise InvalidInput(f"batch_size: expected 1 or more, got {batch_size}")
        default_rank, default_world_size = 0, 1
        if torch.distributed.is_available() and torch.distributed.is_initialized():
            default_rank = torch.distributed.get_rank()
            default_world_size = torch.distributed.get_world_size()
        request.shard = default_rank if rank is None else rank
        request.shards = default_world_size if world_size is None else world_size
        request.rows = max(_ROWS_PER_CALL, batch_size or 1)
        self._channel_arguments = channel.address, channel.connect_timeout, channel.credentials
        self._serialized_request = request.SerializeToString()
        self._batch_size, self._seed = batch_size, seed
        self._creator_pid = os.getpid()
        self._was_unpickled = False  # Distinguishes a spawned process from a forked one.

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state, _was_unpickled=True)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        if os.getpid() != self._creator_pid and not self._was_unpickled:
            raise Error(
                "gRPC cannot be used after a fork: give the DataLoader num_workers=0, which is "
                "fast enough since the server prepares the rows, or multiprocessing_context='spawn'"
            )
        for columns in self._fetch_whole_minibatches():
            tasks = columns.pop("task")
            # The arrays wrap read-only bytes, but nothing else refers to those.
            with warnings.catch_warnings(action="ignore"):
                tensors = [torch.from_numpy(values) for values in columns.values()]
            size = self._batch_size
            splits = (tensor.split(size) if size else tensor.unbind() for tensor in tensors)
            item_tasks = (tasks.reshape(-1, size) if size else tasks).tolist()
            for task, *values in zip(item_tasks, *splits, strict=True):
                item: dict[str, Any] = {"task": task}
                for name, value in zip(columns, values, strict=True):
                    group, _, key = name.partition(".")
                    (item.setdefault(group, {}) if key else item)[key or name] = value
                yield item

    def _fetch_whole_minibatches(self) -> Iterator[dict[str, Array]]:
        """Regroups the responses so that each row count is a multiple of the batch size."""
        size, buffered, buffered_rows = self._batch_size or 1, [], 0
        for response in self._fetch_responses():
            buffered.append(response)
            buffered_rows += len(response["label"])
            if buffered_rows < size:
                continue
            columns = buffered[0]
            if len(buffered) > 1:
                columns = {
                    name: np.concatenate([part[name] for part in buffered]) for name in columns
                }
            end = buffered_rows - buffered_rows % size
            buffered_rows -= end
            remainder = {name: values[end:] for name, values in columns.items()}
            buffered = [remainder] if buffered_rows else []
            yield {name: values[:end] for name, values in columns.items()}

    def _fetch_responses(self) -> Iterator[dict[str, Array]]:
        """Keeps the next call in flight while the caller consumes the current response."""
        request = pb.SampleRequest.FromString(self._serialized_request)
        loader_worker = torch.utils.data.get_worker_info()
        seeds = random.Random(
            None if self._seed is None else f"{self._seed} {loader_worker and loader_worker.id}"
        )
        with closing(Channel(*self._channel_arguments)) as channel:
            method, timeout = channel.get_method("Sample", future=True), channel.connect_timeout

            def start_call() -> Any:
                request.seed = seeds.getrandbits(63)
                return method(request, timeout=timeout, wait_for_ready=True)

            calls, wait_start_time = deque([start_call()]), time.monotonic()
            while True:
                try:
                    batch = calls.popleft().result()
                except grpc.RpcError as rpc_error:
                    error = channel.translate_error(rpc_error)
                    has_timed_out = time.monotonic() - wait_start_time >= (timeout or math.inf)
                    if not isinstance(error, Unavailable) or has_timed_out:
                        raise error from None
                    time.sleep(RETRY_INTERVAL_SECONDS)
                    calls.append(start_call())
                    continue
                # Request whole minibatches, which need no concatenation.
                request.rows = batch.rows - batch.rows % (self._batch_size or 1) or request.rows
                calls.append(start_call())
                # Few rows mean that the response hit the size limit. More calls in flight let the
                # server and the client copy such large messages concurrently.
                if 0 < batch.rows < _ROWS_PER_CALL // 2 and len(calls) < _MAX_CALLS_IN_FLIGHT:
                    calls.append(start_call())
                if batch.rows:
                    yield _view_columns(batch)
                wait_start_time = time.monotonic()


def _view_columns(batch: Batch) -> dict[str, Array]:
    """Returns the columns of a response of `Sample`, and `task` as an array of `str` objects."""
    columns = {column.name: decode_column(column) for column in batch.columns}
    columns["task"] = np.full(batch.rows, "", object)
    if task_by_episode := {entry.episode: entry.task for entry in batch.episodes if entry.task}:
        episodes = columns["episode"].tolist()
        columns["task"][:] = [task_by_episode.get(episode, "") for episode in episodes]
    return columns


class _Ensemble(torch.nn.Module):  # type: ignore[misc]
    """Takes one tensor for each observation field.

    Returns a single member's output unchanged, or else the members' mean and the doubt.
    """

    def __init__(self, members: list[Any], spaces: Spaces) -> None:
        super().__init__()
        self.members, self._spaces = torch.nn.ModuleList(members), spaces
        half_range = np.float32(spaces.action.high - spaces.action.low) / 2
        is_bounded = np.isfinite(half_range) & (half_range > 0)
        scale = np.where(is_bounded, half_range, 1) if spaces.action.kind == "BOX" else 1
        self.register_buffer("action_scale", torch.tensor(scale, dtype=torch.float32))

    def forward(self, *values: Any) -> Any:
        observation = self._spaces.assemble_observation(values)
        outputs = [member(observation) for member in self.members]
        if len(outputs) == 1:
            return outputs[0]
        actions = torch.stack(
            [output[0] if isinstance(output, tuple) else output for output in outputs]
        ).float()
        if self._spaces.action.kind != "BOX":
            actions = actions.softmax(-1)
        mean = actions.mean(0)
        variance = ((actions - mean) / self.action_scale).square().mean(0)
        return mean, variance.unsqueeze(-1).flatten(1).mean(1).sqrt()


def _copy_unwrapped(module: Any) -> Any:
    """Returns a copy on the CPU, without wrappers for data parallelism or compilation."""
    if isinstance(module, torch.nn.parallel.DistributedDataParallel | torch.nn.DataParallel):
        return _copy_unwrapped(module.module)
    if not isinstance(module, torch.nn.Module):
        raise InvalidInput(
            f"model: expected a PyTorch module, a list of them or an ONNX file, got {module!r:.60}"
        )
    # torch.compile registers the original module as a child with this name.
    if (original := dict(module.named_children()).get("_orig_mod")) is not None:
        return _copy_unwrapped(original)
    return copy.deepcopy(module).cpu()


def export_onnx(model: Any, spaces: Spaces) -> bytes:
    """Exports a copy in evaluation mode, so the caller's module is unchanged."""
    is_list = isinstance(model, list | tuple) or type(model) is torch.nn.ModuleList
    members = [_copy_unwrapped(member) for member in (model if is_list else [model])]
    ensemble = _Ensemble(members, spaces)
    weight_dtypes = (weight.dtype for weight in ensemble.parameters() if weight.is_floating_point())
    float_dtype = next(weight_dtypes, torch.float32)
    examples = []
    for field in spaces.observation:
        example = torch.tensor(np.stack([field.make_neutral_value()] * 2))
        examples.append(example.to(float_dtype) if example.is_floating_point() else example)
    try:
        with torch.no_grad():
            output = ensemble.eval()(*examples)
    except (RuntimeError, LookupError, TypeError, ValueError) as error:
        shapes = ", ".join(f"{field.column_name} {field.shape}" for field in spaces.observation)
        raise InvalidInput(f"model: it does not take a batch of {shapes}: {error}") from error
    input_names = [field.input_name for field in spaces.observation]
    output_names = ["action", "doubt"] if isinstance(output, tuple | list) else ["action"]
    buffer = io.BytesIO()
    # The deprecated tracing exporter takes milliseconds for each version; the newer one, seconds.
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        torch.onnx.export(
            ensemble,
            tuple(examples),
            buffer,
            input_names=input_names,
            output_names=output_names,
            dynamic_axes={name: {0: "batch"} for name in input_names + output_names},
            opset_version=_ONNX_OPSET,
            dynamo=False,
        )
    return buffer.getvalue()
