"""A graph of images that look nearly the same, and random walks on it.

Two views of one object can differ more than views of two objects. But where views are dense, small
steps lead from any view of an object to any other, and hardly ever to another object.
"""

import math
from collections.abc import Iterable
from itertools import chain
from typing import Literal

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.decomposition import PCA
from sklearn.neighbors import NearestNeighbors
from torch import Tensor
from torch.nn import functional as F

from lightning_modules.outlines import lie_at_any_angle, outlines, ring_spectra
from lightning_modules.pooling import average_to
from lightning_modules.precision import full_precision
from lightning_modules.textures import learn_patterns, small_grey, textures

Comparison = Literal["pixels", "outlines", "textures"]

THUMBNAIL_VALUES, PIXEL_COMPONENTS, OUTLINE_COMPONENTS, TEXTURE_COMPONENTS = 1024, 64, 192, 300
AXES_SAMPLE, DIMENSION_SAMPLE, DIMENSION_NEIGHBOURS = 10_000, 1000, 12
SHEET_DIMENSION = 3.2  # orbits of chairs have under 3, typefaces 4, and handwriting over 9


def link_similar(
    batches: Iterable[Tensor], links: int, compare: Comparison = "pixels", shared: int = 0
) -> Tensor:
    """Each image's nearest others, (N, links), with itself in place of each doubtful one.

    The links likeliest to join two objects go one way, or have fewer than `shared` neighbours in
    common (Jarvis and Patrick 1973). With two-way links, a walk ends at each image equally often.
    """
    ways = {"pixels": _pixel_points, "outlines": _outline_points, "textures": _texture_points}
    points = ways[compare](batches)
    search = NearestNeighbors(n_neighbors=min(links, len(points) - 1), algorithm="brute")
    others = torch.from_numpy(search.fit(points).kneighbors(return_distance=False))
    own, trusted = torch.arange(len(others))[:, None], []
    for column in others.T:
        theirs = others[column]
        in_common = sum((theirs == ours[:, None]).any(1) for ours in others.T) if shared else 0
        trusted.append((theirs == own).any(1) & (in_common >= shared))
    return others.where(torch.stack(trusted, dim=1), own)


def walk(graph: Tensor, steps: int) -> Tensor:
    """Where a random walk from each image ends."""
    images, links = graph.shape
    places, flat = torch.arange(images, device=graph.device), graph.flatten()
    for _ in range(steps):
        choices = torch.randint(links, (images,), device=graph.device)
        places = flat.index_select(0, choices.add_(places, alpha=links))
    return places


def form_sheets(batches: Iterable[Tensor]) -> bool:
    """Whether the images vary in only a few ways, as views of turning objects do.

    In d dimensions, three times the neighbours lie within 3^(1/d) times the distance (Farahmand et
    al. 2007). The nearest three are passed over, since near-copies would seem to be a sheet.
    """
    points = np.unique(_pixel_points(batches).round(3), axis=0)
    if len(points) <= DIMENSION_NEIGHBOURS:
        return False
    search = NearestNeighbors(n_neighbors=DIMENSION_NEIGHBOURS + 1, algorithm="brute").fit(points)
    distances = search.kneighbors(points[:: max(1, len(points) // DIMENSION_SAMPLE)])[0]
    logs = np.log(distances[:, 1:].clip(1e-6))
    growth = np.median(logs[:, -1] - logs[:, DIMENSION_NEIGHBOURS // 3 - 1])
    return bool(growth > math.log(3) / SHEET_DIMENSION)


def _pixel_points(batches: Iterable[Tensor]) -> NDArray[np.float32]:
    pixels = torch.cat([_thumbnails(batch) for batch in batches]).numpy()
    components = min(PIXEL_COMPONENTS, *pixels.shape)
    with np.errstate(invalid="ignore"):  # equal images have no variance to take shares of
        return PCA(components, svd_solver="covariance_eigh").fit_transform(pixels)


def _outline_points(batches: Iterable[Tensor]) -> NDArray[np.float32]:
    edges = torch.cat([outlines(batch).cpu() for batch in batches])
    if lie_at_any_angle(edges):  # spectra are blind to a turn, but also to much else
        edges = torch.cat([ring_spectra(chunk) for chunk in edges.split(256)])
    rows = F.normalize(edges.flatten(1)).numpy()
    sample = rows[:AXES_SAMPLE]
    axes = PCA(min(OUTLINE_COMPONENTS, *sample.shape), svd_solver="covariance_eigh").fit(sample)
    return _half_whitened(rows, axes)


def _texture_points(batches: Iterable[Tensor]) -> NDArray[np.float32]:
    planes = torch.cat([small_grey(batch).cpu() for batch in batches])
    with full_precision(planes), np.errstate(invalid="ignore"):
        patterns = learn_patterns(planes)
        chunks = (textures(chunk, patterns).numpy() for chunk in planes.split(AXES_SAMPLE))
        sample = next(chunks)
        components = min(TEXTURE_COMPONENTS, len(sample))
        axes = PCA(components, svd_solver="randomized", random_state=0).fit(sample)
        return np.concatenate([_half_whitened(rows, axes) for rows in chain([sample], chunks)])


def _half_whitened(rows: NDArray[np.float32], axes: PCA) -> NDArray[np.float32]:
    """Or the coarse shape, which many objects share, would drown the details."""
    points = axes.transform(rows) / (axes.explained_variance_ + 1e-12) ** 0.25
    return F.normalize(torch.from_numpy(points)).numpy()


def _thumbnails(images: Tensor) -> Tensor:
    largest = math.isqrt(THUMBNAIL_VALUES // images.shape[1])
    height, width = (min(side, largest) for side in images.shape[2:])
    return average_to(images.float(), height, width).flatten(1).cpu()
