"""A trained method as an ordinary network from images to features."""

import copy

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from datamodules.preparation import Preparation
from datamodules.preparation.tensors import TensorPreparation
from lightning_modules.method import Method


class Encoder(nn.Module):
    """A copy of a method's network, behind the preparation of its pixels.

    It takes (B, 1 or 3, H, W), as bytes or floats in [0, 1], and gives (B, D).
    """

    def __init__(self, method: Method, preparation: Preparation) -> None:
        super().__init__()
        self.preparation = TensorPreparation(preparation)
        self.framed_size = preparation.shape[1:] if preparation.framed else None
        self.network = _Embedding(copy.deepcopy(method).eval())
        self.eval()

    def forward(self, images: Tensor) -> Tensor:
        pixels = self.preparation(images)
        if self.framed_size and torch.compiler.is_exporting():
            # An export keeps only its example's branch, so the graph itself must choose by size.
            framed = self.preparation(F.interpolate(images, self.framed_size))
            size = torch.stack([pixels.new_full((), side) for side in images.shape[2:]])
            pixels = torch.where((size == size.new_tensor(self.framed_size)).all(), framed, pixels)
        weight = next(self.network.parameters(), pixels)
        return self.network(pixels.to(weight.dtype))


class _Embedding(nn.Module):
    """A plain module that holds a method's layers, so that no LightningModule is among them."""

    def __init__(self, method: Method) -> None:
        super().__init__()
        for registry in "_modules", "_parameters", "_buffers":  # shared, so `to` moves both
            vars(self)[registry] = vars(method)[registry]
        self.embed = method.embed

    def forward(self, pixels: Tensor) -> Tensor:
        return self.embed(pixels)
