"""The image models in PyTorch, using the channels-last memory format and fused AdamW."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import nn

BATCH_SIZE = 32


class ResidualBlock(nn.Module):  # type: ignore[misc]
    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__()
        self.shortcut = nn.Conv2d(in_channels, out_channels, 1, 2)
        self.body = nn.Sequential(
            nn.BatchNorm2d(in_channels),
            nn.ReLU(True),
            nn.Conv2d(in_channels, out_channels, 3, 2, 1),
            nn.BatchNorm2d(out_channels),
            nn.ReLU(True),
            nn.Conv2d(out_channels, out_channels, 3, 1, 1),
        )

    def forward(self, x: Any) -> Any:
        return self.body(x) + self.shortcut(x)


def make_trail_layers() -> list[Any]:
    layers = []
    for in_channels, kernel_size in (3, 4), (32, 4), (32, 4), (32, 3):
        layers += [nn.Conv2d(in_channels, 32, kernel_size), nn.MaxPool2d(2), nn.ReLU(True)]
    return [*layers, nn.Flatten(), nn.Linear(512, 200), nn.ReLU(True), nn.Linear(200, 3)]


def make_dronet_layers() -> list[Any]:
    layers = [nn.Conv2d(1, 32, 5, 2, 2), nn.MaxPool2d(3, 2)]
    layers += [ResidualBlock(32, 32), ResidualBlock(32, 64), ResidualBlock(64, 128)]
    return [*layers, nn.ReLU(True), nn.Flatten(), nn.Dropout(), nn.Linear(6272, 2)]


def make_default_layers() -> list[Any]:
    layers = []
    for in_channels, out_channels, kernel_size in (3, 16, 5), (16, 32, 3), (32, 32, 3):
        layers += [
            nn.Conv2d(in_channels, out_channels, kernel_size, 2, kernel_size // 2),
            nn.BatchNorm2d(out_channels),
            nn.ReLU(True),
        ]
    head = [nn.Flatten(), nn.Dropout(0.25), nn.Linear(2048, 64), nn.SiLU(), nn.Linear(64, 2)]
    return layers + head


_LAYER_FACTORIES = {
    "trail": make_trail_layers,
    "dronet": make_dronet_layers,
    "default": make_default_layers,
}


def _normalize_pixels(pixels: Any) -> Any:
    return pixels.permute(0, 3, 1, 2).float().sub_(128).div_(64)


class ImageEnsemble(nn.Module):  # type: ignore[misc]
    def __init__(self, preset: str, member_count: int) -> None:
        super().__init__()
        make_layers = _LAYER_FACTORIES[preset]
        self.members = nn.ModuleList(nn.Sequential(*make_layers()) for _ in range(member_count))
        self.to(memory_format=torch.channels_last)

    def forward(self, pixels: Any) -> Any:
        x = _normalize_pixels(pixels)
        return torch.std_mean(torch.stack([member(x) for member in self.members]), 0)

    def measure_samples_per_second(self, frames: Any, seconds: float) -> float:
        """Trains without augmentation for `seconds`, after one warm-up step."""
        pixels, step_count, start_time = torch.from_numpy(frames), -1, 0.0
        optimizer = torch.optim.AdamW(self.parameters(), fused=True)
        while step_count < 1 or time.perf_counter() - start_time < seconds:
            optimizer.zero_grad()
            for member in self.members:
                batch = _normalize_pixels(pixels[torch.randint(len(pixels), (BATCH_SIZE,))])
                member(batch).square().mean().backward()
            optimizer.step()
            step_count += 1
            start_time = start_time or time.perf_counter()
        return step_count * BATCH_SIZE * len(self.members) / (time.perf_counter() - start_time)

    def make_inference_functions(self, frame: Any) -> list[Callable[[], object]]:
        """Returns functions that run on `frame`: eager, and compiled with frozen weights."""
        pixels = torch.from_numpy(frame[None])
        compiled = torch.compile(self.eval(), options={"freezing": True})
        return [torch.inference_mode()(partial(act, pixels)) for act in (self.forward, compiled)]
