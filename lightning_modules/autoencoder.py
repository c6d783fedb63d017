"""An autoencoder: images are squeezed through a bottleneck, whose values are the features."""

import itertools
import math
from collections.abc import Sequence
from typing import Literal

import torch
from pytorch_lightning.utilities.types import OptimizerLRSchedulerConfig
from torch import Tensor, nn
from torch.nn import functional as F

from datamodules.deskew import deskewed
from datamodules.images import Batch
from lightning_modules import checks
from lightning_modules.backbones import small_cnn, small_generator
from lightning_modules.method import Method
from lightning_modules.optimisation import Optimisation


class Autoencoder(Method):
    def __init__(
        self,
        image_shape: Sequence[int],
        architecture: Literal["dense", "convolutional"] = "convolutional",
        hidden: tuple[int, ...] = (128,),
        channels: tuple[int, ...] = (16, 32, 64),
        bottleneck: int = 16,
        deskew: bool = False,
        optimisation: Optimisation = Optimisation(),
    ) -> None:
        """An autoencoder under the mean squared error.

        Args:
            image_shape: Channels, height and width; the data set gives them.
            architecture: Whether convolutions come before the dense layers.
            hidden: Widths of the encoder's dense layers; the decoder mirrors them.
            channels: Channels of each convolution, if there are any.
            bottleneck: The number of features.
            deskew: First centre each light shape on its dark ground, and shear it upright.
        """
        super().__init__()
        checks.positive(hidden=hidden, channels=channels, bottleneck=bottleneck)
        self.architecture, self.deskew, self.optimisation = architecture, deskew, optimisation
        if architecture == "dense":
            widths = [math.prod(image_shape), *hidden, bottleneck]
            self.encoder = nn.Sequential(nn.Flatten(), _dense(widths))
            self.decoder = nn.Sequential(_dense(widths[::-1]), nn.Unflatten(1, tuple(image_shape)))
        else:
            widths = [*hidden, bottleneck]
            self.encoder = nn.Sequential(
                small_cnn(image_shape, hidden[0], channels), _dense(widths)
            )
            self.decoder = nn.Sequential(
                _dense(widths[::-1]), nn.ReLU(), small_generator(hidden[0], channels, image_shape)
            )

    def forward(self, images: Tensor) -> Tensor:
        return self.decoder(self.encoder(images)).sigmoid()

    def embed(self, images: Tensor) -> Tensor:
        return self.encoder(self._prepare(images))

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        images = self._prepare(self.to_unit(batch.images))
        return {"reconstruction": F.mse_loss(self(images), images)}

    def configure_optimizers(self) -> OptimizerLRSchedulerConfig:
        return self.optimisation.configure(self.parameters(), self.trainer)

    def pictures(self, images: Tensor) -> dict[str, Tensor]:
        images = self._prepare(images)
        return {"reconstructions": torch.stack([images, self(images)])}

    def details(self) -> dict[str, object]:
        return {"architecture": self.architecture, "deskew": self.deskew}

    def _prepare(self, images: Tensor) -> Tensor:
        return deskewed(images) if self.deskew else images


def _dense(widths: Sequence[int]) -> nn.Sequential:
    """Linear layers with a ReLU between each two."""
    layers = nn.Sequential()
    for inputs, outputs in itertools.pairwise(widths):
        layers.extend([nn.Linear(inputs, outputs), nn.ReLU(inplace=True)])
    del layers[-1]
    return layers
