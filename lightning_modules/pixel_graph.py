"""A graph of images whose pixels are nearly the same, and random walks on it.

Two views of one object can differ more than views of two objects. But where views are dense, small
steps lead from any view of an object to any other, and hardly ever to another object.
"""

from collections.abc import Iterable

import torch
from sklearn.decomposition import PCA
from sklearn.neighbors import NearestNeighbors
from torch import Tensor
from torch.nn import functional as F

LARGEST_SIDE, COMPONENTS = 32, 64


def link_similar(batches: Iterable[Tensor], links: int) -> Tensor:
    """Each image's nearest others, (N, links); itself where the other does not link back.

    Links that go one way are the likeliest to join two objects. Without them, a walk also ends at
    every image equally often.
    """
    pixels = torch.cat([_thumbnails(batch) for batch in batches]).numpy()
    points = PCA(min(COMPONENTS, *pixels.shape), svd_solver="covariance_eigh").fit_transform(pixels)
    search = NearestNeighbors(n_neighbors=min(links, len(points) - 1), algorithm="brute")
    others = torch.from_numpy(search.fit(points).kneighbors(return_distance=False))
    own = torch.arange(len(others))[:, None]
    mutual = torch.stack([(others[column] == own).any(1) for column in others.T], dim=1)
    return others.where(mutual, own)


def walk(graph: Tensor, steps: int) -> Tensor:
    """Where a random walk from each image ends."""
    images, links = graph.shape
    places, flat = torch.arange(images, device=graph.device), graph.flatten()
    for _ in range(steps):
        choices = torch.randint(links, (images,), device=graph.device)
        places = flat.index_select(0, choices.add_(places, alpha=links))
    return places


def _thumbnails(images: Tensor) -> Tensor:
    height, width = (min(side, LARGEST_SIDE) for side in images.shape[2:])
    return F.adaptive_avg_pool2d(images.float(), (height, width)).flatten(1).cpu()
