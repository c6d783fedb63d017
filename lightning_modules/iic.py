"""Invariant Information Clustering (Ji, Henriques and Vedaldi 2019).

An image's cluster should tell as much as it can about the cluster of its augmentation.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from clustering.linear_head import LinearHead
from clustering.neighbours.pairing import Neighbours
from clustering.ranges import AtLeastTwo, BelowOne, Positive
from datamodules.augmentation import Augmentation, augment
from datamodules.images import Batch
from lightning_modules.backbones import Backbone, backbone_name, backbone_width, build_backbone
from lightning_modules.cluster_heads import ClusterHeads
from lightning_modules.optimisation import Optimisation
from lightning_modules.shared.modes import full_precision
from lightning_modules.staged import Stage, StagedMethod

TINY = 1e-8


class IIC(StagedMethod):
    def __init__(
        self,
        image_shape: Sequence[int],
        clusters: AtLeastTwo[int] = 10,
        overclusters: int | None = 50,
        overclustering_share: BelowOne = 0.0,
        heads: Positive[int] = 5,
        overclustering_heads: Positive[int] = 5,
        backbone: Backbone = "pooled_cnn",
        channels: Positive[tuple[int, ...]] = (24, 48, 64, 96),
        features: Positive[int] = 128,
        augmentation: Augmentation = Augmentation(),
        second_augmentation: Augmentation | None = None,
        optimisation: Optimisation = Optimisation(),
        neighbours: Neighbours = Neighbours(),
    ) -> None:
        """IIC. Its clusters are those of the head with the lowest training loss.

        Args:
            image_shape: Channels, height and width; the data set gives them.
            clusters: The number of clusters.
            overclusters: The number of clusters of the auxiliary heads, which only train features.
            overclustering_share: The first share of the run, in which those train alone.
            heads: How many cluster heads there are. Each starts at random.
            overclustering_heads: How many of the auxiliary heads there are.
            backbone: One of ours, of torchvision or of timm; a name of weights; or a module.
            channels: Channels of each convolution of `pooled_cnn` or `small_cnn`.
            features: The size of the backbone's output.
            second_augmentation: The augmentation of each pair's second image, if it differs.
            neighbours: Take the second of each pair from a similar image, which the paper does not.
        """
        alone = overclustering_share if overclusters else 0
        stages = [Stage("overclustering", 0, optimisation), Stage("both", alone, optimisation)]
        super().__init__(stages)
        if overclusters is not None and overclusters <= clusters:
            raise ValueError(
                f"model.overclusters must be above model.clusters, {clusters}, or null"
            )
        self.backbone = backbone_name(backbone)
        self.clusters, self.neighbours = clusters, neighbours
        self.augmentation, self.second_augmentation = augmentation, second_augmentation
        features = backbone_width(backbone, image_shape, features)
        self.encoder = build_backbone(backbone, image_shape, features, channels)
        self.heads = ClusterHeads(features, clusters, heads)
        self.auxiliary = (
            ClusterHeads(features, overclusters, overclustering_heads) if overclusters else None
        )

    def own_clusterer(self) -> LinearHead:
        return self.heads.clusterer() if self.stage == "both" else LinearHead(self.clusters)

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        images, partners = self.to_unit(batch.images), self.to_unit(batch.partners)
        first = augment(images, self.augmentation)
        second = augment(partners, self.second_augmentation or self.augmentation)
        features = self.whole_batch(self.encoder(torch.cat([first, second])), views=2)
        terms = {}
        if self.stage == "both":
            by_head = -mutual_information(*self.heads(features).chunk(2, dim=1))
            self.heads.note(by_head)
            terms["clustering"] = by_head.mean()
        if self.auxiliary is not None:
            logits = self.auxiliary(features)
            terms["overclustering"] = -mutual_information(*logits.chunk(2, dim=1)).mean()
        return terms

    def details(self) -> dict[str, object]:
        return {"backbone": self.backbone, "neighbours": self.neighbours.source}


def mutual_information(first: Tensor, second: Tensor) -> Tensor:
    """Compute each head's mutual information (eq. 3) from logits, (heads, B, clusters)."""
    with full_precision(first):
        joint = first.float().softmax(2).mT @ second.float().softmax(2) / first.shape[1]
    joint = ((joint + joint.mT) / 2).clamp_min(TINY)
    marginal = joint.sum(2, keepdim=True).log()
    return (joint * (joint.log() - marginal - marginal.mT)).sum((1, 2))
