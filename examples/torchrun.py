"""Trains a module of your own through a server, in any number of processes:

    torchrun --standalone --nproc-per-node 2 examples/torchrun.py RUN

The run must have `learner: external`, and a Box for its observation and its action.
"""

import sys
from itertools import islice
from typing import Any

import torch
from torch import distributed, nn

import daggerfleet as df

STEPS_PER_VERSION, FINAL_STEPS, BATCH_SIZE, LEARNING_RATE = 300, 1000, 128, 0.01


class Network(nn.Module):  # type: ignore[misc]
    def __init__(self, sample: dict[str, Any]) -> None:
        super().__init__()
        observations, outputs = sample["observation"].float(), sample["label"].shape[1]
        # Scaling belongs inside the module, so that it is deployed with the weights.
        self.register_buffer("mean", observations.mean(0))
        self.register_buffer("deviation", observations.std(0) + 0.1)
        layers = nn.Linear(observations.shape[1], 64), nn.SiLU(), nn.Linear(64, 64), nn.SiLU()
        self.layers = nn.Sequential(*layers, nn.Linear(64, outputs))

    def forward(self, observation: Any) -> Any:
        return self.layers((observation.float() - self.mean) / self.deviation)


def train_steps(steps: int) -> None:
    for step, batch in enumerate(islice(samples, steps)):
        optimizer.param_groups[0]["lr"] = LEARNING_RATE * (1 - step / steps)
        optimizer.zero_grad()
        nn.functional.smooth_l1_loss(model(batch["observation"]), batch["label"].float()).backward()
        optimizer.step()


distributed.init_process_group("gloo")
with df.connect() as client:
    run = client.run(sys.argv[1])
    next(status for status in run.watch() if status.round > 0)  # Wait for normalization data.
    samples = iter(run.samples(BATCH_SIZE))  # Each rank draws from its own shard of the labels.
    model = nn.parallel.DistributedDataParallel(Network(next(iter(run.samples(4096)))))
    optimizer = torch.optim.AdamW(model.parameters(), fused=True)
    collecting = [True]
    while collecting[0]:
        train_steps(STEPS_PER_VERSION)
        # Rank 0 decides, so that all ranks leave the loop in the same iteration.
        if distributed.get_rank() == 0:
            collecting[0] = run.status().phase == "collecting"
            if collecting[0]:
                run.publish(model)
        distributed.broadcast_object_list(collecting)
    train_steps(FINAL_STEPS)
    if distributed.get_rank() == 0:
        print(f"Published the final version, {run.publish(model).number}.")
distributed.destroy_process_group()
