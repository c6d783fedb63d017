"""RandAugment (Cubuk et al. 2020), with SCAN's operations and ranges, for a whole batch."""

import math
from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional as F

from datamodules.augmentation.photometric import blend, luma, solarise, uniform

ROTATION, SHEAR, SHIFT = math.radians(30), 0.1, 0.2  # the shift is in halves of the side
GEOMETRIC = 6  # a rotation, two shears, two shifts, and no change


def rand_augment(images: Tensor, operations: int) -> Tensor:
    """Apply that many of the fourteen operations to each image, each at a random strength."""
    for _ in range(operations):
        chosen = uniform(images, 0, len(PHOTOMETRIC) + GEOMETRIC).floor()
        strength = uniform(images, 0, 1)
        changed = _warp(images, chosen - len(PHOTOMETRIC), 2 * strength - 1)
        for place, operation in enumerate(PHOTOMETRIC):
            changed = operation(images, strength).where(chosen == place, changed)
        images = changed
    return images


def _warp(images: Tensor, kind: Tensor, amount: Tensor) -> Tensor:
    angle, shear_x, shear_y, x, y = (
        (limit * amount * (kind == place)).flatten()
        for place, limit in enumerate([ROTATION, SHEAR, SHEAR, SHIFT, SHIFT])
    )
    cos, sin = angle.cos(), angle.sin()
    matrix = torch.stack([cos, shear_x - sin, x, shear_y + sin, cos, y], dim=1).view(-1, 2, 3)
    grid = F.affine_grid(matrix, list(images.shape), align_corners=False)
    return F.grid_sample(images, grid.to(images.dtype), mode="nearest", align_corners=False)


def _autocontrast(images: Tensor, _: Tensor) -> Tensor:
    low, high = images.amin((2, 3), keepdim=True), images.amax((2, 3), keepdim=True)
    return ((images - low) / (high - low)).where(high > low, images)


def _equalise(images: Tensor, _: Tensor) -> Tensor:
    from torchvision.transforms.v2.functional import equalize

    return equalize(images)


def _posterise(images: Tensor, strength: Tensor) -> Tensor:
    """Reduce the images to between four and seven bits."""
    step = 2 ** (4 * strength).ceil()
    return (255 * images / step).floor() * step / 255


def _smoothed(images: Tensor) -> Tensor:
    around = F.avg_pool2d(F.pad(images, [1, 1, 1, 1], mode="replicate"), 3, stride=1)
    return (9 * around + 4 * images) / 13


def _towards(other: Callable[[Tensor], Tensor]) -> Callable[[Tensor, Tensor], Tensor]:
    return lambda images, strength: blend(images, other(images), 0.05 + 0.9 * strength)


PHOTOMETRIC: list[Callable[[Tensor, Tensor], Tensor]] = [
    _autocontrast,
    _equalise,
    _posterise,
    solarise,
    _towards(torch.zeros_like),  # brightness
    _towards(lambda images: luma(images).mean((2, 3), keepdim=True)),  # contrast
    _towards(luma),  # colour
    _towards(_smoothed),  # sharpness
]
