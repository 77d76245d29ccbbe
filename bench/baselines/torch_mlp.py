"""An ensemble of five MLPs in PyTorch, using batched matrix products and fused Adam."""

import time
from itertools import pairwise
from typing import Any

import torch
from torch import nn

MEMBER_COUNT = 5
WARMUP_STEPS = 20


class MlpEnsemble(nn.Module):  # type: ignore[misc]
    def __init__(self, width: int) -> None:
        super().__init__()
        shapes = list(pairwise([17, width, width, 6]))
        self.weights = nn.ParameterList(torch.randn(MEMBER_COUNT, n, m) / n**0.5 for n, m in shapes)
        self.biases = nn.ParameterList(torch.zeros(MEMBER_COUNT, 1, m) for _, m in shapes)
        self._layers = list(zip(self.biases, self.weights, strict=True))

    def forward(self, observations: Any) -> Any:
        """Returns the members' standard deviation and mean, without scaling or clipping."""
        return torch.std_mean(self._run_members(observations.expand(MEMBER_COUNT, -1, -1)), 0)

    def measure_steps_per_second(
        self, rows: tuple[Any, Any], batch_size: int, *, compiled: bool
    ) -> float:
        """Trains on `rows`, a pair of observations and labels, for 2 s after a warm-up."""
        compute_loss = torch.compile(self._compute_loss) if compiled else self._compute_loss
        observations, labels = map(torch.from_numpy, rows)
        optimizer = torch.optim.Adam(self.parameters(), fused=True)
        step_count, start_time = -WARMUP_STEPS, 0.0
        while step_count <= 0 or time.perf_counter() - start_time < 2:
            optimizer.zero_grad()
            indices = torch.randint(len(observations), (MEMBER_COUNT, batch_size))
            compute_loss(observations, labels, indices).backward()
            optimizer.step()
            step_count += 1
            if step_count == 0:
                start_time = time.perf_counter()
        return step_count / (time.perf_counter() - start_time)

    def _run_members(self, x: Any) -> Any:
        for bias, weight in self._layers[:-1]:
            x = nn.functional.silu(torch.baddbmm(bias, x, weight))
        bias, weight = self._layers[-1]
        return torch.baddbmm(bias, x, weight)

    def _compute_loss(self, observations: Any, labels: Any, indices: Any) -> Any:
        return nn.functional.huber_loss(self._run_members(observations[indices]), labels[indices])
