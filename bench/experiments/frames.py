"""The image models on recorded frames, scored on a held-out interval of the recording.

Steering trains on the first 1,760 frames, and is scored on the last 420. DroNet also trains on two
of the three collision sequences, with each row labelled for one head, and is scored on the third.
"""

import argparse
import time
from contextlib import closing
from typing import Any

import numpy as np
from gymnasium.spaces import Box

import daggerfleet as df
from daggerfleet._local.server import LocalServer
from harness.datasets import load_collision_frames, load_steering_frames

TRAIN_ROWS, TEST_ROWS = slice(0, 1760), slice(1780, None)
TRAIN_SEQUENCES, TEST_SEQUENCE = ("GOPR0265", "test_10"), "test_2"
MIRROR_SETTINGS = {"augment": {"mirror": True}}
MODELS: dict[str, dict[str, Any]] = {
    "ridge": {"model": "ridge"},
    "ridge-100": {"model": "ridge", "learner": {"weight_decay": 100}},
    "default": {},
    "default-mirrored": MIRROR_SETTINGS,
    "trail": {"model": "trail"} | MIRROR_SETTINGS,
    "dronet": {"model": "dronet"} | MIRROR_SETTINGS,
}


def add_collision_rows(frames: Any, angles: Any, *sequences: str) -> tuple[Any, Any]:
    """Returns frames with masked (steering, speed) labels. A collision has a speed of 0."""
    images, labels = [frames], [np.stack([angles, np.full(len(angles), np.nan)], 1)]
    for sequence_frames, is_collision in map(load_collision_frames, sequences):
        images.append(sequence_frames)
        labels.append(np.stack([np.full(len(is_collision), np.nan), 1 - is_collision], 1))
    return np.concatenate(images), np.ma.masked_invalid(np.concatenate(labels))


def print_head_metrics(model_name: str, head: df.Head) -> None:
    fields = (f"{key} {value:.3f}" for key, value in vars(head).items() if isinstance(value, float))
    print(f"{model_name:17}{head.name:10}{', '.join(fields)}, on {head.rows} frames", flush=True)


parser = argparse.ArgumentParser("./run long frames", description=__doc__)
parser.add_argument("models", nargs="*", choices=list(MODELS), help="default: all")
parser.add_argument("--device", default="cpu", help="the device that trains the image networks")
parser.add_argument("--members", type=int, help="their ensemble size; default: the preset's")
flags = parser.parse_args()
frames, angles = load_steering_frames()
constant_rmse = np.sqrt(np.mean((angles[TEST_ROWS] - angles[TRAIN_ROWS].mean()) ** 2))
constant_accuracy = 1 - load_collision_frames(TEST_SEQUENCE)[1].mean()
print(f"constant: rmse {constant_rmse:.3f}, collision accuracy {constant_accuracy:.3f}")
observation_space = Box(0, 255, frames.shape[1:], np.uint8)
with closing(LocalServer(None)) as server, server.connect() as client:
    for name in flags.models or MODELS:
        train_set = frames[TRAIN_ROWS], angles[TRAIN_ROWS]
        test_set = frames[TEST_ROWS], angles[TEST_ROWS]
        action_space = Box(-1, 1, (1,))
        if name == "dronet":
            train_set = add_collision_rows(*train_set, *TRAIN_SEQUENCES)
            test_set = add_collision_rows(*test_set, TEST_SEQUENCE)
            action_space = Box(np.float32([-1, 0]), np.float32([1, 1]))
        settings = MODELS[name]
        if "ridge" not in name:
            model = {"preset": settings.get("model"), "members": flags.members}
            settings = settings | {"device": flags.device, "model": model}
        start_time = time.monotonic()
        run = client.create_run(
            name, observation_space, action_space, labels=len(train_set[0]), **settings
        )
        run.add(*train_set)
        run.wait()
        print(f"{name} trained in {time.monotonic() - start_time:.0f} s")
        for head in run.score(*test_set).values():
            print_head_metrics(name, head)
