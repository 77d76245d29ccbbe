"""Compares and merges the spaces of environments."""

from collections.abc import Mapping

import numpy as np

from daggerfleet.errors import InvalidInput
from daggerfleet.spaces import Field, Spaces


def merge_task_spaces(spaces_by_task: Mapping[str, Spaces]) -> Spaces:
    """Returns spaces that contain every task's. Only the bounds of observations may differ."""
    (first_task, first), *others = spaces_by_task.items()
    for task, spaces in others:
        if difference := describe_space_difference(first, spaces, ignore_observation_bounds=True):
            raise InvalidInput(
                f"env: the tasks {first_task!r} and {task!r} have different spaces: {difference}"
            )
    observation = []
    for fields in zip(*(spaces.observation for spaces in spaces_by_task.values()), strict=True):
        low = np.min(np.broadcast_arrays(*(field.low for field in fields)), axis=0)
        high = np.max(np.broadcast_arrays(*(field.high for field in fields)), axis=0)
        field = fields[0]
        observation.append(Field(field.key, field.kind, field.dtype, field.shape, low, high))
    return Spaces(observation, first.action)


def describe_space_difference(
    first: Spaces, second: Spaces, *, ignore_observation_bounds: bool = False
) -> str:
    """Returns the first difference, or the empty string. Element names are not compared."""
    first_keys, second_keys = ([field.key for field in s.observation] for s in (first, second))
    if first_keys != second_keys:
        return f"the observation's keys are {first_keys} and {second_keys}"
    pairs = [
        *zip(first.observation, second.observation, strict=True),
        (first.action, second.action),
    ]
    for left, right in pairs:
        is_action = left is first.action
        name = "action" if is_action else left.column_name
        types = [f"{field.kind} {field.dtype} {field.shape}" for field in (left, right)]
        if types[0] != types[1]:
            return f"{name} is {types[0]} and {types[1]}"
        has_same_bounds = (left.low == right.low).all() and (left.high == right.high).all()
        if not has_same_bounds and (is_action or not ignore_observation_bounds):
            return f"{name} has different bounds"
    return ""
