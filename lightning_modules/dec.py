"""Deep Embedded Clustering (Xie, Girshick and Farhadi 2016).

An autoencoder is pretrained and its codes are clustered by K-means. Then the encoder and the
centres are moved towards a sharpened copy of their own soft assignments.
"""

import copy
import itertools
import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from clustering.kmeans import KMeans
from clustering.linear_head import LinearHead
from clustering.ranges import AtLeastTwo, Positive, Share
from datamodules.images import Batch
from lightning_modules.optimisation import Optimisation
from lightning_modules.staged import Stage, StagedMethod

RESTARTS = 20


class DEC(StagedMethod):
    sample_size = 20_000  # for K-means, and for the clusters' frequencies
    sample: Tensor | None = None
    target_centres: Tensor
    frequencies: Tensor

    def __init__(
        self,
        image_shape: Sequence[int],
        clusters: AtLeastTwo[int] = 10,
        hidden: Positive[tuple[int, ...]] = (500, 500, 2000),
        bottleneck: Positive[int] = 10,
        corruption: Share = 0.2,
        fine_tuning_corruption: Share = 0.0,
        layerwise_share: Share = 0.5,
        clustering_share: Positive[float] = 0.25,
        update_interval: Positive[int] = 160,
        optimisation: Optimisation = Optimisation(),
        clustering_optimisation: Optimisation = Optimisation("sgd", 0.01, "constant"),
    ) -> None:
        """DEC. Its features are the encoder's codes, and its clusters the nearest centres.

        Args:
            image_shape: Channels, height and width; the data set gives them.
            clusters: The number of clusters.
            hidden: Widths of the encoder's dense layers; the decoder mirrors them.
            bottleneck: The size of a code.
            corruption: The dropout with which each layer is first trained to denoise.
            fine_tuning_corruption: The dropout on the pixels while the whole autoencoder trains.
            layerwise_share: The first share of the run, in which the layers train one by one.
            clustering_share: The last share of the run, which trains on the clustering loss.
                Between the two, the whole autoencoder trains.
            update_interval: Steps between two updates of the target distribution.
            optimisation: The optimiser of each stage of the pretraining.
            clustering_optimisation: The optimiser of the last stage.
        """
        if layerwise_share + clustering_share >= 1:
            raise ValueError(
                "model.layerwise_share and model.clustering_share must add up to less than 1"
            )
        widths = list(itertools.pairwise([math.prod(image_shape), *hidden, bottleneck]))
        starts = (layerwise_share * depth / len(widths) for depth in range(len(widths)))
        super().__init__([
            *(Stage("layerwise", start, optimisation) for start in starts),
            Stage("autoencoder", layerwise_share, optimisation),
            Stage("clustering", 1 - clustering_share, clustering_optimisation),
        ])  # fmt: skip
        self.corruption, self.update_interval = corruption, update_interval
        self.fine_tuning_corruption = fine_tuning_corruption
        self.encoder = _layers(widths)
        self.decoder = _layers([(narrow, wide) for wide, narrow in reversed(widths)])
        self.centres = nn.Parameter(torch.zeros(clusters, bottleneck))
        # A copy from the latest update gives each image's target, so no table of all is kept.
        self.target_encoder = copy.deepcopy(self.encoder).requires_grad_(False)
        self.register_buffer("target_centres", torch.zeros(clusters, bottleneck))
        self.register_buffer("frequencies", torch.ones(clusters))

    def embed(self, images: Tensor) -> Tensor:
        return self.encoder(images.flatten(1))

    def own_clusterer(self) -> LinearHead:
        if self.stage != "clustering":
            return LinearHead(len(self.centres))
        return LinearHead.nearest_of(self.centres)

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        pixels = self.to_unit(batch.images).flatten(1)
        if self.stage == "layerwise":
            return {"reconstruction": self._denoising_error(pixels, depth=self.stage_number)}
        if self.stage == "autoencoder":
            codes = self.encoder(F.dropout(pixels, self.fine_tuning_corruption))
            return {"reconstruction": squared_error(self.decoder(codes), pixels)}
        held = soft_assignments(self.target_encoder(pixels), self.target_centres)
        now = soft_assignments(self.encoder(pixels), self.centres)
        targets = target_distribution(held, self.frequencies)
        return {"divergence": F.kl_div(now.log(), targets, reduction="batchmean")}

    def begin_stage(self) -> None:
        if self.stage == "clustering":
            kmeans = KMeans(len(self.centres), restarts=RESTARTS)
            kmeans.fit(self._sample_codes(), seed=int(torch.randint(2**31, ())))
            with torch.no_grad():
                self.centres.copy_(self.trainer.strategy.broadcast(kmeans.fitted["centres"].cpu()))

    def on_train_batch_start(self, batch: Batch, batch_idx: int) -> None:
        super().on_train_batch_start(batch, batch_idx)
        since = self.global_step - self.boundaries[-2]
        if self.stage == "clustering" and since % self.update_interval == 0:
            self._update_targets()

    def pictures(self, images: Tensor) -> dict[str, Tensor]:
        if self.stage != "autoencoder":  # in no other does the decoder suit the encoder
            return {}
        rebuilt = self.decoder(self.embed(images)).view_as(images).clamp(0, 1)
        return {"reconstructions": torch.stack([images, rebuilt])}

    def _denoising_error(self, pixels: Tensor, depth: int) -> Tensor:
        """Compute how badly one layer and its decoder rebuild that layer's input from noise."""
        with torch.no_grad():
            clean = self.encoder[:depth](pixels)
        code = self.encoder[depth](F.dropout(clean, self.corruption))
        return squared_error(self.decoder[-1 - depth](F.dropout(code, self.corruption)), clean)

    @torch.no_grad()
    def _update_targets(self) -> None:
        self.target_encoder.load_state_dict(self.encoder.state_dict())
        self.target_centres.copy_(self.centres)
        self.frequencies.copy_(soft_assignments(self._sample_codes(), self.centres).sum(0))

    def _sample_codes(self) -> Tensor:
        if self.sample is None:
            raise TypeError("DEC needs training images as `sample`; train on an ImageDataModule")
        return self.embed_all(self.sample)


def soft_assignments(codes: Tensor, centres: Tensor) -> Tensor:
    """Assign codes to centres by Student's t kernel (eq. 1): (B, clusters)."""
    kernel = 1 / (1 + (codes[:, None] - centres).square().sum(2))
    return kernel / kernel.sum(1, keepdim=True)


def target_distribution(assignments: Tensor, frequencies: Tensor) -> Tensor:
    """Sharpen the assignments (eq. 3). `frequencies` are the clusters' soft sizes."""
    sharpened = assignments.square() / frequencies
    return sharpened / sharpened.sum(1, keepdim=True)


def squared_error(rebuilt: Tensor, original: Tensor) -> Tensor:
    return (rebuilt - original).square().sum(1).mean()


def _layers(widths: Sequence[tuple[int, int]]) -> nn.Sequential:
    """Build linear layers with ReLUs. The last has none, since its outputs need both signs."""
    inner = (nn.Sequential(nn.Linear(*sizes), nn.ReLU(inplace=True)) for sizes in widths[:-1])
    return nn.Sequential(*inner, nn.Linear(*widths[-1]))
