"""The method that learns nothing: the pixels themselves are the features, for K-means or a GMM."""

from collections.abc import Sequence

import torch
from torch import Tensor

from datamodules.preparation.deskew import deskewed, size_normalised
from lightning_modules.method import Method


class Pixels(Method):
    def __init__(
        self, image_shape: Sequence[int], deskew: bool = False, normalise_size: bool = False
    ) -> None:
        """Take the pixels, in [0, 1], as the features.

        Args:
            image_shape: Channels, height and width; the data set gives them.
            deskew: Centre each light shape on its dark ground, and shear it upright.
            normalise_size: Then scale each such shape to the size of an MNIST digit.
        """
        super().__init__()
        self.deskew, self.normalise_size = deskew, normalise_size

    def embed(self, images: Tensor) -> Tensor:
        return self._prepare(images).flatten(1)

    def pictures(self, images: Tensor) -> dict[str, Tensor]:
        return {"prepared": torch.stack([images, self._prepare(images)])}

    def details(self) -> dict[str, object]:
        return {"deskew": self.deskew, **({"normalise_size": True} if self.normalise_size else {})}

    def _prepare(self, images: Tensor) -> Tensor:
        images = deskewed(images) if self.deskew else images
        return size_normalised(images) if self.normalise_size else images
