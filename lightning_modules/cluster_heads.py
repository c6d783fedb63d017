"""Several linear cluster heads on the same features, of which the best gives the clusters."""

import math
from collections.abc import Sequence

import torch
from pytorch_lightning.utilities.types import OptimizerLRSchedulerConfig
from torch import Tensor, nn

from clustering.linear_head import LinearHead
from clustering.ranges import AtLeastTwo, Positive
from lightning_modules.backbones import build_backbone
from lightning_modules.method import Method
from lightning_modules.optimisation import Optimisation

LOSS_MEMORY = 0.98


class ClusterHeads(nn.Module):
    """Linear heads from (B, D) to logits, (heads, B, clusters). The best has the lowest loss."""

    recent_losses: Tensor

    def __init__(self, features: int, clusters: int, heads: int) -> None:
        super().__init__()
        self.shape = heads, clusters
        self.linear = nn.Linear(features, heads * clusters)
        self.register_buffer("recent_losses", torch.zeros(heads))

    def forward(self, features: Tensor) -> Tensor:
        return self.linear(features).unflatten(1, self.shape).transpose(0, 1)

    def note(self, losses: Tensor) -> None:
        """Add each head's loss at this step to its moving average."""
        self.recent_losses.lerp_(losses.detach().to(self.recent_losses), 1 - LOSS_MEMORY)

    def of_best(self, by_head: Tensor) -> Tensor:
        """Select the best head's entry along the first axis."""
        return by_head.index_select(0, self.recent_losses.argmin(0, keepdim=True))[0]

    def clusterer(self, temperature: float = 1) -> LinearHead:
        """Return the best head as a clusterer."""
        scaled = (tensor / temperature for tensor in self.linear.parameters())
        weight, bias = (tensor.unflatten(0, self.shape) for tensor in scaled)
        return LinearHead.with_weights(self.of_best(weight), self.of_best(bias))


class HeadsOnFeatures(Method):
    """A method that trains only cluster heads, on the features that `Embeddings` serves."""

    same_each_epoch = True

    def __init__(
        self,
        image_shape: Sequence[int],
        clusters: AtLeastTwo[int],
        heads: Positive[int],
        optimisation: Optimisation,
    ) -> None:
        super().__init__()
        self.optimisation, width = optimisation, math.prod(image_shape)
        self.encoder = build_backbone("identity", image_shape, width, ())
        self.heads = ClusterHeads(width, clusters, heads)

    def features_of(self, images: Tensor) -> Tensor:
        """Decode a batch's bytes as features, and gather those of all devices."""
        return self.whole_batch(self.encoder(self.to_unit(images)))

    def own_clusterer(self) -> LinearHead:
        return self.heads.clusterer()

    def configure_optimizers(self) -> OptimizerLRSchedulerConfig:
        return self.optimisation.configure(self.heads.parameters(), self.trainer)
