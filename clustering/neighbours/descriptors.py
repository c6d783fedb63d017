"""Describes images by pixels, edges or textures, so that similar images lie close together."""

import math
from collections.abc import Iterable
from itertools import chain
from typing import Literal

import numpy as np
import torch
from sklearn.decomposition import PCA
from torch import Tensor
from torch.nn import functional as F

from clustering.neighbours.search import Points

Comparison = Literal["pixels", "outlines", "textures"]

PIXEL_COMPONENTS, OUTLINE_COMPONENTS, TEXTURE_COMPONENTS = 64, 192, 300
AXES_SAMPLE = 10_000

THUMBNAIL_VALUES = 1024

OUTLINE_SIDE, RINGS, ANGLES, HARMONICS = 64, 16, 96, 16
NOISE_FLOOR = 2  # times an image's median response, since most of its pixels lie on no edge
PROBES, KNOWN, AS_FAMILIAR = 300, 10_000, 1.2

TEXTURE_SIDE, PATCH, PATTERNS, REGIONS = 28, 5, 256, 4
SAMPLE_IMAGES, SAMPLE_PATCHES, ROUNDS = 2000, 100_000, 10
FLAT_VARIANCE, WHITENING_FLOOR = 1e-3, 0.05
IMAGES_AT_ONCE = 4  # their responses then stay in the processor's cache


def describe(batches: Iterable[Tensor], compare: Comparison = "pixels") -> Points:
    """Turn batches of (B, C, H, W) in [0, 1] into (N, D) points. Call it outside autocast."""
    ways = {"pixels": _pixel_points, "outlines": _outline_points, "textures": _texture_points}
    return ways[compare](batches)


def _pixel_points(batches: Iterable[Tensor]) -> Points:
    pixels = torch.cat([thumbnails(batch) for batch in batches]).numpy()
    components = min(PIXEL_COMPONENTS, *pixels.shape)
    with np.errstate(invalid="ignore"):  # equal images have no variance to take shares of
        return PCA(components, svd_solver="covariance_eigh").fit_transform(pixels)


def _outline_points(batches: Iterable[Tensor]) -> Points:
    edges = torch.cat([outlines(batch).cpu() for batch in batches])
    if lie_at_any_angle(edges):  # spectra are blind to a turn, but also to much else
        edges = torch.cat([ring_spectra(chunk) for chunk in edges.split(256)])
    rows = F.normalize(edges.flatten(1)).numpy()
    sample = rows[:AXES_SAMPLE]
    axes = PCA(min(OUTLINE_COMPONENTS, *sample.shape), svd_solver="covariance_eigh").fit(sample)
    return _half_whitened(rows, axes)


def _texture_points(batches: Iterable[Tensor]) -> Points:
    greys = (average_to(batch.float().mean(1), TEXTURE_SIDE, TEXTURE_SIDE) for batch in batches)
    planes = torch.cat([grey.cpu() for grey in greys])
    with np.errstate(invalid="ignore"):
        patterns = learn_patterns(planes)
        chunks = (textures(chunk, patterns).numpy() for chunk in planes.split(AXES_SAMPLE))
        sample = next(chunks)
        components = min(TEXTURE_COMPONENTS, len(sample))
        axes = PCA(components, svd_solver="randomized", random_state=0).fit(sample)
        return np.concatenate([_half_whitened(rows, axes) for rows in chain([sample], chunks)])


def _half_whitened(rows: Points, axes: PCA) -> Points:
    """Project rows and whiten them by half, so that the coarse shape does not drown details."""
    points = axes.transform(rows) / (axes.explained_variance_ + 1e-12) ** 0.25
    return F.normalize(torch.from_numpy(points)).numpy()


def thumbnails(images: Tensor) -> Tensor:
    """Shrink (B, C, H, W) images to rows of at most `THUMBNAIL_VALUES`, on the CPU."""
    largest = math.isqrt(THUMBNAIL_VALUES // images.shape[1])
    height, width = (min(side, largest) for side in images.shape[2:])
    return average_to(images.float(), height, width).flatten(1).cpu()


def average_to(images: Tensor, height: int, width: int) -> Tensor:
    """Resize images by averaging. Those on Apple's MPS, which cannot, come back on the CPU."""
    return F.adaptive_avg_pool2d(images.cpu() if images.is_mps else images, (height, width))


def outlines(images: Tensor) -> Tensor:
    """Measure the strength of edges: (B, C, H, W) -> (B, S, S), with S at most 32.

    Light and smooth backgrounds hardly change an image's sharp edges.
    """
    side = min(OUTLINE_SIDE, *images.shape[2:])
    grey = average_to(images.float().mean(1, keepdim=True), side, side)
    response = _detail(_detail(grey)).abs()
    floor = NOISE_FLOOR * response.flatten(1)[:, ::7].median(1).values.view(-1, 1, 1, 1)
    return F.avg_pool2d((response - floor).clamp_min(0).sqrt(), 2)[:, 0]


def ring_spectra(planes: Tensor) -> Tensor:
    """Compute Fourier magnitudes along circles about the centre. No turn or mirror alters them."""
    radii = torch.linspace(0.04, 0.95, RINGS, device=planes.device)[:, None]
    angles = torch.arange(ANGLES, device=planes.device) * (2 * math.pi / ANGLES)
    circles = torch.stack([radii * angles.cos(), radii * angles.sin()], dim=-1)
    rings = F.grid_sample(planes[None], circles[None], align_corners=False)[0]
    return torch.fft.rfft(rings)[..., :HARMONICS].abs() * radii.sqrt()  # longer rings weigh more


def lie_at_any_angle(planes: Tensor) -> bool:
    """Return whether an image, turned by a quarter, still finds about as near a neighbour."""
    count = min(PROBES, len(planes) // 2)
    probes, known = planes[:count], F.normalize(planes[count:KNOWN].flatten(1))
    upright = torch.cdist(F.normalize(probes.flatten(1)), known).amin(1).mean()
    turned = torch.cdist(F.normalize(probes.rot90(1, (1, 2)).flatten(1)), known).amin(1).mean()
    return bool(turned < AS_FAMILIAR * upright)


def _detail(images: Tensor) -> Tensor:
    """Return what a 3x3 binomial blur takes away from the images."""
    padded = F.pad(images, [1, 1, 1, 1], mode="replicate")
    rows = padded[..., :-2] + 2 * padded[..., 1:-1] + padded[..., 2:]
    return images - (rows[..., :-2, :] + 2 * rows[..., 1:-1, :] + rows[..., 2:, :]) / 16


def learn_patterns(planes: Tensor) -> Tensor:
    """Learn filters, (PATCH², PATTERNS), by K-means on whitened patches (Coates and Ng 2012).

    They find small patterns, such as a zip or a collar. The same planes always give the same ones.
    """
    patches = _patches(planes[:SAMPLE_IMAGES])
    odds = (patches.std(1) > 0.5) + 1e-9  # flat patches would spend patterns on the background
    generator = torch.Generator().manual_seed(0)
    patches = patches[torch.multinomial(odds, SAMPLE_PATCHES, True, generator=generator)]
    variances, axes = torch.linalg.eigh(patches.T @ patches / len(patches))
    whitening = axes * (variances + WHITENING_FLOOR).rsqrt() @ axes.T
    patches = patches @ whitening
    patterns = F.normalize(patches[:PATTERNS])
    for _ in range(ROUNDS):
        strength, nearest = (patches @ patterns.T).max(1)
        patterns = F.normalize(patterns.index_add(0, nearest, patches * strength[:, None]))
    return whitening @ patterns.T


def textures(planes: Tensor, patterns: Tensor) -> Tensor:
    """Measure each pattern in 4x4 overlapping regions of each plane, as rows of length 1."""
    stride = TEXTURE_SIDE // REGIONS - 1
    window = TEXTURE_SIDE - (REGIONS - 1) * stride
    # Filled in place: small results kept between the large responses would fragment the heap.
    rows = planes.new_empty(len(planes), PATTERNS * REGIONS**2)
    for chunk, out in zip(planes.split(IMAGES_AT_ONCE), rows.split(IMAGES_AT_ONCE), strict=True):
        responses = _patches(chunk) @ patterns
        responses.sub_(responses.abs().mean(1, keepdim=True)).relu_()
        maps = responses.view(-1, TEXTURE_SIDE, TEXTURE_SIDE, PATTERNS).permute(0, 3, 1, 2)
        out.copy_(F.avg_pool2d(maps, window, stride).flatten(1))
    return F.normalize(rows.sqrt_())


def _patches(planes: Tensor) -> Tensor:
    """Cut out the patch about each pixel, and normalise its brightness and contrast."""
    windows = F.pad(planes, [PATCH // 2] * 4).unfold(1, PATCH, 1).unfold(2, PATCH, 1)
    rows = windows.reshape(-1, PATCH**2)
    rows = rows - rows.mean(1, keepdim=True)
    return rows * (rows.square().mean(1, keepdim=True) + FLAT_VARIANCE).rsqrt()
