"""Creating and opening runs."""

import numpy as np
import pytest
from gymnasium.spaces import Box

import daggerfleet as df
from harness.envs import Dock, brake, matches_expert_return

SPACES = Dock.observation_space, Dock.action_space


def test_name_is_reused_only_with_the_same_settings_and_spaces(client):
    first = client.create_run("dock", *SPACES, labels=np.int64(10))
    with pytest.raises(df.AlreadyExists, match="already exists"):
        client.create_run("dock", *SPACES, labels=10)
    assert (
        client.create_run("dock", *SPACES, labels=10, method="dagger", exist_ok=True).id == first.id
    )
    with pytest.raises(df.AlreadyExists, match=r"labels: 10 -> 20"):
        client.create_run("dock", *SPACES, labels=20, exist_ok=True)
    with pytest.raises(df.AlreadyExists, match=r"action: run 'dock' has the bounds \[-1, 1\]"):
        client.create_run("dock", SPACES[0], Box(-2, 2, (1,)), labels=10, exist_ok=True)
    with pytest.raises(df.InvalidInput, match="unknown config key 'lables'; did you mean 'labels'"):
        client.create_run("other", *SPACES, lables=10)
    assert client.runs() == ["dock"]


def test_wait_times_out_and_an_unreachable_server_is_reported(client, server):
    with pytest.raises(TimeoutError, match="still collecting"):
        client.create_run("dock", *SPACES, labels=10).wait(timeout=0.2)
    server.kill()
    with (
        df.connect(server.address, timeout=0.3) as second_client,
        pytest.raises(df.Unavailable, match=server.address),
    ):
        second_client.run("dock")


def test_fork_shares_the_data_and_outlives_its_source(client):
    states = np.random.default_rng(0).uniform(-2, 2, (600, 2))
    source = client.create_run("source", *SPACES, labels=600)
    source.pause()
    source.add(states, brake(states), task="dock")
    fork = client.fork_run("source", "fork", model={"members": 2})
    with pytest.raises(df.AlreadyExists):
        client.fork_run(source, "fork")
    source.delete()
    assert fork.wait().labels == 600 and matches_expert_return(fork.policy())
    assert set(fork.dataset(["task"])["task"]) == {"dock"}

    with pytest.raises(df.InvalidInput, match="lables"):
        fork.update(lables=700)
    fork.update(labels=700)
    fork.rollout(Dock, brake)
    assert (fork.status().labels, fork.status().expert_calls) == (700, 100)
