"""Affine poses.

A pose is the 2x3 matrix [[a, b, x], [c, d, y]] that takes a capsule's coordinates to its
parent's, both in [-1, 1]. Its six entries lie along a tensor's *first* dimension, so that
each is one contiguous block and no product of tiny matrices is needed.
"""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

SMALLEST_DETERMINANT = 1e-8


def from_raw(raw: Tensor) -> Tensor:
    """Turn six unbounded values into shear . scale . rotation, and a shift."""
    scale_x, scale_y = raw[:2].sigmoid() + 0.01
    angle = 2 * math.pi * raw[2]
    shear, x, y = (5 * raw[3:]).tanh()
    cos, sin = angle.cos(), angle.sin()
    c, d = scale_y * sin, scale_y * cos
    return torch.stack([scale_x * cos + shear * c, shear * d - scale_x * sin, x, c, d, y])


def compose(outer: Tensor | Sequence[Any], inner: Tensor | Sequence[Any]) -> Tensor:
    """Compose the pose that applies `inner`, then `outer`. One may be six plain numbers."""
    a, b, x, c, d, y = outer
    e, f, u, g, h, v = inner
    top = [a * e + b * g, a * f + b * h, a * u + b * v + x]
    bottom = [c * e + d * g, c * f + d * h, c * u + d * v + y]
    return torch.stack(top + bottom)


def shifted(pose: Tensor, x: Tensor, y: Tensor) -> Tensor:
    a, b, own_x, c, d, own_y = pose
    return torch.stack([a, b, own_x + x, c, d, own_y + y])


def invert(pose: Tensor) -> Tensor:
    """Invert a pose. The result stays finite for a pose that flattens its template to a line."""
    a, b, x, c, d, y = pose
    determinant = a * d - b * c
    determinant = determinant.where(determinant.abs() > SMALLEST_DETERMINANT, SMALLEST_DETERMINANT)
    return torch.stack([d, -b, b * y - d * x, -c, a, c * x - a * y]) / determinant
