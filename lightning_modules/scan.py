"""Semantic Clustering by Adopting Nearest neighbours (Van Gansbeke et al. 2020).

SimCLR learns features. Each image is then put in one cluster with its nearest neighbours in them,
and at last the network learns from its own confident assignments.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from clustering.linear_head import LinearHead
from clustering.neighbours.pairing import Links, Neighbours
from clustering.ranges import AtLeastTwo, NotNegative, Positive, Share
from datamodules.augmentation import Augmentation, augment
from datamodules.images import Batch
from lightning_modules.backbones import Backbone, backbone_name, backbone_width, build_backbone
from lightning_modules.cluster_heads import ClusterHeads
from lightning_modules.method import Images
from lightning_modules.optimisation import Optimisation
from lightning_modules.shared.contrast import paired_info_nce, projection_head
from lightning_modules.staged import Stage, StagedMethod

TINY = 1e-8


class SCAN(StagedMethod):
    def __init__(
        self,
        image_shape: Sequence[int],
        clusters: AtLeastTwo[int] = 10,
        heads: Positive[int] = 1,
        backbone: Backbone = "pooled_cnn",
        channels: Positive[tuple[int, ...]] = (24, 48, 64, 96),
        features: Positive[int] = 128,
        projection: Positive[int] = 128,
        temperature: Positive[float] = 0.1,
        nearest_neighbours: Links[int] = 20,
        entropy_weight: NotNegative[float] = 5.0,
        confidence_threshold: Share = 0.99,
        pretext_share: NotNegative[float] = 0.625,
        self_labelling_share: Share = 0.25,
        augmentation: Augmentation = Augmentation(),
        strong_augmentation: Augmentation | None = None,
        optimisation: Optimisation = Optimisation(),
        clustering_optimisation: Optimisation = Optimisation(
            "adam", 1e-4, "constant", weight_decay=1e-4
        ),
    ) -> None:
        """SCAN's three steps in one run. Its clusters are those of the head with the lowest loss.

        Args:
            image_shape: Channels, height and width; the data set gives them.
            clusters: The number of clusters.
            heads: How many cluster heads there are. Each starts at random.
            backbone: One of ours, of torchvision or of timm; a name of weights; or a module.
            channels: Channels of each convolution of `pooled_cnn` or `small_cnn`.
            features: The size of the backbone's output.
            projection: The size of the output of SimCLR's projection head.
            temperature: SimCLR's temperature.
            nearest_neighbours: How many are mined for each image, once SimCLR has ended.
            entropy_weight: The weight of the term that keeps the clusters of equal size.
            confidence_threshold: Self-labelling takes the images assigned more surely than this.
            pretext_share: The first share of the run, which trains SimCLR. With 0, neighbours are
                mined in the backbone's features as they are, such as pretrained ones.
            self_labelling_share: The last share. The clustering step lies between the two.
            augmentation: SimCLR's augmentation.
            strong_augmentation: The augmentation of the two later steps, if it differs.
            optimisation: SimCLR's optimiser.
            clustering_optimisation: The optimiser of each of the two later steps.
        """
        if pretext_share + self_labelling_share >= 1:
            raise ValueError(
                "model.pretext_share and model.self_labelling_share must add up to less than 1"
            )
        super().__init__([
            Stage("pretext", 0, optimisation),
            Stage("clustering", pretext_share, clustering_optimisation),
            Stage("self-labelling", 1 - self_labelling_share, clustering_optimisation),
        ])  # fmt: skip
        self.neighbours = Neighbours(nearest=nearest_neighbours, after_share=pretext_share)
        self.backbone, self.temperature = backbone_name(backbone), temperature
        self.clusters, self.entropy_weight = clusters, entropy_weight
        self.confidence_threshold = confidence_threshold
        self.augmentation, self.strong_augmentation = augmentation, strong_augmentation
        features = backbone_width(backbone, image_shape, features)
        self.encoder = build_backbone(backbone, image_shape, features, channels)
        self.projector = (
            projection_head(features, features, projection) if pretext_share else nn.Identity()
        )
        self.heads = ClusterHeads(features, clusters, heads)

    def own_clusterer(self) -> LinearHead:
        return LinearHead(self.clusters) if self.stage == "pretext" else self.heads.clusterer()

    def neighbour_features(self, images: Images) -> Tensor:
        return self.apply_to_all(nn.Sequential(self.encoder, self.projector), images)

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        images = self.to_unit(batch.images)
        if self.stage == "pretext":
            pairs = augment(torch.cat([images, images]), self.augmentation)
            projected = self.whole_batch(self.projector(self.encoder(pairs)), views=2)
            return {"nt_xent": paired_info_nce(projected, self.temperature)}

        strong = self.strong_augmentation or self.augmentation
        if self.stage == "clustering":
            pairs = augment(torch.cat([images, self.to_unit(batch.partners)]), strong)
            logits = self.heads(self.whole_batch(self.encoder(pairs), views=2))
            consistency, entropy = clustering_terms(*logits.chunk(2, dim=1))
            balance = -self.entropy_weight * entropy
            self.heads.note(consistency + balance)
            return {"consistency": consistency.mean(), "entropy": balance.mean()}

        with torch.no_grad():
            plain = self._best_logits(images)
        augmented = self._best_logits(augment(images, strong))
        return {"self_labelling": self_labelling_loss(plain, augmented, self.confidence_threshold)}

    def details(self) -> dict[str, object]:
        return {"backbone": self.backbone}

    def _best_logits(self, images: Tensor) -> Tensor:
        return self.heads.of_best(self.heads(self.whole_batch(self.encoder(images))))


def clustering_terms(anchors: Tensor, neighbours: Tensor) -> tuple[Tensor, Tensor]:
    """Compute each head's two terms of eq. 2 from logits, (heads, B, clusters)."""
    anchors, neighbours = anchors.float().softmax(2), neighbours.float().softmax(2)
    consistency = -(anchors * neighbours).sum(2).clamp_min(TINY).log().mean(1)
    shares = anchors.mean(1).clamp_min(TINY)
    return consistency, -(shares * shares.log()).sum(1)


def self_labelling_loss(plain: Tensor, augmented: Tensor, threshold: float) -> Tensor:
    """Compute the cross-entropy to the plain images' confident clusters, each weighed alike."""
    confidence, clusters = plain.float().softmax(1).max(1)
    members = torch.zeros_like(plain, dtype=confidence.dtype).scatter_(1, clusters[:, None], 1)
    members *= (confidence > threshold)[:, None]
    sizes = members.sum(0)
    by_cluster = -(members * F.log_softmax(augmented.float(), 1)).sum(0) / sizes.clamp_min(1)
    return by_cluster.sum() / (sizes > 0).sum().clamp_min(1)
