"""Policy files of store format 2, which have no record of their model.

The archive is never changed. It was written by running this module with that release's SDK and
server: `python -m harness.released_policies ADDRESS`.
"""

import sys
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary

import daggerfleet as df
from harness.paths import ROOT

_ARCHIVE_PATH = ROOT / "tests/stores/policies-2.npz"
_STATE = Box(2, 9, (3,))
_CAMERA = Box(0, 255, (17, 19, 3), np.uint8)
_CONTROLS = Box(np.float32([-1, 0]), np.float32([1, 1]))
_SMALL_IMAGE = {"height": 13, "width": 11}
_IMAGE_LAYERS = [{"conv": 3, "norm": True, "activation": "relu"}, {"pool": 2}, {"residual": 2}]

RELEASED_MODELS: dict[str, tuple[Any, Any, dict[str, Any]]] = {
    "dense": (_STATE, _CONTROLS, {"layers": [7, {"units": 5, "activation": "tanh"}]}),
    "classes": (Dict(mode=Discrete(3), state=_STATE), Discrete(4), {"layers": [7]}),
    "ridge": (Dict(camera=_CAMERA, state=_STATE), _CONTROLS, {"preset": "ridge"}),
    "svm": (Dict(bits=MultiBinary(5), state=_STATE), Discrete(3), {"preset": "svm"}),
    "convolutional": (
        Dict(camera=_CAMERA, depth=Box(0, 5, (32, 32)), state=_STATE),
        _CONTROLS,
        {"layers": [*_IMAGE_LAYERS, {"dropout": 0.2}, 2]},
    ),
    "dronet": (
        _CAMERA,
        _CONTROLS,
        {"preset": "dronet", "layers": _IMAGE_LAYERS, "image": _SMALL_IMAGE},
    ),
    "trail": (
        _CAMERA,
        _CONTROLS,
        {"loss": "trail", "layers": [{"conv": 3}], "image": _SMALL_IMAGE},
    ),
}
"""The observation space, the action space and the `model` of each file. All have two members."""


def sample_values(space: Any, count: int, seed: int = 0) -> list[Any]:
    space.seed(seed)
    return [space.sample() for _ in range(count)]


def load_released_policy(name: str) -> bytes:
    with np.load(_ARCHIVE_PATH) as archive:
        return bytes(archive[name])


def _train_policy(client: df.Client, name: str) -> bytes:
    observation_space, action_space, model = RELEASED_MODELS[name]
    run = client.create_run(
        name, observation_space, action_space, labels=16, model=model | {"members": 2}
    )
    run.add(sample_values(observation_space, 16), sample_values(action_space, 16))
    run.wait()
    return run.policy("latest").onnx


if __name__ == "__main__":
    with df.connect(sys.argv[1]) as client, _ARCHIVE_PATH.open("xb") as file:
        policies = {name: _train_policy(client, name) for name in RELEASED_MODELS}
        arrays: dict[str, Any] = {
            name: np.frombuffer(data, np.uint8) for name, data in policies.items()
        }
        np.savez_compressed(file, **arrays)
