"""An external learner: sampling the dataset, and publishing models."""

import subprocess
import sys
import threading
from itertools import islice

import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete

import daggerfleet as df
from harness.envs import Dock, brake, matches_expert_return
from harness.mujoco_tasks import EXPERTS_DIRECTORY, TASKS, load_onnx_policy
from harness.paths import EXAMPLES_DIRECTORY
from harness.waiting import wait_until

torch = pytest.importorskip("torch")
nn = torch.nn
DOCK_SPACES = Dock.observation_space, Dock.action_space


def create_brake_module():
    """Returns a module that computes `brake` without its clipping."""
    layer = nn.Linear(2, 1, bias=False)
    nn.init.constant_(layer.weight, -3)
    return layer


@pytest.fixture
def indexed_run(client):
    """Two interleaved episodes of 7 steps, with observation (episode, step) and label step."""
    run = client.create_run("count", Box(0, 9, (2,)), Box(0, 9, (1,)), learner="external")
    rows = np.float32([(episode, step) for step in range(7) for episode in range(2)])
    run.add(rows, rows[:, 1:], episodes=rows[:, 0])
    return run


def get_first_batch_observations(samples):
    return set(map(tuple, next(iter(samples))["observation"].tolist()))


def test_shards_partition_the_labels_and_track_dataset_changes(indexed_run):
    shards = [
        get_first_batch_observations(indexed_run.samples(500, rank=rank, world_size=3))
        for rank in range(3)
    ]
    assert sorted(map(len, shards)) == [4, 5, 5] and len(set.union(*shards)) == 14
    rows = iter(torch.utils.data.DataLoader(indexed_run.samples(), batch_size=100))
    assert next(rows)["label"].shape == (100, 1)
    indexed_run.add([[9, 9]], [[9]])
    assert any(9 in batch["label"] for batch in islice(rows, 200))
    indexed_run.retract(episodes=indexed_run.dataset()["episode"][:2])
    assert get_first_batch_observations(indexed_run.samples(50)) == {(9, 9)}


def test_windows_never_cross_an_episode_boundary(indexed_run):
    batch = next(iter(indexed_run.samples(5000, past=3, future=4, seed=1)))
    episode, step = batch["observation"][:, -1].T[..., None]
    past_steps, future_steps = step + torch.arange(-2, 1), step + torch.arange(4)
    assert (batch["observation"][..., 0] == episode).all()
    assert (batch["observation"][..., 1] == past_steps.clamp(min=0)).all()
    assert (batch["past_valid"] == (past_steps >= 0)).all()
    assert (batch["label"][..., 0] == future_steps.clamp(max=6)).all()
    assert (batch["masked"][..., 0] == (future_steps > 6)).all()


def test_data_loader_workers_can_be_spawned(indexed_run):
    options = {"batch_size": None, "num_workers": 1, "multiprocessing_context": "spawn"}
    assert (
        len(
            get_first_batch_observations(
                torch.utils.data.DataLoader(indexed_run.samples(500), **options)
            )
        )
        == 14
    )


class NonFiniteModel(nn.Linear):
    def forward(self, observation):
        return super().forward(observation) / 0


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (lambda: nn.Linear(3, 1), r"batch of observation \(2,\)"),
        (lambda: nn.Linear(2, 5), r"then \(1,\)"),
        (lambda: NonFiniteModel(2, 1), "finite"),
        (lambda: b"nonsense", "not an ONNX"),
        (lambda: brake, "expected a PyTorch module"),
    ],
)
def test_incompatible_model_is_rejected(indexed_run, model, message):
    with pytest.raises(df.InvalidInput, match=message):
        indexed_run.publish(model())
    assert indexed_run.status().versions == 0


def test_model_with_external_weights_is_rejected(indexed_run, tmp_path):
    onnx = pytest.importorskip("onnx")
    indexed_run.publish(nn.Linear(2, 1))
    model = onnx.load_from_string(indexed_run.policy().onnx)
    onnx.save(model, tmp_path / "m.onnx", save_as_external_data=True, size_threshold=0)
    with pytest.raises(df.InvalidInput, match="other files"):
        indexed_run.publish(tmp_path / "m.onnx")


def test_class_scores_of_a_dict_model_are_exported_in_evaluation_mode(client):
    class ScoreModel(nn.Module):
        def __init__(self):
            super().__init__()
            self.dropout = nn.Dropout(0.9)

        def forward(self, observation):
            return self.dropout(observation["z"] + observation["a"])

    space = Dict({"z": Box(-9, 9, (3,), np.float64), "a": Box(-9, 9, (1,))})
    run, model = (
        client.create_run("c", space, Discrete(3, start=5), learner="external"),
        ScoreModel(),
    )
    assert run.publish(model).number == 1 and model.training
    rows = {"z": np.eye(3), "a": np.ones((3, 1))}
    actions, doubts = run.policy().act_batch(rows)
    assert actions.tolist() == [5, 6, 7] and not doubts.any()


def test_published_ensemble_supports_the_gate_evaluation_and_aliases(client):
    run = client.create_run(
        "gated", *DOCK_SPACES, learner="external", method="ensemble", labels=300
    )
    with pytest.raises(df.InvalidInput, match="needs an output `doubt`"):
        run.publish(create_brake_module())
    worker = threading.Thread(target=run.rollout, args=(Dock, brake))
    worker.start()
    members = [nn.Sequential(nn.Linear(2, 16), nn.Tanh(), nn.Linear(16, 1)) for _ in range(3)]
    optimizer = torch.optim.Adam(nn.ModuleList(members).parameters(), 0.03)
    samples, is_collecting = iter(run.samples(64)), True
    while is_collecting:
        is_collecting = run.status().phase == "collecting"
        for batch in islice(samples, 100):
            optimizer.zero_grad()
            sum(
                (member(batch["observation"]) - batch["label"]).square().mean()
                for member in members
            ).backward()
            optimizer.step()
        run.publish(members)
    status = run.wait()
    worker.join()
    assert status.labels == 300 and status.steps > 1500 and status.thresholds.gate > 0
    assert status.evaluation.episodes >= 3 and matches_expert_return(
        run.policy(run.promote("latest").number)
    )
    curves = run.metrics()
    assert curves["labels"][-1] == (status.steps, 300) and len(curves["loss"]) == status.versions


def test_published_policy_controls_the_first_round(client, tmp_path):
    file, names = tmp_path / "old.onnx", {"input_names": ["x"], "output_names": ["y"]}
    torch.onnx.export(
        create_brake_module(),
        torch.zeros(2, 2),
        file,
        dynamic_axes={"x": {0: "n"}},
        dynamo=False,
        **names,
    )
    run = client.create_run("start", *DOCK_SPACES, labels=1000)
    run.publish(file)
    run.rollout(Dock, brake)
    dataset = run.dataset()
    assert (dataset["version"][:300] == 1).all() and not dataset["expert_in_control"].any()
    assert dataset["action"][:300] == pytest.approx(dataset["label"][:300], abs=1e-5)
    assert matches_expert_return(run.policy("latest")) and run.status().versions > 1
    with pytest.raises(df.Error, match="learner: external"):
        run.publish(file)


@pytest.mark.skipif(
    not EXPERTS_DIRECTORY.is_dir(), reason=f"the experts are not in {EXPERTS_DIRECTORY}"
)
def test_two_torchrun_processes_learn_hopper(client, server, spawn, monkeypatch):
    task = TASKS["Hopper"]
    env = task.make_env()
    rounds = {"labels": 400, "first_labels": 1500, "staleness": 0}
    settings = {"labels": 5000, "rounds": rounds, "eval_episodes": 0}
    run = client.create_run(
        "hop", env.observation_space, env.action_space, learner="external", **settings
    )
    monkeypatch.setenv("DAGGERFLEET_SERVER", server.address)
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--nproc-per-node=2"]
    job = spawn(
        [*torchrun, "--local-addr=127.0.0.1", EXAMPLES_DIRECTORY / "torchrun.py", "hop"],
        stdout=subprocess.PIPE,
    )
    stop = threading.Event()
    threading.Thread(target=lambda: (job.wait(), stop.set()), daemon=True).start()
    run.rollout(env, task.load_expert(), stop=stop)
    assert job.wait() == 0
    wait_until(lambda: run.status().ended)
    return_fraction = (
        task.compute_mean_return(load_onnx_policy(run.policy().onnx)) / task.expert_return
    )
    print(f"{return_fraction:.3f} of the expert, in {run.status().versions} versions")
    assert return_fraction > 0.9
