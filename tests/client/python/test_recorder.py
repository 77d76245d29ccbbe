"""Recording from a user's own control loop."""

import math
import signal
import threading

import numpy as np
import onnxruntime
import pytest
from gymnasium.spaces import Box, Discrete

import daggerfleet as df
from harness.envs import Dock, brake, matches_expert_return
from harness.policies import make_constant_model
from harness.waiting import wait_until


@pytest.fixture
def run(client):
    return client.create_run("robot", Dock.observation_space, Dock.action_space)


@pytest.fixture
def external_run(client):
    """A run whose version 1 always outputs 0.5."""
    run = client.create_run(
        "external", Dock.observation_space, Dock.action_space, learner="external"
    )
    run.publish(make_constant_model(0.5))
    return run


def add_labels_and_wait(run, row_count=300):
    states = np.random.default_rng(0).uniform(-2, 2, (row_count, 2))
    previous_count = run.status().labels
    run.add(states, brake(states))
    wait_until(lambda: run.versions() and run.versions()[-1].labels >= previous_count + row_count)


def test_control_loop_trains_a_policy(run):
    env = Dock()
    with run.recorder() as recorder:
        assert recorder.act([0, 0]) == (None, math.inf)
        for seed in range(30):
            observation, done = env.reset(seed=seed)[0], False
            while not done:
                action, _ = recorder.act(observation)
                label = brake(observation)
                executed = label if action is None else action
                recorder.step(observation, action=executed, label=label, reward=-1.0)
                observation, _, _, done, _ = env.step(executed)
            recorder.end_episode()
    assert run.status().labels == 1800 and run.status().training_return == -60
    assert run.wait().evaluation is None and matches_expert_return(run.policy())


def test_steps_are_copied_and_label_and_action_are_separate(run):
    add_labels_and_wait(run)
    buffer = np.zeros(2, np.float32)
    with run.recorder() as recorder:
        for index, (action, label) in enumerate([([0.25], None), ([0.25], [0.5]), (None, [0.0])]):
            buffer[:] = index
            if index > 0:
                recorder.act(buffer)
            recorder.step(buffer, action=action, label=label, failed=index == 1)
        actions, doubts = recorder.policy.act_batch([[0, 0], [1, 1], [2, 2]])
    dataset = {name: column[300:] for name, column in run.dataset().items()}
    assert dataset["observation"][:, 0].tolist() == [0, 1, 2]
    assert dataset["action"][:, 0].tolist() == [0.25, 0.25, 0]
    assert dataset["label"][1:, 0].tolist() == [0.5, 0]
    assert dataset["labelled"].tolist() == [False, True, True]  # A zero label still counts.
    assert dataset["expert_in_control"].tolist() == [False, False, True]
    assert dataset["failed"].tolist() == [False, True, False]
    assert dataset["doubt"] == pytest.approx(doubts, abs=1e-5)
    assert dataset["proposal"] == pytest.approx(actions, abs=1e-5)


def test_control_mode_says_who_chose_the_action(external_run):
    mode, equal_label = df.ControlMode, np.float32([0.5])
    with external_run.recorder() as recorder:
        proposal = recorder.act([0, 0])[0]
        cases = [
            ({}, mode.POLICY, 0.5),
            ({"action": proposal, "label": [0.5]}, mode.POLICY, 0.5),
            ({"action": proposal, "label": proposal}, mode.POLICY, 0.5),
            ({"action": [0.5], "label": [0.5]}, mode.POLICY, 0.5),
            ({"action": [0.25], "label": [1]}, mode.POLICY, 0.25),
            ({"label": [1], "expert_in_control": False}, mode.POLICY, 0.5),
            ({"label": [0.5]}, mode.EXPERT, 0.5),
            ({"action": [1], "label": [1]}, mode.EXPERT, 1),
            ({"action": equal_label, "label": equal_label}, mode.EXPERT, 0.5),
            ({"action": proposal, "label": [0.5], "expert_in_control": True}, mode.EXPERT, 0.5),
            ({"action": [1], "expert_in_control": True}, mode.EXPERT, 1),
            ({"action": [0], "control_mode": mode.SAFETY_STOP}, mode.SAFETY_STOP, 0),
        ]
        for arguments, _, _ in cases:
            recorder.step([0, 0], **arguments)
        for arguments, message in [
            ({"control_mode": 4}, "control_mode: expected a ControlMode, got 4"),
            ({"control_mode": 2, "expert_in_control": True}, "expert_in_control: expected False"),
            ({"control_mode": mode.SAFETY_STOP}, "action: expected the executed action"),
            ({"expert_in_control": True}, "action: expected the executed action"),
        ]:
            with pytest.raises(df.InvalidInput, match=message):
                recorder.step([0, 0], **arguments)
    dataset = external_run.dataset()
    _, expected_modes, expected_actions = zip(*cases, strict=True)
    assert tuple(dataset["control_mode"]) == expected_modes
    assert tuple(dataset["action"][:, 0]) == expected_actions
    assert (dataset["expert_in_control"] == (dataset["control_mode"] == mode.EXPERT)).all()
    assert dataset["labelled"][dataset["expert_in_control"]].all()


def test_step_without_a_version_is_standby_unless_the_label_is_executed(client):
    run = client.create_run("classes", Dock.observation_space, Discrete(3), learner="external")
    with run.recorder() as recorder:
        recorder.step([0, 0], action=0)
        recorder.step([0, 0], action=1, label=1)
        recorder.add([[0, 0]], [2])
    run.add([[0, 0]], [2])
    control_modes = run.dataset()["control_mode"]
    assert control_modes.dtype == np.uint8 and control_modes.tolist() == [3, 1, 1, 1]


def test_unloadable_version_is_skipped_and_reported(external_run, server, monkeypatch):
    def reject_model(*arguments, **options):
        raise RuntimeError("unsupported opset")

    with external_run.recorder(swap="step") as recorder:
        with monkeypatch.context() as patch:
            patch.setattr(onnxruntime, "InferenceSession", reject_model)
            external_run.publish(make_constant_model(-0.5))
            for _ in range(2):
                assert "unsupported opset" in wait_until(lambda: external_run.status().worker_error)
                recorder.step([0, 0], recorder.act([0, 0])[0])
                server.kill()
                server.start()
        external_run.publish(make_constant_model(1))
        wait_until(lambda: recorder.policy.version == 3 and not external_run.status().worker_error)
    assert external_run.dataset()["version"].tolist() == [1, 1]


def test_withdrawn_policy_is_dropped_in_the_middle_of_an_episode(run):
    add_labels_and_wait(run)
    with run.recorder(worker="robot") as recorder:
        wait_until(lambda: recorder.policy)
        recorder.step([0, 0], recorder.act([0, 0])[0])
        run.retract(episodes=[run.dataset()["episode"][0]])
        wait_until(lambda: recorder.act([0, 0]) == (None, math.inf))
        recorder.step([0, 0], [0])
    assert run.dataset()["control_mode"].tolist() == [0, 3]


def test_new_version_is_swapped_in_between_episodes(run):
    add_labels_and_wait(run)
    with run.recorder() as recorder, run.recorder(swap="step") as step_swap_recorder:
        for instance in recorder, step_swap_recorder:
            instance.step([0, 0], label=[0])
        first_version = recorder.policy.version
        add_labels_and_wait(run)
        wait_until(
            lambda: (
                step_swap_recorder.policy.version > first_version
                and recorder._state.novice[0].version > first_version  # noqa: SLF001
            )
        )
        assert recorder.policy.version == first_version
        recorder.end_episode()
        assert recorder.policy.version > first_version


@pytest.mark.parametrize("already_sent", [False, True])
def test_discarded_episode_is_excluded_from_dataset_and_training(run, server, already_sent):
    with run.recorder() as recorder:
        recorder.end_episode(discard=True)  # Discarding an empty episode has no effect.
        for label, discard in (0.5, False), (-1, True), (0.5, False):
            for _ in range(200 if discard else 20):
                recorder.step([0, 0], label=[label])
            if already_sent:
                recorder.flush()
                wait_until(
                    lambda: run.versions() and run.versions()[-1].labels == run.status().labels
                )
            recorder.end_episode(discard=discard)
    server.kill()
    server.start()
    assert run.dataset()["label"][:, 0].tolist() == [0.5] * 40
    assert (run.wait().labels, run.status().steps) == (40, 40)
    assert run.policy().act([0, 0])[0] == pytest.approx([0.5], abs=0.01)


def test_act_and_step_do_not_block_while_the_server_is_stopped_or_dead(run, server):
    add_labels_and_wait(run)
    with run.recorder() as recorder:

        def record_steps():
            for _ in range(20_000):
                recorder.step([1, 0], action=recorder.act([1, 0])[0])

        for signal_number in signal.SIGSTOP, signal.SIGKILL:
            server.process.send_signal(signal_number)
            thread = threading.Thread(target=record_steps, daemon=True)
            thread.start()
            thread.join(60)
            assert not thread.is_alive()
        with pytest.raises(df.DataLoss, match="40000 steps are not acked"):
            recorder.flush(timeout=0.1)
        server.kill()
        server.start()
    assert run.dataset()["step"][300:].tolist() == list(range(40_000))


def test_exception_or_invalid_step_loses_no_earlier_step(run):
    with pytest.raises(ZeroDivisionError), run.recorder() as recorder:
        recorder.step([0, 0], label=[1])
        with pytest.raises(df.InvalidInput, match="label: expected a finite"):
            recorder.step([1, 0], label=[np.nan])
        with pytest.raises(df.InvalidInput, match="reward: expected a finite number, got None"):
            recorder.step([1, 0], label=[1], reward=None)
        recorder.step([2, 0], label=[1])
        raise ZeroDivisionError
    assert run.dataset()["observation"][:, 0].tolist() == [0, 2]
    with pytest.raises(df.Error, match="closed"):
        recorder.step([0, 0], label=[1])


def test_two_recorders_have_separate_episodes_in_a_paused_run(run):
    run.pause()
    with run.recorder() as left, run.recorder() as right:
        for step in range(4):
            left.step([0, step], label=[0], terminated=step == 1)
            right.step([1, step], label=[0])
    dataset = run.dataset()
    assert len(set(dataset["episode"])) == 3
    assert dataset["step"][dataset["observation"][:, 0] == 0].tolist() == [0, 1, 0, 1]


def test_unknown_alias_is_rejected_immediately(run):
    with pytest.raises(
        df.InvalidInput, match="follow: expected latest, best or stable, got 'newest'"
    ):
        run.recorder("newest")


def test_full_outbox_rejects_the_step_and_keeps_earlier_ones(run, server, outbox_directory):
    with run.recorder(outbox_bytes=100_000) as recorder:
        server.kill()
        with pytest.raises(df.DataLoss, match=f"the outbox is full.*{outbox_directory}"):
            for step in range(10_000):
                recorder.step([step, 0], label=[0])
        server.start()
        recorder.flush()
        recorder.step([step, 0], label=[0])
    assert run.dataset()["observation"][:, 0].tolist() == list(range(step + 1))


def test_steps_are_delivered_while_the_outbox_disk_is_full(run, server, caplog):
    with run.recorder() as recorder:
        recorder._outbox.journal._database.execute("PRAGMA max_page_count = 1")  # noqa: SLF001
        server.kill()
        for step in range(2000):
            recorder.step([step, 0], label=[0])
        wait_until(lambda: "disk is full" in caplog.text)
        server.start()
    assert run.dataset()["observation"][:, 0].tolist() == list(range(2000))


def test_blocks_and_steps_keep_their_order_and_can_be_discarded(client):
    run = client.create_run(
        "blocks", Box(-np.inf, np.inf, (1,)), Box(-1, 1, (1,)), learner="external"
    )
    values = np.arange(60_000, dtype=np.float32)[:, None]
    with run.recorder() as recorder:
        recorder.add(values[:2], -values[:2])
        recorder.step(values[2], label=-values[2])
        recorder.add(values[3:], -values[3:])
        with pytest.raises(df.InvalidInput, match="finite"):
            recorder.add(values[:2] + np.inf, values[:2])
        recorder.end_episode()
        recorder.add(values, values)
        recorder.end_episode(discard=True)
    dataset = run.dataset()
    assert (dataset["observation"] == values).all() and (dataset["label"] == -values).all()
    assert (dataset["step"] == values[:, 0]).all() and run.status().labels == len(values)
