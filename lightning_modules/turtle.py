"""TURTLE (Gadetsky, Jiang and Brbić 2024): the labelling that a linear classifier learns best."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional as F

from clustering.ranges import NotNegative, Positive
from datamodules.images import Batch
from lightning_modules.cluster_heads import HeadsOnFeatures
from lightning_modules.optimisation import Optimisation

BETAS, TINY = (0.9, 0.999), 1e-8


class TURTLE(HeadsOnFeatures):
    def __init__(
        self,
        image_shape: Sequence[int],
        clusters: int = 10,
        heads: int = 10,
        inner_steps: Positive[int] = 10,
        inner_rate: Positive[float] = 1e-2,
        entropy_weight: NotNegative[float] = 10.0,
        optimisation: Optimisation = Optimisation("adam", 1e-2, "constant"),
    ) -> None:
        """TURTLE in one feature space. Each head is a labelling, with a classifier of its own.

        Args:
            image_shape: Channels, height and width; the data set gives them.
            clusters: The number of clusters.
            heads: How many labellings there are. The one with the lowest loss is kept.
            inner_steps: Adam's steps for a new classifier, in each step of the labelling.
            inner_rate: Their learning rate.
            entropy_weight: The weight of the term that keeps the clusters of equal size.
        """
        super().__init__(image_shape, clusters, heads, optimisation)
        self.inner_steps, self.inner_rate = inner_steps, inner_rate
        self.entropy_weight = entropy_weight

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        features = self.features_of(batch.images)
        labels = self.heads(features).float().softmax(2)
        logits = learned_logits(features, labels.detach(), self.inner_steps, self.inner_rate)
        error = -(labels * logits.log_softmax(2)).sum(2).mean(1)
        shares = labels.mean(1).clamp_min(TINY)
        balance = self.entropy_weight * (shares * shares.log()).sum(1)
        self.heads.note(error + balance)
        return {"classifier": error.mean(), "entropy": balance.mean()}


@torch.no_grad()
def learned_logits(features: Tensor, labels: Tensor, steps: int, rate: float) -> Tensor:
    """Fit linear classifiers to soft labels by Adam from zero, and return their logits.

    The labels and the logits are (heads, B, clusters).
    """
    rows, targets = F.pad(features, [0, 1], value=1), labels.transpose(0, 1)
    weight = mean = square = rows.new_zeros(rows.shape[1], targets[0].numel())
    for step in range(1, steps + 1):
        errors = (rows @ weight).view(targets.shape).softmax(2) - targets
        gradient = (rows.T @ errors.flatten(1)).to(rows) / len(rows)
        mean, square = gradient.lerp(mean, BETAS[0]), gradient.square().lerp(square, BETAS[1])
        scale = (square / (1 - BETAS[1] ** step)).sqrt() + TINY
        weight = weight - rate * mean / (1 - BETAS[0] ** step) / scale
    return (rows @ weight).view(targets.shape).transpose(0, 1).float()
