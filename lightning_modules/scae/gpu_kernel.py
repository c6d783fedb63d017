"""The image likelihood and all its gradients in one Triton kernel.

A program takes a block of one image's pixels in one channel, and passes over the parts twice: to
sum each pixel's mixture, and to share out its gradient. Sums are kept as logarithms, so no scene is
out of range. The tables of cells are those that `cpu_kernel` describes.
"""

import math

import torch
import triton
import triton.language as tl
from torch import Tensor

from lightning_modules.scae.fused_likelihood import through_kernel
from lightning_modules.scae.scene import SMALLEST_WEIGHT, Scene, safe_log

PIXELS_AT_ONCE, WARPS = 64, 1  # one warp sums without shared memory; not timed on a GPU
# Images that share templates add their gradients to this many tables, so that few additions meet.
GRADIENT_TABLES = 16
TINY = tl.constexpr(SMALLEST_WEIGHT)


def triton_log_likelihood(scene: Scene, images: Tensor) -> Tensor:
    """Compute `dense_log_likelihood` by the Triton kernel. `images` get no gradient."""
    return through_kernel(_summed, scene, images, safe_log(scene.presence), scene.background_logit)


def _summed(inputs: list[Tensor], sigma: float, alpha: bool) -> list[Tensor]:
    """Run the kernel, and add up what its programs found."""
    d_tables, of_parts, of_blocks = _launch(inputs, sigma, alpha)
    d_tables = d_tables.sum(0, keepdim=True) if len(inputs[1]) == 1 else d_tables
    of_parts, of_blocks = of_parts.sum(2), of_blocks.sum((0, 2))
    d_parts = of_parts[..., 6], of_parts[..., :6].sum(1), of_parts[..., 7].sum(1)
    return [of_blocks[:, 0].sum(), d_tables, *d_parts, of_blocks[:, 1:]]


@torch.library.custom_op("uvl::scae_likelihood", mutates_args=())
def _launch(inputs: list[Tensor], sigma: float, alpha: bool) -> list[Tensor]:
    """Run the kernel as an operator, which `torch.compile` calls as it is."""
    images, tables, colours, *_ = inputs
    (batch, channels, height, width), outputs = images.shape, _outputs(inputs, sigma, alpha)
    with torch.cuda.device_of(images):
        likelihoods_and_gradients[batch * channels, outputs[1].shape[2]](
            *inputs, *outputs,
            1 / sigma**2, len(tables), len(outputs[0]), channels, height, width,
            colours.shape[2], math.isqrt(tables.shape[3]), alpha, PIXELS_AT_ONCE, num_warps=WARPS,
        )  # fmt: skip
    return outputs


@_launch.register_fake
def _outputs(inputs: list[Tensor], sigma: float, alpha: bool) -> list[Tensor]:
    """Allocate the kernel's outputs."""
    images, tables, colours, *_ = inputs
    batch, channels, height, width = images.shape
    blocks = (height * width + PIXELS_AT_ONCE - 1) // PIXELS_AT_ONCE
    copies = min(batch, GRADIENT_TABLES) if tables.shape[0] == 1 else batch
    return [
        images.new_zeros(copies, *tables.shape[1:]),
        images.new_empty(batch, channels, blocks, colours.shape[2], 8),
        images.new_empty(batch, channels, blocks, 3),
    ]


@triton.jit
def _locate(
    to_cell: tl.tensor, x: tl.tensor, y: tl.tensor, valid: tl.tensor, side: tl.constexpr
) -> tl.tensor:
    """Find whether the part covers each pixel, the cell's offset, and the place in the cell."""
    u = tl.load(to_cell) * x + tl.load(to_cell + 1) * y + tl.load(to_cell + 2)
    v = tl.load(to_cell + 3) * x + tl.load(to_cell + 4) * y + tl.load(to_cell + 5)
    inside = valid & (u > 0) & (u < side) & (v > 0) & (v < side)
    u, v = tl.where(inside, u, 0.0), tl.where(inside, v, 0.0)
    column, row = tl.floor(u), tl.floor(v)
    return inside, (row * side + column).to(tl.int32) * 8, u - column, v - row


@triton.jit
def _sample(cell: tl.tensor, inside: tl.tensor, u: tl.tensor, v: tl.tensor) -> tl.tensor:
    """Read a map's value, and its slopes along u and v. All are 0 outside the part."""
    four = tl.load(cell[:, None] + tl.arange(0, 4)[None, :], inside[:, None], 0.0)  # one read
    even, odd = tl.split(tl.reshape(four, (four.shape[0], 2, 2)))
    k0, k2 = tl.split(even)
    k1, k3 = tl.split(odd)
    return k0 + k1 * u + (k2 + k3 * u) * v, k1 + k3 * v, k2 + k3 * u


@triton.jit
def _scatter(
    d_cell: tl.tensor, inside: tl.tensor, u: tl.tensor, v: tl.tensor, gradient: tl.tensor
) -> None:
    """Add a gradient to a cell's four coefficients, which an H100 does in one instruction."""
    even, odd = tl.join(gradient, gradient * v), tl.join(gradient * u, gradient * u * v)
    four = tl.reshape(tl.join(even, odd), (gradient.shape[0], 4))
    tl.atomic_add(d_cell[:, None] + tl.arange(0, 4)[None, :], four, inside[:, None], sem="relaxed")


@triton.jit
def _log_weight(mask: tl.tensor, log_presence: tl.tensor, alpha: tl.constexpr) -> tl.tensor:
    if alpha:
        mask = tl.log(tl.maximum(mask, TINY))
    return mask + log_presence


@triton.jit
def _add_exp(largest: tl.tensor, total: tl.tensor, term: tl.tensor) -> tl.tensor:
    """Add exp(term) to a sum that is kept as total * exp(largest)."""
    ratio = tl.exp(-tl.abs(term - largest))
    return tl.maximum(largest, term), tl.where(term > largest, total * ratio + 1, total + ratio)


@triton.jit
def likelihoods_and_gradients(
    images: tl.tensor,  # (B, C, H, W)
    tables: tl.tensor,  # (1 or B, C, M, side * side, 8)
    colours: tl.tensor,  # (B, C, M)
    to_cell: tl.tensor,  # (B, M, 6)
    log_presence: tl.tensor,  # (B, M)
    background: tl.tensor,  # (C, 2): level and logit
    d_tables: tl.tensor,  # out, zeroed, (copies, C, M, side * side, 8)
    of_parts: tl.tensor,  # out, (B, C, blocks, M, 8): gradients of to_cell, colour and log presence
    of_blocks: tl.tensor,  # out, (B, C, blocks, 3): log-likelihood, background's gradients
    precision: tl.tensor,
    table_count: tl.tensor,
    copies: tl.tensor,
    channels: tl.tensor,
    height: tl.tensor,
    width: tl.tensor,
    parts: tl.constexpr,
    side: tl.constexpr,
    alpha: tl.constexpr,
    size: tl.constexpr,
) -> None:
    plane, block = tl.program_id(0).to(tl.int64), tl.program_id(1)
    image, channel = plane // channels, plane % channels
    pixels = block * size + tl.arange(0, size)
    valid = pixels < height * width
    x, y = (pixels % width).to(tl.float32), (pixels // width).to(tl.float32)
    target = tl.load(images + plane * height * width + pixels, valid, 0.0)
    table_size = side * side * 8
    tables += ((image % table_count) * channels + channel) * parts * table_size
    d_tables += ((image % copies) * channels + channel) * parts * table_size
    colours += plane * parts
    to_cell += image * parts * 6
    log_presence += image * parts
    program = plane * tl.num_programs(1) + block

    ground_error = target - tl.load(background + 2 * channel)
    ground_weight = tl.load(background + 2 * channel + 1) + tl.zeros_like(target)
    ground_joint = ground_weight - 0.5 * precision * ground_error * ground_error
    joints, weights = ground_joint, ground_weight
    joint_sum, weight_sum = tl.full((size,), 1, tl.float32), tl.full((size,), 1, tl.float32)
    for part in range(parts):
        inside, cell, u, v = _locate(to_cell + 6 * part, x, y, valid, side)
        template, _, _ = _sample(tables + part * table_size + cell, inside, u, v)
        mask, _, _ = _sample(tables + part * table_size + cell + 4, inside, u, v)
        weight = _log_weight(mask, tl.load(log_presence + part), alpha)
        error = target - tl.load(colours + part) * template
        joints, joint_sum = _add_exp(joints, joint_sum, weight - 0.5 * precision * error * error)
        weights, weight_sum = _add_exp(weights, weight_sum, weight)
    joints, weights = joints + tl.log(joint_sum), weights + tl.log(weight_sum)

    posterior = tl.where(valid, tl.exp(ground_joint - joints), 0.0)
    prior = tl.where(valid, tl.exp(ground_weight - weights), 0.0)
    tl.store(of_blocks + 3 * program, tl.sum(tl.where(valid, joints - weights, 0.0)))
    tl.store(of_blocks + 3 * program + 1, tl.sum(posterior * precision * ground_error))
    tl.store(of_blocks + 3 * program + 2, tl.sum(posterior - prior))

    for part in range(parts):
        inside, cell, u, v = _locate(to_cell + 6 * part, x, y, valid, side)
        cell += part * table_size
        template, template_u, template_v = _sample(tables + cell, inside, u, v)
        mask, mask_u, mask_v = _sample(tables + cell + 4, inside, u, v)
        weight = _log_weight(mask, tl.load(log_presence + part), alpha)
        colour = tl.load(colours + part)
        error = target - colour * template
        posterior = tl.where(valid, tl.exp(weight - 0.5 * precision * error * error - joints), 0.0)
        d_weight = posterior - tl.where(valid, tl.exp(weight - weights), 0.0)
        d_mean = posterior * precision * error
        d_template, d_mask = d_mean * colour, d_weight
        if alpha:
            d_mask = tl.where(mask > TINY, d_weight / tl.maximum(mask, TINY), 0.0)
        _scatter(d_tables + cell, inside, u, v, d_template)
        _scatter(d_tables + cell + 4, inside, u, v, d_mask)

        d_u = d_template * template_u + d_mask * mask_u
        d_v = d_template * template_v + d_mask * mask_v
        out = of_parts + (program * parts + part) * 8
        tl.store(out, tl.sum(d_u * x))
        tl.store(out + 1, tl.sum(d_u * y))
        tl.store(out + 2, tl.sum(d_u))
        tl.store(out + 3, tl.sum(d_v * x))
        tl.store(out + 4, tl.sum(d_v * y))
        tl.store(out + 5, tl.sum(d_v))
        tl.store(out + 6, tl.sum(d_mean * template))
        tl.store(out + 7, tl.sum(d_weight))
