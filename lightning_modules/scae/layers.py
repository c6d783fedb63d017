"""Small layers that the part capsules and the object capsules share."""

import torch
from torch import Tensor, nn


class StackedLinear(nn.Module):
    """One linear layer for each capsule, as a single batched product: (N, B, in) -> (N, B, out)."""

    def __init__(self, capsules: int, inputs: int, outputs: int, bias: bool = True) -> None:
        super().__init__()
        limit = inputs**-0.5
        self.weight = nn.Parameter(torch.empty(capsules, inputs, outputs).uniform_(-limit, limit))
        self.bias = nn.Parameter(torch.zeros(capsules, 1, outputs)) if bias else None

    def forward(self, inputs: Tensor) -> Tensor:
        if self.bias is None:
            return inputs @ self.weight
        return torch.baddbmm(self.bias, inputs, self.weight)


def mlp(inputs: int, hidden: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, hidden), nn.ReLU(), nn.Linear(hidden, outputs))


def add_noise(logits: Tensor, limit: float) -> Tensor:
    """Add uniform noise to presence logits, which pushes presences towards 0 and 1."""
    return logits + torch.empty_like(logits).uniform_(-limit, limit) if limit else logits


def start_as_released(layer: nn.Module) -> None:
    """Start a layer as the authors do: a normal of deviation fan-in^-1/2, cut at 2; no bias."""
    if isinstance(layer, StackedLinear | nn.Linear | nn.Conv2d):
        stacked = isinstance(layer, StackedLinear)
        deviation = (layer.weight.shape[1] if stacked else layer.weight[0].numel()) ** -0.5
        nn.init.trunc_normal_(layer.weight, std=deviation, a=-2 * deviation, b=2 * deviation)
        if layer.bias is not None:
            nn.init.zeros_(layer.bias)
