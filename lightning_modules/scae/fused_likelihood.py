"""The image likelihood through the CPU kernel, as a differentiable function."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable
from torch.nn import functional as F

from lightning_modules.scae import poses
from lightning_modules.scae.cpu_kernel import likelihoods_and_gradients
from lightning_modules.scae.scene import Scene, log_normaliser
from lightning_modules.shared.kernels import pytorch_threads

# A fixed number, so that sums are taken in the same order on any number of threads.
CHUNKS = 16
# The kernel adds densities, not their logarithms, so they must stay within float32.
LARGEST_EXPONENT = 80.0


def can_fuse(scene: Scene) -> bool:
    """Whether the kernel can take this scene: on the CPU, in float32 and in range."""
    if scene.pose.device.type != "cpu" or scene.pose.dtype != torch.float32:
        return False
    largest_logit = scene.masks.abs().max().maximum(scene.background_logit)
    in_range = largest_logit + 0.5 / scene.sigma**2 < LARGEST_EXPONENT
    return bool(in_range & scene.pose.isfinite().all())


@torch.compiler.disable
def fused_log_likelihood(scene: Scene, images: Tensor) -> Tensor:
    """The same value and gradients as `dense_log_likelihood`; `images` get no gradient."""
    batch, channels, height, width = images.shape
    background_weight = scene.background_logit.exp().expand(channels)
    total = _SummedLogLikelihood.apply(
        images,
        cell_tables(scene),
        scene.colours.transpose(1, 2),
        pixels_to_cells(scene, height, width),
        scene.presence,
        torch.stack([scene.background, background_weight], dim=1),
        scene.sigma,
        scene.masks_are_alpha,
    )
    return total / batch - channels * height * width * log_normaliser(scene.sigma)


class _SummedLogLikelihood(torch.autograd.Function):
    """The kernel finds the gradients with the value, so `backward` only scales them."""

    @staticmethod
    def forward(
        ctx: Any,
        images: Tensor,
        tables: Tensor,
        colours: Tensor,
        to_cell: Tensor,
        presence: Tensor,
        background: Tensor,
        sigma: float,
        alpha: bool,
    ) -> Tensor:
        batch, channels, height, width = images.shape
        shared = len(tables) == 1
        likelihoods = images.new_empty(batch, channels, height * width)
        d_tables = images.new_zeros(min(batch, CHUNKS) if shared else batch, *tables.shape[1:])
        d_parts = [images.new_zeros(part.shape) for part in (colours, to_cell, presence)]
        d_background = images.new_empty(batch, channels, 2)

        inputs = images, tables, colours, to_cell, presence, background
        outputs = likelihoods, d_tables, *d_parts, d_background
        with pytorch_threads():
            likelihoods_and_gradients(
                *(tensor.detach().contiguous().numpy() for tensor in inputs),
                np.float32(1 / sigma**2),
                alpha,
                *(tensor.numpy() for tensor in outputs),
            )

        d_tables = d_tables.sum(0, keepdim=True) if shared else d_tables
        ctx.save_for_backward(d_tables, *d_parts, d_background.sum(0))
        return likelihoods.log().sum()

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        return None, *(upstream * gradient for gradient in ctx.saved_tensors), None, None


def cell_tables(scene: Scene) -> Tensor:
    """Four coefficients of the template and four of the mask: (1 or B, C, M, cells, 8)."""
    templates = scene.templates.transpose(1, 2)
    masks = scene.masks.unsqueeze(1).expand_as(templates)
    return torch.cat([_cell_table(templates), _cell_table(masks)], dim=-1)


def pixels_to_cells(scene: Scene, height: int, width: int) -> Tensor:
    """The affine map from a pixel's column and row to a place in the cell table, (B, M, 6)."""
    half = scene.templates.shape[-1] / 2
    from_pixels = 2 / width, 0, 1 / width - 1, 0, 2 / height, 1 / height - 1
    to_cells = half, 0, half + 0.5, 0, half, half + 0.5
    to_template = poses.compose(poses.invert(scene.pose), from_pixels)
    return poses.compose(to_cells, to_template).permute(1, 2, 0)


def _cell_table(maps: Tensor) -> Tensor:
    """Bilinear coefficients of each cell of zero-padded maps: (..., n, n) -> (..., (n+1)^2, 4)."""
    padded = F.pad(maps, [1, 1, 1, 1])
    across, down = padded.diff(dim=-1), padded.diff(dim=-2)
    coefficients = [padded[..., :-1, :-1], across[..., :-1, :], down[..., :-1], down.diff(dim=-1)]
    return torch.stack(coefficients, dim=-1).flatten(-3, -2)
