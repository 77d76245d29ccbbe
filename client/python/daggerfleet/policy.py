"""Inference with a policy file."""

import json
import math
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
import onnxruntime

from daggerfleet.errors import InvalidInput
from daggerfleet.spaces import Array, Spaces
from daggerfleet.thresholds import Thresholds

_ACTION_AND_DOUBT = ["action", "doubt"]
_PREVIOUS_ACTION_INPUT = "previous_action"
# Feature maps are large, so a bigger batch uses more memory and is no faster.
_MAX_CONVOLUTION_ROWS = 8


def open_session(onnx: bytes | str, *, optimize: bool) -> Any:
    """Returns a single-threaded ONNX Runtime session for a model's bytes or path."""
    options = onnxruntime.SessionOptions()
    # A thread pool would spin on every core in every worker, and is slower for models this small.
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    if not optimize:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    try:
        return onnxruntime.InferenceSession(onnx, options, providers=["CPUExecutionProvider"])
    except Exception as error:  # ONNX Runtime's exceptions share no base class.
        raise InvalidInput(f"not an ONNX model: {error}") from None


class _SingleRowBinding:
    """Preallocated buffers for inference on one row of one input. Not thread-safe.

    For a small model this is about 15% faster than `InferenceSession.run`, which validates its
    arguments and allocates its outputs on every call.
    """

    def __init__(self, session: Any, input_name: str, example: Array) -> None:
        self._input = np.array(example[None], order="C")
        outputs = session.run(_ACTION_AND_DOUBT, {input_name: self._input})
        self._actions, self._doubts = (np.array(output) for output in outputs)
        # On the CPU, an OrtValue shares the memory of its NumPy array.
        wrap = onnxruntime.OrtValue.ortvalue_from_numpy
        self._binding = session.io_binding()
        self._binding.bind_ortvalue_input(input_name, wrap(self._input))
        self._binding.bind_ortvalue_output("action", wrap(self._actions))
        self._binding.bind_ortvalue_output("doubt", wrap(self._doubts))
        self._run_with_binding = session.run_with_iobinding

    def run(self, value: Array) -> tuple[Any, float]:
        """Returns a new action array, and the doubt."""
        self._input[0] = value
        self._run_with_binding(self._binding)
        return self._actions.copy()[0], self._doubts.item()


class Policy:
    """One version of a run's policy: an ONNX file. Immutable and thread-safe; needs no server."""

    def __init__(self, onnx: bytes, *, optimize: bool = True) -> None:
        """Raises InvalidInput unless `onnx` is the contents of a policy file.

        `optimize` enables graph optimization, which speeds up each step and slows down loading. A
        convolutional policy is always optimized.
        """
        self.onnx = onnx
        session = open_session(onnx, optimize=optimize)
        metadata: dict[str, str] = session.get_modelmeta().custom_metadata_map
        try:
            self.run = metadata["daggerfleet.run"]
            self.version = int(metadata["daggerfleet.version"])
            self.spaces = Spaces.from_json(json.loads(metadata["daggerfleet.spaces"]))
        except KeyError as key:
            raise InvalidInput(f"not a daggerfleet policy: its metadata lacks {key}") from None
        self.thresholds = Thresholds.from_json(
            json.loads(metadata.get("daggerfleet.thresholds", "{}"))
        )
        self.is_convolutional = metadata.get("daggerfleet.convolutional") == "1"
        if self.is_convolutional and not optimize:
            session = open_session(onnx, optimize=True)
        self._session = session
        # A call removes a binding while it uses it, so concurrent calls never share one.
        self._idle_bindings: list[_SingleRowBinding] = []
        self._input_names = [field.input_name for field in self.spaces.observation]
        self._output_names = [output.name for output in session.get_outputs()]
        self.has_filter = len(session.get_inputs()) > len(self._input_names)
        """Whether the policy has a control filter, which reads the previous action."""

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Raises OSError if `path` is unreadable, and InvalidInput if it is not a policy file."""
        try:
            return cls(Path(path).read_bytes())
        except InvalidInput as error:
            raise InvalidInput(f"{os.fspath(path)}: {error}") from None

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the file atomically: an existing one is replaced once the new one is on disk."""
        temporary_path = Path(f"{os.fspath(path)}.{os.getpid()}.partial")
        try:
            with temporary_path.open("wb") as file:
                file.write(self.onnx)
                file.flush()
                os.fsync(file.fileno())
            temporary_path.replace(path)
        finally:
            temporary_path.unlink(missing_ok=True)

    def act(self, observation: Any, previous: Any = None) -> tuple[Any, float]:
        """Returns the action, and the doubt: the ensemble's spread, 0 where its members agree.

        `previous` is the action executed on the previous step, whoever chose it. Without it, a
        policy with a control filter returns its unfiltered action.
        """
        field = self.spaces.single_field
        try:
            if field is None or self.has_filter:
                return self.decide(self.spaces.check(observation), previous)
            value = field.check(observation, "observation")
        except InvalidInput as error:
            if self._is_batch(observation):
                raise InvalidInput(f"{error}; use act_batch for a batch") from None
            raise
        return self._run_single_row(value)

    def act_batch(self, observations: Any) -> tuple[Array, Array]:
        """Like `act`, with a leading batch axis on the observations and on both results."""
        return self.decide_rows(self.spaces.check_rows(observations))

    def outputs(self, observation: Any, previous: Any = None) -> dict[str, Any]:
        """Returns every output of the model by name: `action`, `doubt` and any others."""
        columns = [value[None] for value in self.spaces.check(observation)]
        values = self._session.run(self._output_names, self._make_inputs(columns, [previous]))
        return {name: value[0] for name, value in zip(self._output_names, values, strict=True)}

    def decide(self, values: list[Array], previous: Any = None) -> tuple[Any, float]:
        """Like `act`, for an observation that `spaces.check` has returned."""
        if len(values) == 1 and not self.has_filter:
            return self._run_single_row(values[0])
        actions, doubts = self.decide_rows([value[None] for value in values], [previous])
        return actions[0], doubts.item()

    def decide_rows(
        self, columns: list[Array], previous: Sequence[Any] = ()
    ) -> tuple[Array, Array]:
        """Like `act_batch`, for observations that `spaces.check_rows` has returned.

        `previous` is empty, or has an action or None for each row.
        """
        row_count, limit = len(columns[0]), _MAX_CONVOLUTION_ROWS
        if self.is_convolutional and row_count > limit:
            chunks = (slice(start, start + limit) for start in range(0, row_count, limit))
            results = [
                self.decide_rows([column[chunk] for column in columns], previous[chunk])
                for chunk in chunks
            ]
            actions, doubts = map(np.concatenate, zip(*results, strict=True))
        else:
            inputs = self._make_inputs(columns, previous)
            actions, doubts = self._session.run(_ACTION_AND_DOUBT, inputs)
        return actions, doubts

    def _run_single_row(self, value: Array) -> tuple[Any, float]:
        try:
            binding = self._idle_bindings.pop()
        except IndexError:
            binding = _SingleRowBinding(self._session, self._input_names[0], value)
        decision = binding.run(value)
        self._idle_bindings.append(binding)
        return decision

    def _make_inputs(self, columns: list[Array], previous: Sequence[Any]) -> dict[str, Array]:
        inputs = dict(zip(self._input_names, columns, strict=True))
        if self.has_filter and previous:
            field = self.spaces.action
            # The filter leaves the action unchanged in rows of NaN.
            rows = np.full((len(previous), math.prod(field.shape)), np.nan, np.float32)
            for row, action in zip(rows, previous, strict=True):
                if action is not None:
                    row[:] = field.check(action, "previous").ravel()
            inputs[_PREVIOUS_ACTION_INPUT] = rows
        return inputs

    def _is_batch(self, observation: Any) -> bool:
        """Returns whether `observation` is valid for `act_batch` but not for `act`."""

        def is_valid(check: Callable[[Any], object]) -> bool:
            try:
                check(observation)
            except (ValueError, TypeError):
                return False
            return True

        return is_valid(self.spaces.check_rows) and not is_valid(self.spaces.check)

    def __reduce__(self) -> tuple[type[Self], tuple[bytes]]:
        return type(self), (self.onnx,)

    def __repr__(self) -> str:
        return f"<Policy: version {self.version} of run {self.run!r}>"
