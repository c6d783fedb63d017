"""Renders volumes, by summing the density that each ray crosses.

A volume fills the ball of radius 1. The camera looks along -z with +y up, and its frame spans -1
to 1 where z is 0. `perspective` is 1 over its distance.
"""

import math
from typing import Any

import numpy as np
import torch
from numba import float32, njit, prange
from torch import Tensor
from torch.autograd.function import once_differentiable
from torch.nn import functional as F

from lightning_modules.shared.kernels import OPTIONS, launch
from lightning_modules.volumes.lanes import LANES, larger, load, splat, store

MARGIN = 3  # empty cells around the grid, so that the kernel checks no bound
CHUNKS = 4  # a fixed number, so that sums are taken in the same order on any number of threads
POINTS_AT_ONCE = 2**21
SKIN = 1.5  # a ray's front is the mean place of this much of the density that it crosses first


def counting(count: int, like: Tensor) -> Tensor:
    return torch.arange(count, dtype=like.dtype, device=like.device)


def cell_centres(side: int, like: Tensor) -> Tensor:
    return (2 * counting(side, like) + 1) / side - 1


def squared_radii(side: int, like: Tensor) -> Tensor:
    squares = cell_centres(side, like).square()
    return squares[:, None, None] + squares[:, None] + squares


def plain_depths(density: Tensor, rotations: Tensor, perspective: Tensor) -> tuple[Tensor, Tensor]:
    """Render K volumes, (K, z, y, x), from D cameras, which are rotations to the camera's axes.

    Returns:
        The density along each ray, and the z of the front that it meets, which has no gradient.
        Each is (D, K, rows, columns).
    """
    side = density.shape[-1]
    line = cell_centres(side, density)
    down, across, z = torch.meshgrid(line, line, line.flip(0), indexing="ij")
    width = 1 - perspective * z
    points = torch.stack([across * width, -down * width, z], -1).view(-1, 3)
    depths, fronts = [], []
    for some in rotations.split(max(1, POINTS_AT_ONCE // side**3)):
        grid = (points @ some).view(1, len(some), side * side, side, 3)
        crossed = F.grid_sample(density[None], grid, align_corners=False)[0]
        depths.append(crossed.sum(-1))
        stopped = crossed.detach().cumsum(-1).clamp_max(SKIN)
        fronts.append(stopped.diff(prepend=0 * stopped[..., :1]) @ line.flip(0))
    depth, front = (
        torch.cat(parts, 1).transpose(0, 1).unflatten(-1, (side, side))
        for parts in (depths, fronts)
    )
    return depth, _mean_front(front, depth)


def _mean_front(summed: Tensor, depths: Tensor) -> Tensor:
    return summed / depths.detach().clamp(1e-2, SKIN)


@torch.compiler.disable
def fused_depths(density: Tensor, rotations: Tensor, perspective: Tensor) -> tuple[Tensor, Tensor]:
    """Compute `plain_depths` on a CPU. Only `density`, 0 outside the ball, gets a gradient.

    All volumes lie side by side in one grid, so a ray is followed once for sixteen of them.
    """
    groups = (_Depths.apply(group, rotations, float(perspective)) for group in density.split(LANES))
    depths, fronts = (torch.cat(parts, 1) for parts in zip(*groups, strict=True))
    return depths, _mean_front(fronts, depths)


class _Depths(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, density: Tensor, rotations: Tensor, perspective: float
    ) -> tuple[Tensor, Tensor]:
        count, side = density.shape[:2]
        cells = F.pad(density.permute(1, 2, 3, 0), [0, LANES - count, *[MARGIN] * 6]).contiguous()
        rays = density.new_empty(2, len(rotations), side, side, LANES)
        ctx.camera = rotations.contiguous(), np.float32(perspective)
        launch(_trace, False, cells[None], *ctx.camera, *rays)
        depths, fronts = (found[..., :count].permute(0, 3, 1, 2).contiguous() for found in rays)
        ctx.mark_non_differentiable(fronts)
        return depths, fronts

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, upstream: Tensor, _: Tensor) -> tuple[Tensor, None, None]:
        count, side = upstream.shape[1:3]
        of_rays = F.pad(upstream.permute(0, 2, 3, 1), [0, LANES - count]).contiguous()
        cells = upstream.new_zeros(CHUNKS, *[side + 2 * MARGIN] * 3, LANES)
        launch(_trace, True, cells, *ctx.camera, of_rays, of_rays)
        inner = slice(MARGIN, -MARGIN)
        return cells[:, inner, inner, inner, :count].sum(0).permute(3, 0, 1, 2), None, None


@njit(parallel=True, **OPTIONS)
def _trace(
    backward: bool, cells: Any, rotations: Any, perspective: float, rays: Any, fronts: Any
) -> None:
    """Sum `cells[0]` into `rays` and `fronts`, or spread `rays` back over each chunk's cells."""
    for chunk in prange(CHUNKS):
        own = cells[np.int64(chunk) % len(cells)]
        for view in range(chunk, len(rotations), CHUNKS):
            if not backward or rays[view].any():  # no image may have drawn this direction
                _trace_view(backward, own, rotations[view], perspective, rays[view], fronts[view])


@njit(**OPTIONS)
def _trace_view(
    backward: bool, cells: Any, rotation: Any, perspective: float, rays: Any, fronts: Any
) -> None:
    side = len(rays)
    row, plane = side + 2 * MARGIN, (side + 2 * MARGIN) ** 2
    half, middle = float32(side / 2), float32(side / 2 - 0.5 + MARGIN)
    reach = 1 + math.sqrt(3) / half  # of a cell within the ball
    for pixel in range(side * side):
        u, v = (pixel % side + 0.5) / half - 1, 1 - (pixel // side + 0.5) / half
        # The ray is (u, v, 0) + z (-u p, -v p, 1). These bound the steps that lie within reach.
        square = u * u + v * v
        a, b = 1 + square * perspective**2, square * perspective
        discriminant = b * b - a * (square - reach * reach)
        root = math.sqrt(max(discriminant, 0))
        first = max(0, math.ceil(((b - root) / a + 1) * half - 0.5))
        end = min(side, math.floor(((b + root) / a + 1) * half + 0.5)) if discriminant > 0 else 0
        x0, dx = _along(rotation, 0, u, v, perspective, half, middle)
        y0, dy = _along(rotation, 1, u, v, perspective, half, middle)
        z0, dz = _along(rotation, 2, u, v, perspective, half, middle)
        value = load(rays, pixel) if backward else splat(0)
        front, left = splat(0), splat(SKIN)  # of the skin, what the ray has yet to cross
        for step in range(end - 1, first - 1, -1):
            x, y, z = x0 + float32(step) * dx, y0 + float32(step) * dy, z0 + float32(step) * dz
            at = int(z) * plane + int(y) * row + int(x)
            s, t = splat(x - float32(int(x))), splat(y - float32(int(y)))
            w = splat(z - float32(int(z)))
            if backward:
                far = value * w
                _spread(cells, at, row, s, t, value - far)
                _spread(cells, at + plane, row, s, t, far)
            else:
                near = _bilinear(cells, at, row, s, t)
                value = value + (near + w * (_bilinear(cells, at + plane, row, s, t) - near))
                before, left = left, larger(splat(SKIN) - value, splat(0))
                front = front + (before - left) * splat((float32(step) + 0.5) / half - 1)
        if not backward:
            store(rays, pixel, value)
            store(fronts, pixel, front)


@njit(inline="always", **OPTIONS)
def _along(
    rotation: Any, axis: int, u: float, v: float, perspective: float, half: float, middle: float
) -> tuple[float, float]:
    """Return one coordinate of a ray's first step, in cells, and its change with each step."""
    in_frame = u * rotation[0, axis] + v * rotation[1, axis]
    change = rotation[2, axis] - perspective * in_frame
    return float32(middle + half * in_frame + (0.5 - half) * change), float32(change)


@njit(inline="always", **OPTIONS)
def _bilinear(cells: Any, at: int, row: int, s: Any, t: Any) -> Any:
    low, high = load(cells, at), load(cells, at + row)
    low, high = low + s * (load(cells, at + 1) - low), high + s * (load(cells, at + row + 1) - high)
    return low + t * (high - low)


@njit(inline="always", **OPTIONS)
def _spread(cells: Any, at: int, row: int, s: Any, t: Any, value: Any) -> None:
    high = value * t
    low = value - high
    store(cells, at, load(cells, at) + (low - low * s))
    store(cells, at + 1, load(cells, at + 1) + low * s)
    store(cells, at + row, load(cells, at + row) + (high - high * s))
    store(cells, at + row + 1, load(cells, at + row + 1) + high * s)
