"""Compares silhouettes and their colours at their best turn, whatever their place and size.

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
LEAST_DETAIL = 0.15  # of its energy, for an image that is round


class Outline(NamedTuple):
    """Silhouettes as spectra on rings, with the centres and radii that they were sampled by."""

    centre: Tensor  # (N, 2), across and down, in [-1, 1]
    radius: Tensor  # (N,)
    spectra: Tensor  # (N, HARMONICS, layers x RINGS, 2); their products sum to two images' overlap

    @classmethod
    def of(cls, layers: Tensor) -> "Outline":
        """Describe images, (N, layers, side, side), whose first layer is the silhouette."""
        silhouettes = layers[:, 0]
        line = cell_centres(silhouettes.shape[-1], silhouettes)
        profiles = torch.stack([silhouettes.sum(1), silhouettes.sum(2)], 1) + 1e-6
        profiles = profiles / profiles.sum(2, keepdim=True)
        centre = profiles @ line
        radius = (profiles @ line.square() - centre.square()).sum(1).clamp_min(1e-4).sqrt()

        rings = (counting(RINGS, line) + 0.5) / RINGS
        angles = counting(ANGLES, line) * (2 * math.pi / ANGLES)
        circles = REACH * rings[:, None, None] * torch.stack([angles.cos(), angles.sin()], 1)
        grid = torch.addcmul(centre[:, None, None], radius[:, None, None, None], circles)
        polar = F.grid_sample(layers, grid, align_corners=False)
        harmonics = counting(HARMONICS, line)
        phases = angles[:, None] * harmonics
        waves = torch.stack([phases.cos(), -phases.sin()], -1).flatten(1) / ANGLES
        kept = harmonics < PER_RING * (counting(RINGS, line)[:, None] + 1)
        weights = (kept * rings[:, None] * (2 - (harmonics == 0).float()) * 2 / RINGS).sqrt()
        spectra = (polar @ waves).unflatten(3, (HARMONICS, 2)) * weights[..., None]
        return cls(centre, radius, spectra.flatten(1, 2).transpose(1, 2).contiguous())

    @property
    def energy(self) -> Tensor:
        return self.spectra.flatten(1).norm(dim=1).square().clamp_min(1e-6)

    @property
    def detail(self) -> Tensor:
        """The energy that a round image of the same radial profile would lack."""
        return self.spectra[:, 1:].flatten(1).square().sum(1).maximum(LEAST_DETAIL * self.energy)

    def take(self, places: Tensor) -> "Outline":
        return Outline(*(tensor[places] for tensor in self))


def errors_by_turn(images: Outline, views: Outline, turns: int) -> Tensor:
    """Compute each pair's error as its view turns clockwise, (N, turns), up to a constant."""
    products = _products(images.spectra, views.spectra, "nfr,nfr->nf")
    return -2 * products @ _turning(turns, products) / images.energy[:, None]


def turned(spectra: Tensor, angles: Tensor) -> Tensor:
    """Turn the images of these spectra clockwise, each by its angle."""
    phases = (angles[:, None] * counting(HARMONICS, spectra))[..., None]
    (real, imaginary), cos, sin = spectra.unbind(3), phases.cos(), phases.sin()
    return torch.stack([real * cos + imaginary * sin, imaginary * cos - real * sin], 3)


def on_rings(spectra: Tensor, angles: int) -> Tensor:
    """Turn spectra back into values along their rings: (N, layers x RINGS, angles)."""
    return spectra.permute(0, 2, 3, 1).flatten(2) @ _turning(angles, spectra)


def upright_overlaps(images: Tensor, views: Tensor) -> Tensor:
    """Compute the overlap of every image with every view, as neither is turned: (B, V)."""
    return images.flatten(1) @ views.flatten(1).T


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
    rings = view.shape[1]  # of all layers
    for harmonic in range(HARMONICS):
        aa = bb = ab = ba = splat(0)
        for layer in range(0, rings, RINGS):
            for ring in range(layer + harmonic // PER_RING, layer + RINGS):
                at = 2 * (harmonic * rings + ring)
                a, b = splat(view[harmonic, ring, 0]), splat(view[harmonic, ring, 1])
                real, imaginary = load(images, at), load(images, at + 1)
                aa, bb = aa + a * real, bb + b * imaginary
                ab, ba = ab + a * imaginary, ba + b * real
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


def silhouettes_of(masks: Tensor) -> Tensor:
    """Halve the side of masks, (B, 1, 2 S, 2 S), to silhouettes, (B, S, S)."""
    # A volume has no part thinner than a cell, so the object grows by half of one on each side.
    grown = F.pad(masks[:, 0], [1] * 4)
    grown = grown[:, :-2].maximum(grown[:, 1:-1]).maximum(grown[:, 2:])
    grown = grown[..., :-2].maximum(grown[..., 1:-1]).maximum(grown[..., 2:])
    rows = grown[:, ::2] + grown[:, 1::2]
    return (rows[..., ::2] + rows[..., 1::2]) / 4


def colours_of(images: Tensor, masks: Tensor) -> Tensor:
    """Halve the side of images, and spread the objects' colours over the ground beside them."""
    weights = blurred(masks, 0.7) ** 4 + 1e-6  # a pixel at the edge holds some of the ground
    summed = F.avg_pool2d(blurred(torch.cat([images * weights, weights], 1), 0.8), 2)
    return summed[:, :-1] / summed[:, -1:]


def blurred(silhouettes: Tensor, deviation: float) -> Tensor:
    """Blur silhouettes by a Gaussian, whose deviation is in pixels."""
    places = counting(silhouettes.shape[-1], silhouettes)
    weights = (-0.5 * ((places[:, None] - places) / deviation).square()).exp()
    weights = weights / weights[len(places) // 2].sum()
    return weights @ silhouettes @ weights
