"""SimCLR (Chen et al. 2020): two augmentations of an image must find each other in the batch."""

from collections.abc import Sequence

import torch
from torch import Tensor

from clustering.ranges import Positive
from datamodules.augmentation import Augmentation, augment
from datamodules.images import Batch
from lightning_modules.backbones import Backbone, backbone_name, build_backbone
from lightning_modules.method import Method
from lightning_modules.optimisation import Optimisation
from lightning_modules.shared.contrast import paired_info_nce, projection_head


class SimCLR(Method):
    same_each_epoch = True

    def __init__(
        self,
        image_shape: Sequence[int],
        backbone: Backbone = "pooled_cnn",
        channels: Positive[tuple[int, ...]] = (24, 48, 64, 96),
        features: Positive[int] = 128,
        projection: Positive[int] = 128,
        temperature: Positive[float] = 0.5,
        augmentation: Augmentation = Augmentation(),
        optimisation: Optimisation = Optimisation(),
    ) -> None:
        """SimCLR. Its features are the backbone's, before the projection head.

        Args:
            image_shape: Channels, height and width; the data set gives them.
            backbone: One of ours, of torchvision or of timm; a name of weights; or a module.
            channels: Channels of each convolution of `pooled_cnn` or `small_cnn`.
            features: The size of the backbone's output.
            projection: The size of the projection head's output.
            temperature: The temperature of the NT-Xent loss (eq. 1).
        """
        super().__init__()
        self.backbone, self.temperature = backbone_name(backbone), temperature
        self.augmentation, self.optimisation = augmentation, optimisation
        self.encoder = build_backbone(backbone, image_shape, features, channels)
        self.projector = projection_head(features, features, projection)

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        twice = self.to_unit(torch.cat([batch.images, batch.images]))
        projected = self.projector(self.encoder(augment(twice, self.augmentation)))
        return {"nt_xent": paired_info_nce(self.whole_batch(projected, views=2), self.temperature)}

    def details(self) -> dict[str, object]:
        return {"backbone": self.backbone}
