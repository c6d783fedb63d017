"""Normalises the slant and the size of handwriting, by its moments."""

import torch
from torch import Tensor
from torch.nn import functional as F

TINY = 1e-6
# The ink's standard deviation across and down, in half sides: about that of an upright MNIST digit.
USUAL_WIDTH, USUAL_HEIGHT = 0.29, 0.41


def deskewed(images: Tensor) -> Tensor:
    """Move the centre of mass to the middle, and shear until x and y are uncorrelated."""
    ink, x, y = _ink(images)
    mean_x, mean_y = ink.sum(1) @ x, ink.sum(2) @ y
    covariance = (ink @ x) @ y - mean_x * mean_y
    slant = covariance / (ink.sum(2) @ y.square() - mean_y.square()).clamp_min(TINY)
    one, zero = torch.ones_like(slant), torch.zeros_like(slant)
    return _resampled(images, one, slant, mean_x, zero, one, mean_y)


def size_normalised(images: Tensor) -> Tensor:
    """Centre each shape, and scale it to the usual height.

    Its width goes only half of the way, in logarithms, so that a thin shape stays thin.
    """
    ink, x, y = _ink(images)
    mean_x, mean_y = ink.sum(1) @ x, ink.sum(2) @ y
    width = (ink.sum(1) @ x.square() - mean_x.square()).clamp_min(TINY).sqrt()
    height = (ink.sum(2) @ y.square() - mean_y.square()).clamp_min(TINY).sqrt()
    across, down, zero = (width / USUAL_WIDTH).sqrt(), height / USUAL_HEIGHT, 0 * width
    return _resampled(images, across, zero, mean_x, zero, down, mean_y)


def _ink(images: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Return each pixel's share of its image's mass, each column's x, and each row's y."""
    places = (torch.arange(side, device=images.device) for side in images.shape[2:])
    y, x = (((place * 2 + 1) / len(place) - 1).to(images) for place in places)
    ink = images.sum(1)
    return ink / ink.sum((1, 2), keepdim=True).clamp_min(TINY), x, y


def _resampled(images: Tensor, *entries: Tensor) -> Tensor:
    """Warp images by the 2x3 matrices that move the sampling grid, given entry by entry."""
    matrix = torch.stack(entries, dim=1).view(-1, 2, 3)
    grid = F.affine_grid(matrix, list(images.shape), align_corners=False)
    return F.grid_sample(images, grid, align_corners=False)
