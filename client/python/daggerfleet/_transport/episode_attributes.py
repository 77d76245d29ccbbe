"""Validates the outcome, task and tags of episodes.

core/data/episode_attributes.h is the C++ equivalent.
"""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from daggerfleet.errors import InvalidInput
from daggerfleet.spaces import check_text
from daggerfleet.v1.data_pb2 import EpisodeAttributes

MAX_TASK_BYTES = 1024
MAX_TAG_BYTES = 128
MAX_TAGS = 32


def check_task(task: Any) -> str:
    return check_text("task", task, 0, MAX_TASK_BYTES)


def check_tags(tags: Any) -> list[str]:
    """Returns the distinct tags in their order, or raises InvalidInput."""
    if isinstance(tags, str | bytes | Mapping) or not isinstance(tags, Iterable):
        raise InvalidInput(f"tags: expected a list of strings, got {tags!r:.60}")
    names = list(dict.fromkeys(check_text("tags", tag, 1, MAX_TAG_BYTES) for tag in tags))
    if len(names) > MAX_TAGS:
        raise InvalidInput(f"tags: expected at most {MAX_TAGS}, got {len(names)}")
    return names


def check_success(success: Any) -> bool:
    """Accepts a bool, 0 or 1, also as an array or a tensor of one element."""
    is_single_element = hasattr(success, "item") and np.prod(np.shape(success)) == 1
    value = success.item() if is_single_element else success
    if not isinstance(value, int | float) or value not in (0, 1):
        raise InvalidInput(f"success: expected True or False, got {success!r:.60}")
    return bool(value)


def make_episode_attributes(
    episode: int, *, success: Any = None, task: Any = None, tags: Any = None
) -> EpisodeAttributes:
    """Returns an update, in which None keeps the current value. Raises InvalidInput."""
    attributes = EpisodeAttributes(episode=episode)
    if success is not None:
        attributes.success = check_success(success)
    if task is not None:
        attributes.task = check_task(task)
    if tags is not None:
        attributes.tags.CopyFrom(EpisodeAttributes.Tags(names=check_tags(tags)))
    return attributes
