"""The conversion of the server's batches into arrays."""

import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete

import daggerfleet as df
from daggerfleet._transport.batch_reader import concatenate_batches, get_request_columns
from daggerfleet._transport.batches import make_batch
from daggerfleet.spaces import Spaces

SPACES = Spaces.from_gymnasium(
    Dict(depth=Box(0, 9999, (256, 256), np.uint16), state=Box(-1, 1, (2,))), Discrete(2)
)


def make_server_batch(episodes, tasks, token):
    episodes = np.array(episodes)
    columns = {
        "observation.depth": np.ones((1, 256, 256), "u2") * episodes.astype("u2")[:, None, None],
        "observation.state": np.zeros((len(episodes), 2), np.float32),
        "labelled": np.ones(len(episodes), bool),
        "episode": episodes,
        "row_id": episodes * 10,
    }
    batch = make_batch(columns, SPACES)
    batch.token = token
    for episode, task in tasks.items():
        batch.episodes.add(episode=episode, task=task)
    return batch


def test_all_columns_include_tasks_tokens_and_decoded_frames():
    batches = [
        make_server_batch([7, 3, 5], {3: "lift", 7: "放置"}, "a"),
        make_server_batch([9], {}, ""),
    ]
    assert batches[0].columns[0].frames
    columns = concatenate_batches(SPACES, batches)
    assert columns["task"].tolist() == ["放置", "lift", "", ""]
    assert columns["token"].tolist() == ["a", "a", "a", ""]
    assert columns["row_id"].tolist() == [70, 30, 50, 90]
    assert (columns["observation.depth"].T == [7, 3, 5, 9]).all()
    assert not columns["reward"].any() and "weight" not in columns
    assert list(concatenate_batches(SPACES, [])) == list(columns)


def test_unselected_columns_are_not_decoded():
    batch = make_server_batch([1], {1: "lift"}, "")
    batch.columns[0].frames[0].data = b"corrupt"
    assert list(concatenate_batches(SPACES, [batch], ["task", "step"])) == ["task", "step"]
    with pytest.raises(df.DataLoss, match=r"observation\.depth: corrupt frame"):
        concatenate_batches(SPACES, [batch], ["observation"])


def test_unknown_column_is_named():
    with pytest.raises(df.InvalidInput, match=r"any of observation\.depth, .* got 'lable'"):
        get_request_columns(SPACES, ["label", "lable"])
