"""The loss that makes two views of an image agree, and the layers that project features for it."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from lightning_modules.shared.modes import full_precision


def paired_info_nce(features: Tensor, temperature: float) -> Tensor:
    """Compute symmetric InfoNCE (Chen et al. 2020, eq. 1). Rows i and i + B are a pair."""
    unit = F.normalize(features.float())
    itself = torch.eye(len(unit), dtype=torch.bool, device=unit.device)
    with full_precision(unit):
        logits = (unit @ unit.T / temperature).masked_fill(itself, -torch.inf)
    return F.cross_entropy(logits, torch.arange(len(unit), device=unit.device).roll(len(unit) // 2))


def dense_block(inputs: int, outputs: int, activation: nn.Module | None = None) -> nn.Sequential:
    """Build a linear layer with batch norm and an activation, by default a ReLU."""
    linear = nn.Linear(inputs, outputs, bias=False)
    return nn.Sequential(linear, nn.BatchNorm1d(outputs), activation or nn.ReLU(inplace=True))


def projection_head(inputs: int, hidden: int, outputs: int) -> nn.Sequential:
    """Build a network of one hidden layer with batch norm."""
    return nn.Sequential(dense_block(inputs, hidden), nn.Linear(hidden, outputs))
