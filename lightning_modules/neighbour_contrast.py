"""Our own method: an image must agree with a neighbour, and differ from the rest of the batch.

The loss is SimCLR's (Chen et al. 2020). Pairing neighbours follows SCAN (Van Gansbeke et al. 2020)
and NNCLR (Dwibedi et al. 2021). docs/results.md has its ablation.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from clustering.neighbours.pairing import Neighbours
from clustering.ranges import Positive
from datamodules.augmentation import Augmentation, augment
from datamodules.images import Batch
from datamodules.preparation import Content
from lightning_modules.backbones import Backbone, backbone_name, build_backbone
from lightning_modules.method import Method
from lightning_modules.optimisation import Optimisation
from lightning_modules.shared.contrast import paired_info_nce, projection_head


class NeighbourContrast(Method):
    name = "neighbour-contrast"
    same_each_epoch = True

    def __init__(
        self,
        image_shape: Sequence[int],
        content: Content = "drawings",
        channels: Positive[tuple[int, ...]] = (24, 48, 64, 96),
        hidden: Positive[int] = 128,
        features: Positive[int] = 32,
        temperature: Positive[float] = 1.0,
        views: Augmentation = Augmentation(),
        photograph_views: Augmentation | None = None,
        neighbours: Neighbours = Neighbours(),
        optimisation: Optimisation = Optimisation(),
        backbone: Backbone = "pooled_cnn",
    ) -> None:
        """Contrast between neighbours. It clusters the very features that the loss compares.

        Args:
            image_shape: Channels, height and width; the data set gives them.
            content: Whether the images are drawings or photographs; the data set says.
            channels: Channels of each convolution.
            hidden: The width of the two dense layers that follow.
            features: The size of the output.
            temperature: InfoNCE's temperature.
            photograph_views: If set, photographs take these in place of `views`.
            backbone: One of ours, of torchvision or of timm; a name of weights; or a module.
        """
        super().__init__()
        self.content = content if photograph_views else None
        self.views = photograph_views if photograph_views and content == "photographs" else views
        self.temperature, self.optimisation = temperature, optimisation
        self.neighbours, self.backbone = neighbours, backbone_name(backbone)
        network = build_backbone(backbone, image_shape, hidden, channels)
        self.encoder = nn.Sequential(network, *projection_head(hidden, hidden, features))

    def embed(self, images: Tensor) -> Tensor:
        return F.normalize(self.encoder(images))

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        pairs = self.to_unit(torch.cat([batch.images, batch.partners]))
        features = self.whole_batch(self.encoder(augment(pairs, self.views)), views=2)
        return {"info_nce": paired_info_nce(features, self.temperature)}

    def details(self) -> dict[str, object]:
        views = {"views": self.content} if self.content else {}
        backbone = {} if self.backbone == "pooled_cnn" else {"backbone": self.backbone}
        return backbone | views | {"neighbours": self.neighbours.source}
