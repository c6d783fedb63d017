"""Small pieces that part and object capsules share."""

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
    """Uniform noise pushes presence logits away from 0, so that presences become binary."""
    return logits + torch.empty_like(logits).uniform_(-limit, limit) if limit else logits
