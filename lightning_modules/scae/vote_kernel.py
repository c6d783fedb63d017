"""A Numba kernel for the distance from each vote to its part's pose, and its gradients.

It does the work of `poses.from_raw` and `poses.compose` without a tensor for each of their steps.
Images lie along the last axis. `LANES` of them at a time are copied into one scratch array, whose
rows the compiler can see not to overlap, so that it vectorises the loops.
"""

import math
from typing import Any

import numpy as np
import torch
from numba import float32, njit, prange
from torch import Tensor
from torch.autograd.function import once_differentiable

from lightning_modules.scae.cpu_kernel import Floats
from lightning_modules.shared.kernels import OPTIONS, cos_and_sin, launch, sigmoid, step

LANES = 64
# Where the groups of six rows start in the scratch array, and then the single row of distances.
RAW, OBJECT, PART, D_RAW, D_OBJECT, DISTANCE = (6 * LANES * group for group in range(6))


@torch.compiler.disable
def fused_distances(raw: Tensor, object_pose: Tensor, part_pose: Tensor) -> Tensor:
    """Compute the squared distance from each vote to its part's pose, (K, M, B).

    The inputs are (K, 6, M, B), (K, 6, B) and (M, 6, B). The last gets no gradient.
    """
    return _Distances.apply(raw.contiguous(), object_pose.contiguous(), part_pose.contiguous())


class _Distances(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, raw: Tensor, object_pose: Tensor, part_pose: Tensor) -> Tensor:
        ctx.save_for_backward(raw, object_pose, part_pose)
        distances = torch.empty_like(raw[:, 0], memory_format=torch.contiguous_format)
        launch(_kernel, False, raw, object_pose, part_pose, distances, raw[:0], object_pose[:0])
        return distances

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        d_raw, d_object = map(torch.empty_like, ctx.saved_tensors[:2])
        launch(_kernel, True, *ctx.saved_tensors, upstream.contiguous(), d_raw, d_object)
        return d_raw, d_object, None


@step
def _get(rows: Floats, at: int) -> tuple[float, float, float, float, float, float]:
    return (
        rows[at], rows[at + LANES], rows[at + 2 * LANES],
        rows[at + 3 * LANES], rows[at + 4 * LANES], rows[at + 5 * LANES],
    )  # fmt: skip


@step
def _tanh_of_five(x: float) -> float:
    return float32(2) * sigmoid(float32(10) * x) - float32(1)


@step
def _one_vote(rows: Floats, i: int, backward: bool) -> None:
    """Compute one vote's distance, or its gradients.

    The vote is [[a, b, x], [c, d, y]] . [[e, f, u], [g, h, v]].
    """
    one, five, least = float32(1), float32(5), float32(0.01)
    raw, wanted = _get(rows, RAW + i), _get(rows, PART + i)
    a, b, x, c, d, y = _get(rows, OBJECT + i)
    wide, tall = sigmoid(raw[0]), sigmoid(raw[1])
    cos, sin = cos_and_sin(raw[2])
    shear, u, v = _tanh_of_five(raw[3]), _tanh_of_five(raw[4]), _tanh_of_five(raw[5])
    g, h = (tall + least) * sin, (tall + least) * cos
    e, f = (wide + least) * cos + shear * g, shear * h - (wide + least) * sin
    miss_e, miss_g = a * e + b * g - wanted[0], c * e + d * g - wanted[3]
    miss_f, miss_h = a * f + b * h - wanted[1], c * f + d * h - wanted[4]
    miss_u, miss_v = a * u + b * v + x - wanted[2], c * u + d * v + y - wanted[5]
    if not backward:
        top = miss_e * miss_e + miss_f * miss_f + miss_u * miss_u
        rows[DISTANCE + i] = top + miss_g * miss_g + miss_h * miss_h + miss_v * miss_v
        return

    scale = float32(2) * rows[DISTANCE + i]
    rows[D_OBJECT + i] += scale * (miss_e * e + miss_f * f + miss_u * u)
    rows[D_OBJECT + LANES + i] += scale * (miss_e * g + miss_f * h + miss_u * v)
    rows[D_OBJECT + 2 * LANES + i] += scale * miss_u
    rows[D_OBJECT + 3 * LANES + i] += scale * (miss_g * e + miss_h * f + miss_v * u)
    rows[D_OBJECT + 4 * LANES + i] += scale * (miss_g * g + miss_h * h + miss_v * v)
    rows[D_OBJECT + 5 * LANES + i] += scale * miss_v
    d_e, d_f = a * miss_e + c * miss_g, a * miss_f + c * miss_h
    d_g, d_h = b * miss_e + d * miss_g, b * miss_f + d * miss_h
    d_tall = (d_g + shear * d_e) * sin + (d_h + shear * d_f) * cos
    d_angle = d_e * f - d_f * e + d_g * h - d_h * g
    rows[D_RAW + i] = scale * (d_e * cos - d_f * sin) * wide * (one - wide)
    rows[D_RAW + LANES + i] = scale * d_tall * tall * (one - tall)
    rows[D_RAW + 2 * LANES + i] = scale * d_angle * float32(2 * math.pi)
    rows[D_RAW + 3 * LANES + i] = scale * (d_e * g + d_f * h) * five * (one - shear * shear)
    rows[D_RAW + 4 * LANES + i] = scale * (a * miss_u + c * miss_v) * five * (one - u * u)
    rows[D_RAW + 5 * LANES + i] = scale * (b * miss_u + d * miss_v) * five * (one - v * v)


@step
def _copy(source: Floats, start: int, target: Floats, place: int, count: int) -> None:
    for i in range(np.uint64(count)):
        target[np.uint64(place) + i] = source[np.uint64(start) + i]


@njit(parallel=True, **OPTIONS)
def _kernel(
    backward: bool,
    raw: Floats,
    object_pose: Floats,
    part_pose: Floats,
    distances: Floats,  # out; or, going backward, their gradients
    d_raw: Floats,  # out, going backward
    d_object: Floats,  # out, going backward
) -> None:
    objects, _, parts, batch = raw.shape
    for k in prange(objects):
        rows = np.zeros(DISTANCE + LANES, np.float32)
        for first in range(0, batch, LANES):
            count = min(LANES, batch - first)
            rows[D_OBJECT:DISTANCE] = 0
            for n in range(6):
                _copy(object_pose[k, n], first, rows, OBJECT + n * LANES, count)
            for m in range(parts):
                for n in range(6):
                    _copy(raw[k, n, m], first, rows, RAW + n * LANES, count)
                    _copy(part_pose[m, n], first, rows, PART + n * LANES, count)
                if backward:
                    _copy(distances[k, m], first, rows, DISTANCE, count)
                    for i in range(LANES):
                        _one_vote(rows, i, True)
                    for n in range(6):
                        _copy(rows, D_RAW + n * LANES, d_raw[k, n, m], first, count)
                else:
                    for i in range(LANES):
                        _one_vote(rows, i, False)
                    _copy(rows, DISTANCE, distances[k, m], first, count)
            for n in range(6 if backward else 0):
                _copy(rows, D_OBJECT + n * LANES, d_object[k, n], first, count)
