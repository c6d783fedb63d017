"""The image likelihood and all its gradients in one pass over each image, in Numba.

Outside its footprint every part has mean 0 and the same mask, so those parts add up to one
closed-form term per pixel. Only *samples*, the pairs of a part and a pixel under it, need
work. They are listed in flat scratch arrays, so that the arithmetic runs in long vectorised
loops and only the table look-ups stay scalar.

A template comes as a table of cells, each the square between four texels. A cell's eight
numbers are k0..k3 of `k0 + k1 u + k2 v + k3 u v`, for the template and then for the mask.
"""

import math

import numpy as np
from numba import float32, int32, njit, prange, uint64
from numpy.typing import NDArray

from lightning_modules.shared.kernels import OPTIONS, exp, step

Floats = NDArray[np.float32]
Indices = NDArray[np.uint32]

# Rows of the scratch arrays. Indices are unsigned, which spares Numba's check for negative ones.
PIXEL, CELL = range(2)
X, Y, U, V, TARGET, TEMPLATE, MASK, WEIGHT, DENSITY, D_TEMPLATE, D_MASK = range(11)


@njit(inline="always", **OPTIONS)
def _narrow(
    first: float, stop: float, at_zero: float, slope: float, end: int
) -> tuple[float, float]:
    """Narrow [first, stop) to the whole x with 0 < at_zero + slope * x < end."""
    if slope == 0:
        return (first, stop) if 0 < at_zero < end else (first, first)
    enters, leaves = -at_zero / slope, (end - at_zero) / slope
    return max(first, np.floor(min(enters, leaves)) + 1), min(stop, np.ceil(max(enters, leaves)))


@step
def _list_samples(
    image: Floats, to_cell: Floats, side: int, start: int, indices: Indices, values: Floats
) -> int:
    """Append the pixels under one part, an interval per row, and return the list's new end."""
    height, width = image.shape
    u_x, u_y, u_0, v_x, v_y, v_0 = to_cell
    n = uint64(start)
    for y in range(height):
        first, stop = _narrow(0.0, float(width), u_0 + u_y * y, u_x, side)
        first, stop = _narrow(first, stop, v_0 + v_y * y, v_x, side)
        if first < stop:
            for x in range(uint64(first), uint64(stop)):
                indices[PIXEL, n] = uint64(y * width) + x
                values[X, n], values[Y, n] = int32(x), y
                values[TARGET, n] = image[y, x]
                n += uint64(1)

    xs, ys, us, vs, cells = values[X], values[Y], values[U], values[V], indices[CELL]
    last = float32(side - 1)
    for i in range(uint64(start), n):
        u = u_0 + u_x * xs[i] + u_y * ys[i]
        v = v_0 + v_x * xs[i] + v_y * ys[i]
        column = min(max(np.floor(u), float32(0)), last)  # rounding can step just outside
        row = min(max(np.floor(v), float32(0)), last)
        us[i], vs[i] = u - column, v - row
        cells[i] = int32(row * float32(side) + column)
    return n


@step
def _weigh_samples(
    table: Floats,
    colour: float,
    precision: float,
    alpha: bool,
    start: int,
    stop: int,
    indices: Indices,
    values: Floats,
) -> None:
    """Fill in one part's template and mask, its weight before presence, and its density."""
    for i in range(uint64(start), uint64(stop)):
        k, u, v = indices[CELL, i], values[U, i], values[V, i]
        values[TEMPLATE, i] = table[k, 0] + table[k, 1] * u + (table[k, 2] + table[k, 3] * u) * v
        values[MASK, i] = table[k, 4] + table[k, 5] * u + (table[k, 6] + table[k, 7] * u) * v

    targets, templates, masks = values[TARGET], values[TEMPLATE], values[MASK]
    weights, densities = values[WEIGHT], values[DENSITY]
    for i in range(uint64(start), uint64(stop)):
        error = targets[i] - colour * templates[i]
        weights[i] = masks[i] if alpha else exp(masks[i])
        densities[i] = exp(float32(-0.5) * precision * error * error)


@step
def _differentiate_samples(
    table: Floats,
    colour: float,
    presence: float,
    precision: float,
    alpha: bool,
    start: int,
    stop: int,
    indices: Indices,
    values: Floats,
    per_pixel: Floats,
    d_table: Floats,
    d_to_cell: Floats,
) -> tuple[float, float]:
    """Add one part's gradients to `d_table` and `d_to_cell`; return its colour's and presence's."""
    d_templates, d_masks = values[D_TEMPLATE], values[D_MASK]
    d_presence = d_colour = float32(0)
    for i in range(uint64(start), uint64(stop)):
        pixel = indices[PIXEL, i]
        d_templates[i], d_masks[i] = per_pixel[pixel, 0], per_pixel[pixel, 1]
        d_presence -= per_pixel[pixel, 2]  # the caller counted this part as outside everywhere

    targets, templates = values[TARGET], values[TEMPLATE]
    weights, densities = values[WEIGHT], values[DENSITY]
    for i in range(uint64(start), uint64(stop)):
        explained = densities[i] * d_templates[i]
        d_weight = explained - d_masks[i]
        d_mean = (
            presence * weights[i] * explained * precision * (targets[i] - colour * templates[i])
        )
        d_presence += d_weight * weights[i]
        d_colour += d_mean * templates[i]
        d_templates[i] = d_mean * colour
        d_masks[i] = d_weight * presence * (float32(1) if alpha else weights[i])

    for i in range(uint64(start), uint64(stop)):
        k, u, v = indices[CELL, i], values[U, i], values[V, i]
        d_t, d_m = d_templates[i], d_masks[i]
        twist = d_t * table[k, 3] + d_m * table[k, 7]
        values[U, i] = d_t * table[k, 1] + d_m * table[k, 5] + twist * v  # now their gradients
        values[V, i] = d_t * table[k, 2] + d_m * table[k, 6] + twist * u
        for offset, d in ((0, d_t), (4, d_m)):
            d_table[k, offset] += d
            d_table[k, offset + 1] += d * u
            d_table[k, offset + 2] += d * v
            d_table[k, offset + 3] += d * u * v

    xs, ys = values[X], values[Y]
    for offset, row in ((0, U), (3, V)):
        gradients = values[row]
        along_x = along_y = constant = float32(0)
        for i in range(uint64(start), uint64(stop)):
            along_x += gradients[i] * xs[i]
            along_y += gradients[i] * ys[i]
            constant += gradients[i]
        d_to_cell[offset] += along_x
        d_to_cell[offset + 1] += along_y
        d_to_cell[offset + 2] += constant
    return d_colour, d_presence


@step
def _mix_pixels(
    image: Floats,
    presence: Floats,
    background: Floats,
    precision: float,
    alpha: bool,
    ends: NDArray[np.int64],
    indices: Indices,
    values: Floats,
    likelihoods: Floats,
    per_pixel: Floats,
    d_background: Floats,
) -> float:
    """Add up each pixel's mixture; return the gradient of a presence that covers no pixel.

    `per_pixel` gets 1 / numerator, 1 / denominator and the gradient of an outside presence.
    """
    pixels = image.ravel()
    sums = np.zeros((len(pixels), 2), np.float32)
    covering = np.zeros(len(pixels))  # float64, as it is subtracted from a nearly equal total
    total_presence = 0.0
    for part in range(len(presence)):
        part_presence = presence[part]
        total_presence += part_presence
        for i in range(uint64(ends[part]), uint64(ends[part + 1])):
            pixel, weight = indices[PIXEL, i], part_presence * values[WEIGHT, i]
            sums[pixel, 0] += weight * values[DENSITY, i]
            sums[pixel, 1] += weight
            covering[pixel] += part_presence

    level, weight = background
    outside_mask = float32(0 if alpha else 1)
    d_level = d_weight = d_outside = float32(0)
    for pixel in range(len(pixels)):
        value = pixels[pixel]
        outside = outside_mask * float32(max(total_presence - covering[pixel], 0.0))
        outside_density = exp(float32(-0.5) * precision * value * value)
        density = exp(float32(-0.5) * precision * (value - level) * (value - level))
        numerator = sums[pixel, 0] + outside * outside_density + weight * density
        over_numerator = float32(1) / numerator
        over_denominator = float32(1) / (sums[pixel, 1] + outside + weight)
        d_pixel_outside = outside_mask * (outside_density * over_numerator - over_denominator)
        likelihoods[pixel] = numerator * over_denominator
        per_pixel[pixel, 0], per_pixel[pixel, 1] = over_numerator, over_denominator
        per_pixel[pixel, 2] = d_pixel_outside
        d_outside += d_pixel_outside
        d_weight += density * over_numerator - over_denominator
        d_level += weight * density * over_numerator * precision * (value - level)
    d_background[0], d_background[1] = d_level, d_weight
    return d_outside


@njit(parallel=True, **OPTIONS)
def likelihoods_and_gradients(
    images: Floats,  # (B, C, H, W)
    tables: Floats,  # (1 or B, C, M, side * side, 8)
    colours: Floats,  # (B, C, M)
    to_cell: Floats,  # (B, M, 6): a pixel's (x, y, 1) to (u, v), in cells
    presence: Floats,  # (B, M)
    background: Floats,  # (C, 2): level and weight
    precision: float,
    alpha: bool,
    likelihoods: Floats,  # out, (B, C, H * W), without the Gaussians' normaliser
    d_tables: Floats,  # out, zeroed; one for each chunk of images that a thread takes
    d_colours: Floats,  # out
    d_to_cell: Floats,  # out, zeroed
    d_presence: Floats,  # out, zeroed
    d_background: Floats,  # out, (B, C, 2)
) -> None:
    """Compute each pixel's likelihood, and the gradients of the sum of their logarithms."""
    batch, channels, height, width = images.shape
    parts, side, chunks = presence.shape[1], round(math.sqrt(tables.shape[3])), len(d_tables)
    for chunk in prange(chunks):
        capacity = parts * height * width + 48  # the 48 keeps rows out of each other's cache sets
        indices = np.empty((CELL + 1, capacity), np.uint32)
        values = np.empty((D_MASK + 1, capacity), np.float32)
        per_pixel = np.empty((height * width, 3), np.float32)
        ends = np.empty(parts + 1, np.int64)
        ends[0] = 0
        for b in range(np.int64(chunk), batch, chunks):
            for c in range(channels):
                image, table = images[b, c], tables[b % len(tables), c]
                for m in range(parts):
                    ends[m + 1] = _list_samples(
                        image, to_cell[b, m], side, ends[m], indices, values
                    )
                    _weigh_samples(
                        table[m], colours[b, c, m], precision, alpha,
                        ends[m], ends[m + 1], indices, values,
                    )  # fmt: skip
                d_outside = _mix_pixels(
                    image, presence[b], background[c], precision, alpha, ends, indices, values,
                    likelihoods[b, c], per_pixel, d_background[b, c],
                )  # fmt: skip
                for m in range(parts):
                    d_colours[b, c, m], d_inside = _differentiate_samples(
                        table[m], colours[b, c, m], presence[b, m], precision, alpha,
                        ends[m], ends[m + 1], indices, values, per_pixel,
                        d_tables[chunk, c, m], d_to_cell[b, m],
                    )  # fmt: skip
                    d_presence[b, m] += d_outside + d_inside
