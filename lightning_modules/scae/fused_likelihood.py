"""The image likelihood through the CPU kernel, as a differentiable function."""

from typing import Any

import numba
import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable
from torch.nn import functional as F

from lightning_modules.scae import poses
from lightning_modules.scae.cpu_kernel import likelihoods_and_gradients
from lightning_modules.scae.scene import Scene, log_normaliser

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


def fused_log_likelihood(scene: Scene, images: Tensor) -> Tensor:
    """The same value and gradients as `dense_log_likelihood`; `images` get no gradient."""
    batch, channels, height, width = images.shape
    templates = scene.templates.transpose(1, 2)  # (1 or B, C, M, h, w)
    masks = scene.masks.unsqueeze(1).expand_as(templates)
    background_weight = scene.background_logit.exp().expand(channels)
    total = _SummedLogLikelihood.apply(
        images,
        torch.cat([_cell_table(templates), _cell_table(masks)], dim=-1),
        scene.colours.transpose(1, 2),
        _pixels_to_cells(scene.pose, height, width, templates.shape[-1]),
        scene.presence,
        torch.stack([scene.background, background_weight], dim=1),
        scene.sigma,
        scene.masks_are_alpha,
    )
    return total / batch - channels * height * width * log_normaliser(scene.sigma)


def _cell_table(maps: Tensor) -> Tensor:
    """Bilinear coefficients of each cell of zero-padded maps: (..., n, n) -> (..., (n+1)^2, 4)."""
    padded = F.pad(maps, [1, 1, 1, 1])
    across, down = padded.diff(dim=-1), padded.diff(dim=-2)
    coefficients = [padded[..., :-1, :-1], across[..., :-1, :], down[..., :-1], down.diff(dim=-1)]
    return torch.stack(coefficients, dim=-1).flatten(-3, -2)


def _pixels_to_cells(pose: Tensor, height: int, width: int, template_size: int) -> Tensor:
    """The affine map from a pixel's column and row to a place in the cell table, (B, M, 6)."""
    half = template_size / 2
    from_pixels = pose.new_tensor([2 / width, 0, 1 / width - 1, 0, 2 / height, 1 / height - 1])
    to_cells = pose.new_tensor([half, 0, half + 0.5, 0, half, half + 0.5])
    return poses.compose(to_cells, poses.compose(poses.invert(pose), from_pixels)).permute(1, 2, 0)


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
        threads = torch.get_num_threads()
        numba.set_num_threads(min(threads, numba.config.NUMBA_NUM_THREADS))
        likelihoods_and_gradients(
            *(tensor.detach().contiguous().numpy() for tensor in inputs),
            np.float32(1 / sigma**2),
            alpha,
            *(tensor.numpy() for tensor in outputs),
        )
        if torch.get_num_threads() != threads:  # Numba's start-up resets the shared OpenMP pool
            torch.set_num_threads(threads)

        d_tables = d_tables.sum(0, keepdim=True) if shared else d_tables
        ctx.save_for_backward(d_tables, *d_parts, d_background.sum(0))
        return likelihoods.log().sum()

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        return None, *(upstream * gradient for gradient in ctx.saved_tensors), None, None
