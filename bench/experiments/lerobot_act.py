"""LeRobot's ACT trains on our exports, and a dataset that LeRobot records keeps its meaning.

LeRobot pins older libraries than the SDK's tests use, so it has its own environment.
"""

import os
import tempfile
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Dict, Discrete

import daggerfleet as df
from common.programs import BASELINES_DIRECTORY, prepare_python, run_json_command
from daggerfleet._local.server import LocalServer

TOOLS_SCRIPT = BASELINES_DIRECTORY / "lerobot_tools.py"
CAMERA = Box(0, 255, (32, 48, 3), np.uint8)
OBSERVATION_SPACES = {
    "vector": Box(-1, 1, (3,), np.float64),
    "vectors": Dict(position=Box(-1, 1, (1, 3)), gripper=Discrete(2)),
    "camera": CAMERA,
    "frame_stack": Box(0, 255, (4, 32, 48), np.uint8),
    "robot": Dict(joints=Box(-1, 1, (3,)), wrist=CAMERA, depth=Box(0, 5000, (72, 80), np.uint16)),
}
# With a camera, ACT takes only a few steps, so its error is not checked.
LEARNED_NAMES = "vector", "vectors"
MAX_RELATIVE_ERROR = 0.5


def export_run(client: df.Client, name: str, space: Any, directory: Path) -> Path:
    """The label is a linear function of a vector that is in the observation."""
    action_size = 1 if name == "vector" else 2
    run = client.create_run(name, space, Box(-2, 2, (action_size,)), learner="external")
    space.seed(0)
    with run.recorder() as recorder:
        for step in range(400 if name in LEARNED_NAMES else 80):
            observation = space.sample()
            vector = np.ravel(observation["position"] if name == "vectors" else observation)
            label = vector[:2] - vector[1:3] if name in LEARNED_NAMES else np.sin([step, -step])
            label = label[:action_size]
            recorder.step(observation, label, label, expert_in_control=step % 2 == 0)
            if step % 20 == 19:
                recorder.end_episode(success=step > 20, task=f"task {step % 3}")
    run.export_data(directory / name, "lerobot")
    return directory / name


def check_recording(client: df.Client, root: Path) -> None:
    dataset, rows = (
        client.import_data("recording", root, learner="external").dataset(),
        np.arange(20),
    )
    np.testing.assert_array_equal(dataset["labelled"], rows % 5 == 0)
    np.testing.assert_array_equal(dataset["task"], ["open"] * 10 + ["close"] * 10)
    np.testing.assert_allclose(dataset["observation.images.top"][:, 9, 9, 0], 10 * rows, atol=4)
    depth = dataset["observation.images.depth"][:, 9, 9, 0]
    np.testing.assert_allclose(depth, 500 + 100 * rows, atol=3)


def main() -> None:
    python = prepare_python("3.14", "lerobot", "lerobot[training]==0.7.1")
    with (
        tempfile.TemporaryDirectory() as directory_name,
        closing(LocalServer(None)) as server,
        server.connect() as client,
    ):
        directory = Path(directory_name)
        os.environ.update(HF_HUB_OFFLINE="1", HF_HOME=str(directory / "cache"))
        run_json_command(python, TOOLS_SCRIPT, "record", directory / "recording")
        check_recording(client, directory / "recording")
        roots = [export_run(client, *entry, directory) for entry in OBSERVATION_SPACES.items()]
        errors = run_json_command(python, TOOLS_SCRIPT, "train", *roots)
    for name, error in zip(OBSERVATION_SPACES, errors, strict=True):
        print(f"{name}: ACT's error is {error:.2f} of the mean action's")
        assert np.isfinite(error) and (name not in LEARNED_NAMES or error < MAX_RELATIVE_ERROR)


if __name__ == "__main__":
    main()
