"""Rotations from a volume's axes to the camera's, and the laying of an image over a view."""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

from lightning_modules.volumes.matching import Outline
from lightning_modules.volumes.projection import cell_centres, counting

RECENTRING = 0.6  # of a volume's mean offset and size is taken back in each step
GOLDEN_ANGLE = math.pi * (3 - math.sqrt(5))
LOWEST = -0.1  # the sine of an upright camera's elevation


def even_directions(count: int, like: Tensor) -> Tensor:
    """Spread cameras evenly over a Fibonacci sphere, as rotations, (count, 3, 3)."""
    places = counting(count, like) + 0.5
    return _cameras(1 - 2 * places / count, places * GOLDEN_ANGLE)


def upright_directions(count: int, like: Tensor, at_random: bool = False) -> Tensor:
    """Spread upright cameras over the upper half of the sphere about z, and a little below it."""
    start, spin = torch.rand(2, dtype=like.dtype, device=like.device) if at_random else (0.5, 0)
    places = counting(count, like) + start
    return _cameras(1 - (1 - LOWEST) * places / count, places * GOLDEN_ANGLE + 2 * math.pi * spin)


def _cameras(z: Tensor, angle: Tensor) -> Tensor:
    across = torch.stack([-angle.sin(), angle.cos(), 0 * z], 1)
    ring = (1 - z.square()).sqrt()
    towards = torch.stack([ring * angle.cos(), ring * angle.sin(), z], 1)
    return torch.stack([across, torch.linalg.cross(towards, across), towards], 1)


def random_rotation(like: Tensor) -> Tensor:
    first, second = F.normalize(torch.randn(2, 3, dtype=like.dtype, device=like.device))
    second = F.normalize(torch.linalg.cross(first, second), dim=0)
    return torch.stack([first, second, torch.linalg.cross(first, second)])


def turned(rotations: Tensor, angles: Tensor) -> Tensor:
    """Turn each camera's view clockwise in the image by its angle."""
    across, up, towards = rotations.unbind(1)
    cos, sin = angles.cos()[:, None], angles.sin()[:, None]
    return torch.stack([cos * across + sin * up, cos * up - sin * across, towards], 1)


def laid_over_views(
    layers: Tensor,
    images: Outline,
    views: Outline,
    angles: Tensor,
    rotations: Tensor,
    members: Tensor,
    side: int,
) -> tuple[Tensor, Tensor]:
    """Move each image's layers into its view's frame; also return which pixels the image shows.

    Views have `side` cells, of the size of the images' pixels. `members` is (B, K), one-hot.
    A volume could drift or grow at no cost, so it is held to its images' mean place and size.
    """
    cos, sin = angles.cos(), angles.sin()
    turn = torch.stack([cos, -sin, sin, cos], 1).view(-1, 2, 2)
    size = (images.radius / views.radius).log()
    shift = (images.centre[:, None] @ turn)[:, 0] / size.exp()[:, None] - views.centre

    shares = members / members.sum(0).clamp_min(1)
    axes = torch.stack([rotations[:, 0], -rotations[:, 1]], 1)  # a 3D offset, as it is seen
    offsets = 1.5 * shares.T @ (shift[:, None] @ axes)[:, 0]  # a view shows two thirds of one
    shift = shift - RECENTRING * (axes @ (members @ offsets)[..., None])[..., 0]
    size = size - RECENTRING * (members @ (size @ shares) - math.log(side / layers.shape[-1]))

    line = cell_centres(side, layers)
    pixels = torch.stack(torch.meshgrid(line, line, indexing="xy"), -1)
    grid = (pixels + shift[:, None, None]) @ (turn.mT * size.exp()[:, None, None])[:, None]
    laid = F.grid_sample(layers, grid, padding_mode="border", align_corners=False)
    return laid, (grid.abs().amax(-1) <= 1).to(laid)[:, None]
