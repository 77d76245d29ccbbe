"""Converts each supported kind of expert to an `Expert` that wraps a callable."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from daggerfleet._rollout.sb3_expert import Sb3Model
from daggerfleet.errors import InvalidInput
from daggerfleet.experts import Expert
from daggerfleet.policy import Policy, open_session
from daggerfleet.spaces import Spaces, convert_to_array

# The other ONNX element types have the same names as in NumPy.
_DTYPE_BY_ONNX_TYPE = {"float": "float32", "double": "float64"}


def stack_observations(observations: Sequence[Any]) -> Any:
    """Adds a leading batch axis to each tensor, keeping any dict or tuple structure."""
    first = observations[0]
    if isinstance(first, Mapping):
        return {key: stack_observations([row[key] for row in observations]) for key in first}
    if isinstance(first, tuple):
        return tuple(stack_observations(parts) for parts in zip(*observations, strict=True))
    return convert_to_array(list(observations))


def _load_onnx_expert(path: str, spaces: Spaces) -> Expert:
    session = open_session(path, optimize=True)
    inputs, output_names = session.get_inputs(), [output.name for output in session.get_outputs()]
    action_output = ["action" if "action" in output_names else output_names[0]]
    fields = {field.key: field for field in spaces.observation}
    if len(inputs) == len(fields) == 1:
        fields = {inputs[0].name: spaces.observation[0]}
    if unknown := [tensor.name for tensor in inputs if tensor.name not in fields]:
        raise InvalidInput(
            f"expert: {path} has the inputs {unknown}, but the observation has {list(fields)}"
        )
    dtypes = {}
    for tensor in inputs:
        onnx_type = tensor.type.removeprefix("tensor(").removesuffix(")")
        dtypes[tensor.name] = _DTYPE_BY_ONNX_TYPE.get(onnx_type, onnx_type)
    has_batch_axis = len(inputs[0].shape) > len(fields[inputs[0].name].shape)

    def run_model(observation: Any) -> Any:
        values = {
            name: np.asarray(fields[name].extract(observation), dtype)
            for name, dtype in dtypes.items()
        }
        return session.run(action_output, values)[0]

    if has_batch_axis and inputs[0].shape[0] == 1:
        return Expert(lambda observation: run_model(stack_observations([observation]))[0])
    return Expert(run_model, batched=has_batch_axis)


def make_picklable(argument: Any) -> Any:
    """Returns an equivalent expert that behaves the same after pickling."""
    expert = argument.expert if isinstance(argument, Expert) else argument
    return Sb3Model(expert) if Sb3Model.is_supported(expert) else argument


def adapt_expert(argument: Any, spaces: Spaces) -> Expert:
    """The result wraps a function, a class, or an object with `act` or `__call__`."""
    wrapper = argument if isinstance(argument, Expert) else Expert(argument)
    expert = wrapper.expert
    if isinstance(expert, str | os.PathLike):
        return _load_onnx_expert(os.fspath(expert), spaces)
    if isinstance(expert, Policy):
        return Expert(lambda batch: expert.act_batch(batch)[0], batched=True)
    if Sb3Model.is_supported(expert):
        expert = Sb3Model(expert)
    if isinstance(expert, Sb3Model):
        return Expert(expert.create_expert(spaces), batched=True)
    if not callable(getattr(expert, "act", expert)):
        raise InvalidInput(
            "expert: expected a function, an object with act(), a Stable-Baselines3 model or an "
            f"ONNX file, got {expert!r:.60}"
        )
    return wrapper
