"""A scene in the form that both likelihood kernels read: tables of cells, and maps into them."""

import torch
from torch import Tensor
from torch.nn import functional as F

from lightning_modules.scae import poses
from lightning_modules.scae.scene import Scene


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
