"""The features of a network trained from scratch, beside those of a pretrained one."""

from collections.abc import Sequence
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional as F

from datamodules.preparation import Content
from lightning_modules.neighbour_contrast import NeighbourContrast
from lightning_modules.pretrained import Pretrained
from lightning_modules.shared import checks


class BothNetworks(NeighbourContrast):
    def __init__(
        self,
        image_shape: Sequence[int],
        content: Content = "drawings",
        pretrained: str = "facebook/dinov2-small",
        pretrained_side: int = 168,
        pretrained_weight: float = 3.0,
        **kwargs: Any,
    ) -> None:
        """Neighbour contrast trains as it does alone. The pretrained network only adds features.

        Args:
            image_shape: Channels, height and width; the data set gives them.
            content: Whether the images are drawings or photographs; the data set says.
            pretrained: The frozen network, as `Pretrained` names it.
            pretrained_side: Images are enlarged to this for it.
            pretrained_weight: The length of its features; the trained ones have the length 1.
        """
        super().__init__(image_shape, content, **kwargs)
        checks.positive(pretrained_weight=pretrained_weight)
        self.weight = pretrained_weight
        self.frozen = Pretrained(
            image_shape, pretrained, patches=True, half_precision=True, side=pretrained_side
        )

    @property
    def name(self) -> str:
        return "both-networks"

    def embed(self, images: Tensor) -> Tensor:
        given = self.weight * F.normalize(self.frozen.embed(images))
        return torch.cat([super().embed(images), given], 1)

    def neighbour_features(self, images: NDArray[Any] | Tensor) -> Tensor:
        trained = super().embed
        with self.evaluating():
            return torch.cat([trained(batch).float() for batch in self.batches(images)])

    def details(self) -> dict[str, object]:
        return super().details() | {"pretrained": self.frozen.backbone}
