"""TEMI (Adaloglou et al. 2023): heads that teach themselves which neighbours belong together."""

import copy
from collections.abc import Sequence

import torch
from torch import Tensor

from clustering.linear_head import LinearHead
from clustering.neighbours.pairing import Neighbours
from clustering.ranges import Positive, Share
from datamodules.images import Batch
from lightning_modules.cluster_heads import HeadsOnFeatures
from lightning_modules.optimisation import Optimisation, trail

SHARES_MEMORY = 0.9


class TEMI(HeadsOnFeatures):
    shares: Tensor  # of each teacher's clusters, as a moving average

    def __init__(
        self,
        image_shape: Sequence[int],
        clusters: int = 10,
        heads: int = 16,
        nearest_neighbours: int = 25,
        beta: Positive[float] = 0.6,
        temperature: Positive[float] = 0.1,
        momentum: Share = 0.95,
        optimisation: Optimisation = Optimisation("adamw", 1e-3, "constant", weight_decay=1e-4),
    ) -> None:
        """TEMI with linear heads. Its clusters are those of the best head's teacher.

        Args:
            image_shape: Channels, height and width; the data set gives them.
            clusters: The number of clusters.
            heads: How many heads there are. Together they weigh each pair.
            nearest_neighbours: An image is paired with one of this many nearest.
            beta: From 0.5 to 1. The lower, the more equal the clusters' sizes.
            temperature: The temperature of every softmax.
            momentum: The share of its weights that a teacher keeps in a step.
        """
        super().__init__(image_shape, clusters, heads, optimisation)
        self.beta, self.temperature, self.momentum = beta, temperature, momentum
        self.neighbours = Neighbours(nearest=nearest_neighbours, after_share=0)
        with torch.no_grad():
            self.heads.linear.weight *= temperature  # so that no head is sure at the start
        self.teachers = copy.deepcopy(self.heads).requires_grad_(False)
        self.register_buffer("shares", torch.full((heads, clusters), 1 / clusters))

    def own_clusterer(self) -> LinearHead:
        return self.teachers.clusterer(self.temperature)

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        pair = torch.cat([self.features_of(batch.images), self.features_of(batch.partners)])
        trail(self.teachers, self.heads, self.momentum)
        students = (self.heads(pair).float() / self.temperature).log_softmax(2)
        teachers = (self.teachers(pair).float() / self.temperature).log_softmax(2)
        loss = weighted_pmi_loss(students, teachers, self.shares, self.beta)
        self.shares.lerp_(teachers.exp().mean(1).to(self.shares), 1 - SHARES_MEMORY)
        self.teachers.note(loss)
        return {"pmi": loss.mean()}


def weighted_pmi_loss(students: Tensor, teachers: Tensor, shares: Tensor, beta: float) -> Tensor:
    """Compute each head's loss: minus the pointwise mutual information, weighed by agreement.

    Inputs are log-probabilities, (heads, 2 B, clusters), of the images and then their neighbours.
    """
    others = teachers.roll(teachers.shape[1] // 2, 1)
    pmi = (beta * (students + others) - shares.clamp_min(1e-8).log()[:, None]).logsumexp(2)
    agreement = (teachers + others).exp().sum(2).mean(0)
    return -(agreement * pmi).mean(1)
