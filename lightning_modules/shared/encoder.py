"""A trained method as an ordinary network from images to features."""

import copy
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from datamodules.preparation import Preparation
from datamodules.preparation.tensors import TensorPreparation


class Encoder(nn.Module):
    """A copy of a method's network, behind the preparation of its pixels.

    It takes (B, 1 or 3, H, W), as bytes or floats in [0, 1], and gives (B, D).
    """

    def __init__(self, method: nn.Module, preparation: Preparation) -> None:
        super().__init__()
        self.preparation = TensorPreparation(preparation)
        self.network = _Embedding(copy.deepcopy(method).eval())
        self.eval()

    def forward(self, images: Tensor) -> Tensor:
        exporting = torch.compiler.is_exporting()
        pixels = self._prepared_for_any_size(images) if exporting else self.preparation(images)
        weight = next(self.network.parameters(), pixels)
        return self.network(pixels.to(weight.dtype))

    def _prepared_for_any_size(self, images: Tensor) -> Tensor:
        """Prepare images with no branch on their size, of which an export would keep only one."""
        wanted, sides = self.preparation.preparation, images.shape[2:]
        factor = torch.sym_max(1, torch.sym_min(*sides) // wanted.working_side)
        values = images if images.is_floating_point() else images.float()
        rows, columns = (_block_means(side, factor).to(values) for side in sides)
        reduced = rows @ values @ columns.T
        reduced = reduced if images.is_floating_point() else reduced.round()
        pixels = self.preparation(reduced.to(images.dtype))
        if not wanted.framed:
            return pixels
        framed = self.preparation(F.interpolate(images, wanted.shape[1:]))
        size = torch.stack([pixels.new_full((), side) for side in sides])
        return torch.where((size == size.new_tensor(wanted.shape[1:])).all(), framed, pixels)


def _block_means(side: int, factor: Any) -> Tensor:
    """The matrix that replaces each `factor` pixels of a side by their mean."""
    blocks = torch.arange((side + factor - 1) // factor)
    members = (blocks[:, None] == torch.arange(side) // factor).float()
    return members / members.sum(1, keepdim=True)


class _Embedding(nn.Module):
    """A plain module that holds a method's layers, so that no LightningModule is among them."""

    def __init__(self, method: Any) -> None:
        super().__init__()
        for registry in "_modules", "_parameters", "_buffers":  # shared, so `to` moves both
            vars(self)[registry] = vars(method)[registry]
        self.embed = method.embed

    def forward(self, pixels: Tensor) -> Tensor:
        return self.embed(pixels)
