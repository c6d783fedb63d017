"""Sets handwriting upright, by its moments."""

import torch
from torch import Tensor
from torch.nn import functional as F

TINY = 1e-6


def deskewed(images: Tensor) -> Tensor:
    """Move the centre of mass to the middle, and shear until x and y are uncorrelated."""
    places = (torch.arange(side, device=images.device) for side in images.shape[2:])
    y, x = (((each * 2 + 1) / len(each) - 1).to(images) for each in places)
    ink = images.sum(1)
    ink = ink / ink.sum((1, 2), keepdim=True).clamp_min(TINY)
    mean_x, mean_y = ink.sum(1) @ x, ink.sum(2) @ y
    covariance = (ink @ x) @ y - mean_x * mean_y
    slant = covariance / (ink.sum(2) @ y.square() - mean_y.square()).clamp_min(TINY)
    one, zero = torch.ones_like(slant), torch.zeros_like(slant)
    matrix = torch.stack([one, slant, mean_x, zero, one, mean_y], dim=1).view(-1, 2, 3)
    grid = F.affine_grid(matrix, list(images.shape), align_corners=False)
    return F.grid_sample(images, grid, align_corners=False)
