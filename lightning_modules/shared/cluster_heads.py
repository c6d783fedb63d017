"""Several linear cluster heads on the same features, of which the best gives the clusters."""

import torch
from torch import Tensor, nn

from clustering.linear_head import LinearHead

LOSS_MEMORY = 0.98


class ClusterHeads(nn.Module):
    """(B, D) -> logits, (heads, B, clusters). The best has the lowest loss; no label is read."""

    recent_losses: Tensor

    def __init__(self, features: int, clusters: int, heads: int) -> None:
        super().__init__()
        if clusters < 2:
            raise ValueError(f"model.clusters must be at least 2, not {clusters}")
        self.shape = heads, clusters
        self.linear = nn.Linear(features, heads * clusters)
        self.register_buffer("recent_losses", torch.zeros(heads))

    def forward(self, features: Tensor) -> Tensor:
        return self.linear(features).unflatten(1, self.shape).transpose(0, 1)

    def note(self, losses: Tensor) -> None:
        """Each head's loss at this step."""
        self.recent_losses.lerp_(losses.detach().to(self.recent_losses), 1 - LOSS_MEMORY)

    def of_best(self, by_head: Tensor) -> Tensor:
        return by_head.index_select(0, self.recent_losses.argmin(0, keepdim=True))[0]

    def clusterer(self) -> LinearHead:
        weight, bias = (each.unflatten(0, self.shape) for each in self.linear.parameters())
        return LinearHead.with_weights(self.of_best(weight), self.of_best(bias))
