"""Runs LeRobot in its own environment, for experiments/lerobot_act.py.

`train DIRECTORY...` trains a small ACT on each dataset, and prints the error of its actions.
`record DIRECTORY` records a dataset with interventions, a camera and a depth video.
"""

import json
import sys
from pathlib import Path

import numpy as np
import torch
from lerobot.configs.default import DatasetConfig, TrackioConfig
from lerobot.configs.train import TrainPipelineConfig
from lerobot.configs.types import NormalizationMode
from lerobot.datasets.lerobot_dataset import LeRobotDataset
from lerobot.policies.act.configuration_act import ACTConfig
from lerobot.policies.act.modeling_act import ACTPolicy
from lerobot.policies.factory import make_pre_post_processors
from lerobot.scripts.lerobot_train import train


def train_act(root: Path) -> float:
    """Returns the mean error of the policy's actions, relative to that of the mean action."""
    dataset, output = LeRobotDataset("local/export", root), root.with_suffix(".output")
    config = ACTConfig(
        device="cpu",
        push_to_hub=False,
        pretrained_backbone_weights=None,
        chunk_size=4,
        n_action_steps=1,
        dim_model=64,
        dim_feedforward=128,
        n_encoder_layers=1,
        n_vae_encoder_layers=1,
        dropout=0.0,
        optimizer_lr=1e-3,
    )
    config.normalization_mapping["STATE"] = NormalizationMode.QUANTILES
    # The entry point of `lerobot-train`, whose argument parser does not support Python 3.14.
    train(
        TrainPipelineConfig(
            dataset=DatasetConfig("local/export", root=str(root)),
            policy=config,
            output_dir=output,
            steps=3 if dataset.meta.camera_keys else 300,
            batch_size=16,
            num_workers=0,
            trackio=TrackioConfig(enable=False),
        )
    )
    checkpoint = output / "checkpoints/last/pretrained_model"
    policy = ACTPolicy.from_pretrained(checkpoint, config=config)
    preprocess, postprocess = make_pre_post_processors(config, checkpoint)
    batch = torch.utils.data.default_collate([dataset[row] for row in range(64)])
    labels = batch.pop("action")
    actions = postprocess(policy.select_action(preprocess(batch)))
    return float((actions - labels).abs().mean() / (labels - labels.mean(0)).abs().mean())


def record_dataset(root: Path) -> None:
    """In row R, the state is R, the camera's red is 10 R, and the depth is 500 + 100 R mm."""
    camera = {"dtype": "video", "names": ["height", "width", "channels"]}
    features = {
        "observation.state": {"dtype": "float32", "shape": (2,), "names": ["pan", "lift"]},
        "action": {"dtype": "float32", "shape": (2,), "names": ["pan", "lift"]},
        "intervention": {"dtype": "bool", "shape": (1,), "names": None},
        "observation.images.top": camera | {"shape": (64, 96, 3)},
        "observation.images.depth": camera | {"shape": (64, 96, 1), "info": {"is_depth_map": True}},
    }
    dataset = LeRobotDataset.create("local/recording", 10, features, root, video_backend="pyav")
    for row in range(20):
        dataset.add_frame(
            {
                "observation.state": np.full(2, row, np.float32),
                "action": np.full(2, -row, np.float32),
                "intervention": np.array([row % 5 == 0]),
                "observation.images.top": np.full((64, 96, 3), (10 * row, 0, 0), np.uint8),
                "observation.images.depth": np.full((64, 96, 1), 500 + 100 * row, np.uint16),
                "task": "open" if row < 10 else "close",
            }
        )
        if row % 10 == 9:
            dataset.save_episode(parallel_encoding=False)
    dataset.finalize()


if __name__ == "__main__":
    command, *roots = sys.argv[1:]
    del sys.argv[1:]  # LeRobot reads it too.
    if command == "record":
        record_dataset(Path(roots[0]))
    print(json.dumps([train_act(Path(root)) for root in roots if command == "train"]))
