"""An autoencoder: images are squeezed through a bottleneck, whose values are the features."""

import itertools
import math
from collections.abc import Sequence
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from clustering.ranges import Positive
from datamodules.augmentation import Augmentation, augment
from datamodules.images import Batch
from datamodules.preparation.deskew import deskewed
from lightning_modules.backbones import Backbone, backbone_name, build_backbone, small_generator
from lightning_modules.method import Method
from lightning_modules.optimisation import Optimisation


class Autoencoder(Method):
    same_each_epoch = True

    def __init__(
        self,
        image_shape: Sequence[int],
        architecture: Literal["dense", "convolutional", "pooled"] = "convolutional",
        hidden: Positive[tuple[int, ...]] = (128,),
        channels: Positive[tuple[int, ...]] = (16, 32, 64),
        bottleneck: Positive[int] = 16,
        deskew: bool = False,
        optimisation: Optimisation = Optimisation(),
        backbone: Backbone | None = None,
        views: Augmentation = Augmentation(),
    ) -> None:
        """An autoencoder under the mean squared error.

        Args:
            image_shape: Channels, height and width; the data set gives them.
            architecture: Dense layers alone, convolutions before them, or the study's `pooled`
                network for chairs, which has two convolutions and no dense layer.
            hidden: Widths of the encoder's dense layers; the decoder mirrors them.
            channels: Channels of each convolution, if there are any.
            bottleneck: The number of features; with `pooled`, the image's size decides it.
            deskew: First centre each light shape on its dark ground, and shear it upright.
            backbone: In place of the `convolutional` encoder's convolutions: one of ours, a
                torchvision name, `timm/NAME`, a name of weights, or a module.
            views: It trains on such views of the images, and reconstructs the views.
        """
        super().__init__()
        self.architecture, self.deskew, self.optimisation = architecture, deskew, optimisation
        self.views = views
        self.backbone = None if backbone is None else backbone_name(backbone)
        if backbone is not None and architecture != "convolutional":
            raise ValueError("model.backbone needs model.architecture convolutional")
        if architecture == "dense":
            widths = [math.prod(image_shape), *hidden, bottleneck]
            self.encoder = nn.Sequential(nn.Flatten(), _dense(widths))
            self.decoder = nn.Sequential(_dense(widths[::-1]), nn.Unflatten(1, tuple(image_shape)))
        elif architecture == "pooled":
            self.encoder, self.decoder = _pooled(image_shape, channels)
        else:
            widths = [*hidden, bottleneck]
            network = "small_cnn" if backbone is None else backbone
            trunk = build_backbone(network, image_shape, hidden[0], channels)
            self.encoder = nn.Sequential(trunk, _dense(widths))
            self.decoder = nn.Sequential(
                _dense(widths[::-1]), nn.ReLU(), small_generator(hidden[0], channels, image_shape)
            )

    def forward(self, images: Tensor) -> Tensor:
        return self.decoder(self.encoder(images)).sigmoid()

    def embed(self, images: Tensor) -> Tensor:
        return self.encoder(self._prepare(images))

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        images = augment(self._prepare(self.to_unit(batch.images)), self.views)
        return {"reconstruction": F.mse_loss(self(images), images)}

    def pictures(self, images: Tensor) -> dict[str, Tensor]:
        images = self._prepare(images)
        return {"reconstructions": torch.stack([images, self(images)])}

    def details(self) -> dict[str, object]:
        backbone = {"backbone": self.backbone} if self.backbone else {}
        return {"architecture": self.architecture, "deskew": self.deskew, **backbone}

    def _prepare(self, images: Tensor) -> Tensor:
        return deskewed(images) if self.deskew else images


def _pooled(
    image_shape: Sequence[int], channels: Sequence[int]
) -> tuple[nn.Sequential, nn.Sequential]:
    """Build the study's encoder and decoder for chairs.

    These strides give its 200 features, 8x5x5 from 64x64, which its stated ones cannot.
    """
    depth, *sides = image_shape
    if len(channels) != 2 or min(sides) < 16:
        raise ValueError("model.architecture pooled needs two channels, and 16 pixels a side")
    wide, narrow = channels
    encoder = nn.Sequential(
        *(nn.Conv2d(depth, wide, 3, stride=3, padding=1), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(wide, narrow, 3, stride=2, padding=1), nn.ReLU(), nn.MaxPool2d(2, stride=1)),
    )
    code = encoder(torch.zeros(1, *image_shape)).shape[1:]
    decoder = nn.Sequential(
        nn.Unflatten(1, code),
        *(nn.ConvTranspose2d(narrow, wide, 3, stride=2), nn.ReLU()),
        *(nn.ConvTranspose2d(wide, narrow, 5, stride=3, padding=1), nn.ReLU()),
        nn.ConvTranspose2d(narrow, depth, 2, stride=2, padding=1),
        nn.Upsample(tuple(sides), mode="bilinear"),  # changes nothing at 64x64
    )
    return encoder.append(nn.Flatten()), decoder


def _dense(widths: Sequence[int]) -> nn.Sequential:
    """Build linear layers with a ReLU between each two."""
    layers = nn.Sequential()
    for inputs, outputs in itertools.pairwise(widths):
        layers.extend([nn.Linear(inputs, outputs), nn.ReLU(inplace=True)])
    del layers[-1]
    return layers
