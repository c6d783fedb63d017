"""No learning: the pixels themselves are the features, for K-means or a GMM."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional as F

from lightning_modules.method import Method

TINY = 1e-6


class Pixels(Method):
    def __init__(self, image_shape: Sequence[int], deskew: bool = False) -> None:
        """The pixels, in [0, 1].

        Args:
            image_shape: Channels, height and width; the data set gives them.
            deskew: Centre each light shape on its dark ground, and shear it upright.
        """
        super().__init__()
        self.deskew = deskew

    def embed(self, images: Tensor) -> Tensor:
        return self._prepare(images).flatten(1)

    def pictures(self, images: Tensor) -> dict[str, Tensor]:
        return {"prepared": torch.stack([images, self._prepare(images)])}

    def details(self) -> dict[str, object]:
        return {"deskew": self.deskew}

    def _prepare(self, images: Tensor) -> Tensor:
        return deskewed(images) if self.deskew else images


def deskewed(images: Tensor) -> Tensor:
    """Move the centre of mass to the middle, and shear until x and y are uncorrelated."""
    y, x = (((torch.arange(side) * 2 + 1) / side - 1).to(images) for side in images.shape[2:])
    ink = images.sum(1)
    ink = ink / ink.sum((1, 2), keepdim=True).clamp_min(TINY)
    mean_x, mean_y = ink.sum(1) @ x, ink.sum(2) @ y
    covariance = (ink @ x) @ y - mean_x * mean_y
    slant = covariance / (ink.sum(2) @ y.square() - mean_y.square()).clamp_min(TINY)
    one, zero = torch.ones_like(slant), torch.zeros_like(slant)
    matrix = torch.stack([one, slant, mean_x, zero, one, mean_y], dim=1).view(-1, 2, 3)
    grid = F.affine_grid(matrix, list(images.shape), align_corners=False)
    return F.grid_sample(images, grid, align_corners=False)
