"""The image likelihood through a kernel: the inputs that both kernels read, and the CPU's call."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable
from torch.nn import functional as F

from lightning_modules.scae import poses
from lightning_modules.scae.cpu_kernel import likelihoods_and_gradients
from lightning_modules.scae.scene import Scene, log_normaliser
from lightning_modules.shared.kernels import launch

# A fixed number, so that sums are taken in the same order on any number of threads.
CHUNKS = 16
# The kernel adds densities, not their logarithms, so they must stay within float32.
LARGEST_EXPONENT = 80.0

Kernel = Callable[[list[Tensor], float, bool], list[Tensor]]


def can_fuse(scene: Scene) -> bool:
    """Return whether the CPU kernel can take this scene: on the CPU, in float32 and in range."""
    if scene.pose.device.type != "cpu" or scene.pose.dtype != torch.float32:
        return False
    largest_logit = scene.masks.abs().max().maximum(scene.background_logit)
    in_range = largest_logit + 0.5 / scene.sigma**2 < LARGEST_EXPONENT
    return bool(in_range & scene.pose.isfinite().all())


@torch.compiler.disable
def fused_log_likelihood(scene: Scene, images: Tensor) -> Tensor:
    """Compute `dense_log_likelihood` by the CPU kernel. `images` get no gradient."""
    return through_kernel(_launch, scene, images, scene.presence, scene.background_logit.exp())


def through_kernel(
    kernel: Kernel, scene: Scene, images: Tensor, presence: Tensor, ground_weight: Tensor
) -> Tensor:
    """Compute the mean log-likelihood by a kernel that finds the gradients with the value.

    Args:
        kernel: Takes the images and the five inputs below, sigma, and whether masks are alpha.
            It returns the summed log-likelihood, and its gradient in each of the five.
        scene: The parts, placed over the background.
        images: (B, C, H, W) in [0, 1].
        presence: The parts' presences, (B, M), on the scale that the kernel takes.
        ground_weight: The background's weight, on that scale too.
    """
    batch, channels, height, width = images.shape
    tables, colours = cell_tables(scene), scene.colours.transpose(1, 2)
    background = torch.stack([scene.background, ground_weight.expand(channels)], dim=1)
    inputs = tables, colours, pixels_to_cells(scene, height, width), presence, background
    detached = [tensor.detach().contiguous() for tensor in (images, *inputs)]
    total = _KnownGradients.apply(*kernel(detached, scene.sigma, scene.masks_are_alpha), *inputs)
    return total / batch - channels * height * width * log_normaliser(scene.sigma)


class _KnownGradients(torch.autograd.Function):
    """Ties a value to its inputs, given the value, its gradients and then those inputs."""

    @staticmethod
    def forward(ctx: Any, total: Tensor, *tensors: Tensor) -> Tensor:
        ctx.save_for_backward(*tensors[: len(tensors) // 2])
        return total.clone()

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        scaled = [upstream * gradient for gradient in ctx.saved_tensors]
        return None, *[None] * len(scaled), *scaled


def _launch(inputs: list[Tensor], sigma: float, alpha: bool) -> list[Tensor]:
    """Run the CPU kernel, and add up what its chunks found."""
    images, tables, *of_parts, _ = inputs
    (batch, channels, height, width), shared = images.shape, len(tables) == 1
    likelihoods = images.new_empty(batch, channels, height * width)
    d_tables = images.new_zeros(min(batch, CHUNKS) if shared else batch, *tables.shape[1:])
    d_parts = [images.new_zeros(tensor.shape) for tensor in of_parts]
    d_background = images.new_empty(batch, channels, 2)
    outputs = likelihoods, d_tables, *d_parts, d_background
    launch(likelihoods_and_gradients, *inputs, np.float32(1 / sigma**2), alpha, *outputs)
    d_tables = d_tables.sum(0, keepdim=True) if shared else d_tables
    return [likelihoods.log().sum(), d_tables, *d_parts, d_background.sum(0)]


def cell_tables(scene: Scene) -> Tensor:
    """Tabulate four coefficients of the template and of the mask: (1 or B, C, M, cells, 8)."""
    templates = scene.templates.transpose(1, 2)
    masks = scene.masks.unsqueeze(1).expand_as(templates)
    return torch.cat([_cell_table(templates), _cell_table(masks)], dim=-1)


def pixels_to_cells(scene: Scene, height: int, width: int) -> Tensor:
    """Compute the affine map from a pixel's column and row to the cell table, (B, M, 6)."""
    half = scene.templates.shape[-1] / 2
    from_pixels = 2 / width, 0, 1 / width - 1, 0, 2 / height, 1 / height - 1
    to_cells = half, 0, half + 0.5, 0, half, half + 0.5
    to_template = poses.compose(poses.invert(scene.pose), from_pixels)
    return poses.compose(to_cells, to_template).permute(1, 2, 0)


def _cell_table(maps: Tensor) -> Tensor:
    """Compute bilinear coefficients of zero-padded maps: (..., n, n) -> (..., (n+1)^2, 4)."""
    padded = F.pad(maps, [1, 1, 1, 1])
    across, down = padded.diff(dim=-1), padded.diff(dim=-2)
    coefficients = [padded[..., :-1, :-1], across[..., :-1, :], down[..., :-1], down.diff(dim=-1)]
    return torch.stack(coefficients, dim=-1).flatten(-3, -2)
