"""The validation of an episode's outcome, task and tags."""

import numpy as np
import pytest

import daggerfleet as df
from daggerfleet._transport.episode_attributes import make_episode_attributes


def test_only_given_attributes_are_set():
    attributes = make_episode_attributes(3, success=np.float32([0]), tags=[])
    assert [field.name for field, _ in attributes.ListFields()] == ["episode", "success", "tags"]
    assert make_episode_attributes(0, tags=np.array(["b", "a", "b"])).tags.names == ["b", "a"]


@pytest.mark.parametrize(
    ("attributes", "expected"),
    [
        ({"success": "no"}, "success: expected True or False, got 'no'"),
        ({"success": 0.5}, "success: expected True or False"),
        ({"success": np.ones(2)}, "success: expected True or False"),
        ({"task": "é" * 513}, "task: expected 0 to 1024 bytes, got 1026"),
        ({"task": "\udc80"}, "task: expected valid Unicode"),
        ({"task": 3}, "task: expected a string, got 3"),
        ({"tags": "slip"}, "tags: expected a list of strings, got 'slip'"),
        ({"tags": [""]}, "tags: expected 1 to 128 bytes, got 0"),
        ({"tags": map(str, range(33))}, "tags: expected at most 32, got 33"),
    ],
)
def test_invalid_attribute_is_named(attributes, expected):
    with pytest.raises(df.InvalidInput, match=expected):
        make_episode_attributes(0, **attributes)
