"""Extracts silhouettes, and compares them at their best turn, whatever their place and size.

Each is sampled on rings about its own centroid, scaled by its own radius of gyration. A turn in the
image is then a shift along the rings, and their spectra give the overlap at all turns at once.
"""

import math
from typing import Any, NamedTuple

import torch
from numba import njit, prange
from torch import Tensor
from torch.nn import functional as F

from lightning_modules.shared.kernels import OPTIONS, launch
from lightning_modules.volumes.lanes import LANES, larger, load, splat, store
from lightning_modules.volumes.projection import cell_centres, counting

RINGS, ANGLES, HARMONICS = 16, 64, 24
REACH = 2.6  # of the outermost ring, in radii of gyration
PER_RING = 3  # ring r is long enough for (r + 1) times this many harmonics
PAIRS_AT_ONCE = 2**18

FULL_CONTRAST = 0.15  # from the ground, beyond its noise; a pixel that differs so is all object


class Outline(NamedTuple):
    """Silhouettes as spectra on rings, with the centres and radii that they were sampled by."""

    centre: Tensor  # (N, 2), across and down, in [-1, 1]
    radius: Tensor  # (N,)
    spectra: Tensor  # (N, HARMONICS, RINGS, 2); their products sum to the overlap of two areas

    @classmethod
    def of(cls, silhouettes: Tensor) -> "Outline":
        """Describe silhouettes, (N, side, side)."""
        line = cell_centres(silhouettes.shape[-1], silhouettes)
        profiles = torch.stack([silhouettes.sum(1), silhouettes.sum(2)], 1) + 1e-6
        profiles = profiles / profiles.sum(2, keepdim=True)
        centre = profiles @ line
        radius = (profiles @ line.square() - centre.square()).sum(1).clamp_min(1e-4).sqrt()

        rings = (counting(RINGS, line) + 0.5) / RINGS
        angles = counting(ANGLES, line) * (2 * math.pi / ANGLES)
        circles = REACH * rings[:, None, None] * torch.stack([angles.cos(), angles.sin()], 1)
        grid = torch.addcmul(centre[:, None, None], radius[:, None, None, None], circles)
        polar = F.grid_sample(silhouettes[:, None], grid, align_corners=False)[:, 0]
        harmonics = counting(HARMONICS, line)
        phases = angles[:, None] * harmonics
        waves = torch.stack([phases.cos(), -phases.sin()], -1).flatten(1) / ANGLES
        kept = harmonics < PER_RING * (counting(RINGS, line)[:, None] + 1)
        weights = (kept * rings[:, None] * (2 - (harmonics == 0).float()) * 2 / RINGS).sqrt()
        spectra = (polar @ waves).unflatten(2, (HARMONICS, 2)) * weights[..., None]
        return cls(centre, radius, spectra.transpose(1, 2).contiguous())

    @property
    def energy(self) -> Tensor:
        return self.spectra.flatten(1).norm(dim=1).square().clamp_min(1e-6)

    def take(self, places: Tensor) -> "Outline":
        return Outline(*(tensor[places] for tensor in self))


def errors_by_turn(images: Outline, views: Outline, turns: int) -> Tensor:
    """Compute each pair's error as its view turns clockwise, (N, turns), up to a constant."""
    products = _products(images.spectra, views.spectra, "nfr,nfr->nf")
    return -2 * products @ _turning(turns, products) / images.energy[:, None]


def plain_overlaps(images: Tensor, views: Tensor) -> Tensor:
    """Compute the overlap of every image with every view at the best turn: (B, V)."""
    turning, blocks = _turning(ANGLES, images), images.split(max(1, PAIRS_AT_ONCE // len(views)))
    by_turn = (_products(block, views, "bfr,vfr->bvf") @ turning for block in blocks)
    return torch.cat([overlaps.amax(2) for overlaps in by_turn])


@torch.compiler.disable
def fused_overlaps(images: Tensor, views: Tensor) -> Tensor:
    """Compute `plain_overlaps` on a CPU, sixteen images at a time and turn by turn."""
    count = len(images)
    blocks = F.pad(images.flatten(1), [0, 0, 0, -count % LANES]).unflatten(0, (-1, LANES)).mT
    best = images.new_empty(len(blocks), len(views), LANES)
    turning = _turning(ANGLES, images).T[: ANGLES // 4 + 1]
    launch(_best_turns, blocks.contiguous(), views.contiguous(), turning.contiguous(), best)
    return best.mT.flatten(0, 1)[:count]


def _products(images: Tensor, views: Tensor, equation: str) -> Tensor:
    """Multiply the images' harmonics by the views' conjugates: real parts, then imaginary."""
    real, imaginary = views.unbind(3)
    along = torch.cat(images.unbind(3), 2)
    forms = torch.cat([real, imaginary], 2), torch.cat([-imaginary, real], 2)
    return torch.cat([torch.einsum(equation, along, form) for form in forms], -1)


def _turning(turns: int, like: Tensor) -> Tensor:
    """Build the inverse Fourier transform as a matrix, (2 HARMONICS, turns)."""
    phases = torch.outer(counting(HARMONICS, like), counting(turns, like)) * (2 * math.pi / turns)
    return torch.cat([phases.cos(), -phases.sin()])


@njit(parallel=True, **OPTIONS)
def _best_turns(blocks: Any, views: Any, turning: Any, best: Any) -> None:
    for block in prange(len(blocks)):
        products = best[0, :1].repeat(2 * HARMONICS)
        for view in range(len(views)):
            _multiply(views[view], blocks[block], products)
            store(best[block], view, _largest(products, turning))


@njit(inline="always", **OPTIONS)
def _multiply(view: Any, images: Any, products: Any) -> None:
    for harmonic in range(HARMONICS):
        aa = bb = ab = ba = splat(0)
        for ring in range(harmonic // PER_RING, RINGS):
            at = 2 * (harmonic * RINGS + ring)
            a, b = splat(view[harmonic, ring, 0]), splat(view[harmonic, ring, 1])
            real, imaginary = load(images, at), load(images, at + 1)
            aa, bb, ab, ba = aa + a * real, bb + b * imaginary, ab + a * imaginary, ba + b * real
        store(products, harmonic, aa + bb)
        store(products, HARMONICS + harmonic, ba - ab)


@njit(inline="always", **OPTIONS)
def _largest(products: Any, turning: Any) -> Any:
    """Find the largest overlap over all turns, four turns at a time.

    A turn, its negative and the opposites of both differ only in the signs of four sums.
    """
    best, zero = splat(-1), splat(0)
    for turn in range(len(turning)):
        even_cos = even_sin = odd_cos = odd_sin = zero
        for even in range(0, HARMONICS, 2):
            odd, sine = even + 1, even + HARMONICS
            even_cos = even_cos + splat(turning[turn, even]) * load(products, even)
            odd_cos = odd_cos + splat(turning[turn, odd]) * load(products, odd)
            even_sin = even_sin + splat(turning[turn, sine]) * load(products, sine)
            odd_sin = odd_sin + splat(turning[turn, sine + 1]) * load(products, sine + 1)
        forth, back = odd_cos + odd_sin, odd_cos - odd_sin
        best = larger(best, even_cos + even_sin + larger(forth, zero - forth))
        best = larger(best, even_cos - even_sin + larger(back, zero - back))
    return best


def silhouettes_of(images: Tensor, side: int) -> Tensor:
    """Estimate how much of each pixel the object covers: (B, C, H, W) -> (B, side, side).

    The images lie in [0, 1], and the ground has the colour of their border.
    """
    edges = images[:, :, 0], images[:, :, -1], images[..., 0], images[..., -1]
    border = torch.cat(edges, 2)
    ground = border.median(2, keepdim=True).values
    noise = (border - ground).abs().amax(1).median(1).values[:, None, None, None]
    contrast = (images - ground[..., None]).abs().amax(1, keepdim=True)
    rows, columns = (max(images.shape[2:]) - length for length in images.shape[2:])
    square = F.pad(contrast, [columns // 2, (columns + 1) // 2, rows // 2, (rows + 1) // 2])
    fine = F.interpolate(square, 2 * side, mode="bilinear", antialias=True)
    fine = (fine - 3 * noise) / FULL_CONTRAST
    # A volume has no part thinner than a cell, so the object grows by half of one on each side.
    grown = F.pad(fine.clamp(0, 1), [1] * 4).unfold(2, 3, 1).amax(4).unfold(3, 3, 1).amax(4)
    return F.avg_pool2d(grown, 2)[:, 0]


def blurred(silhouettes: Tensor, deviation: float) -> Tensor:
    """Blur silhouettes by a Gaussian, whose deviation is in pixels."""
    places = counting(silhouettes.shape[-1], silhouettes)
    weights = (-0.5 * ((places[:, None] - places) / deviation).square()).exp()
    weights = weights / weights[len(places) // 2].sum()
    return weights @ silhouettes @ weights
