"""Pairs each image with a similar one, so that a method learns what no augmentation imitates.

A partner is near in the method's own features, or ends a random walk among similar images. Two
views of one object can differ more than views of two objects. But where views are dense, small
steps lead from any view of an object to any other, and hardly ever to another object.
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Annotated

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from clustering.neighbours.descriptors import Comparison, describe
from clustering.neighbours.graph import NeighbourGraph
from clustering.neighbours.search import nearest
from clustering.ranges import NotNegative, Share, T, between, check_ranges

Links = Annotated[T, between(1, 256)]

ROWS_AT_ONCE = 512
MANIFOLD_SAMPLE = 60_000  # dense enough to tell, in 250 MB

DIMENSION_SAMPLE, DIMENSION_NEIGHBOURS = 1000, 12
MANIFOLD_DIMENSION = 3.2  # orbits of chairs have under 3, typefaces 4, and handwriting over 9


@dataclass(frozen=True)
class Neighbours:
    """How an image's partner is chosen. With no `pool`, `walk` or `nearest`, it is itself.

    Args:
        pool: Take the nearest, by the method's own features, of this many random training images.
            A smaller pool gives more distant neighbours.
        after_epochs: Epochs to train before a pool is searched, until the features are worth it.
        walk: Or walk this many random steps between images whose pixels are nearly the same.
            With a pool too, walks are taken only if the images lie on low-dimensional manifolds.
        links: A step leads to one of this many nearest images.
        shared: And only if the two have this many of their nearest in common.
        compare: What makes images near, for a walk.
        nearest: Or take one of this many nearest images, as SCAN does. They are found once, by
            the method's own features, among all training images.
        after_share: The share of the run that is trained before `nearest` are found.
    """

    pool: Annotated[int | None, between(2, 16_384)] = None
    after_epochs: NotNegative[int] = 1
    walk: Annotated[int | None, between(1, 1_000_000)] = None
    links: Links[int] = 12
    shared: int = 0
    compare: Comparison = "pixels"
    nearest: Links[int | None] = None
    after_share: Share = 0.5

    def __post_init__(self) -> None:
        check_ranges(self, "model.neighbours.")
        if self.nearest and (self.pool or self.walk):
            raise ValueError("model.neighbours.nearest needs pool and walk to be null")
        if not 0 <= self.shared < self.links:
            raise ValueError(f"model.neighbours.shared must lie between 0 and {self.links - 1}")

    @property
    def used(self) -> bool:
        """Whether any image is paired with another."""
        return bool(self.pool or self.walk or self.nearest)

    @property
    def source(self) -> str | bool:
        """Where partners come from, in words for the results.

        It is False for no partners, and True if the images will decide between a pool and walks.
        """
        if self.nearest:
            return f"among the {self.nearest} nearest"
        if bool(self.pool) == bool(self.walk):
            return self.used
        return "by walks" if self.walk else "from a pool"


@dataclass
class Pairing:
    """Draws a partner for each of a set of images, anew for each epoch."""

    settings: Neighbours
    images: Callable[[int | None], Iterable[Tensor]]  # batches of the first so many, or of all
    features: Callable[[], Tensor]  # every image's present features
    device: torch.device | None = None  # where walks are taken
    graph: Tensor | None = None  # each image's neighbours, (N, links), once they are found

    def __post_init__(self) -> None:
        undecided = self.settings.walk and self.settings.pool
        self.walks = None if undecided else bool(self.settings.walk)

    @property
    def source(self) -> str | bool:
        """Where partners come from, in words, once the images have decided."""
        if self.walks is None or not (self.settings.pool or self.settings.walk):
            return self.settings.source
        return "by walks" if self.walks else "from a pool"

    def decide(self) -> None:
        """Choose between walks and a pool, if the settings allow both."""
        if self.walks is None:
            self.walks = form_manifolds(self.images(MANIFOLD_SAMPLE))

    def draw(self, epoch: int) -> Tensor | None:
        """Draw the index of each image's partner, (N,), or None while each image is its own."""
        settings = self.settings
        self.decide()
        if settings.nearest:
            if self.graph is None:
                directions = F.normalize(self.features()).cpu().numpy()
                others = NeighbourGraph.among(directions, settings.nearest).others
                self.graph = torch.from_numpy(others)
            return walk(self.graph, steps=1)
        if self.walks:
            if self.graph is None:
                images = self.images(None)
                self.graph = link_similar(images, settings.links, settings.compare, settings.shared)
            return walk(self.graph.to(self.device), settings.walk or 0)
        if settings.pool and epoch >= settings.after_epochs:
            return nearest_in_pools(self.features(), settings.pool)
        return None


def step_at_share(share: float, steps: float) -> int:
    """Return the step at which that share of a run is done. Even the shortest run reaches it."""
    return int(max(0, min(round(share * steps), steps - 1)))


def nearest_in_pools(features: Tensor, pool: int) -> Tensor:
    """Deal the rows into random groups of about `pool`; give each its group's most similar row."""
    unit, table = F.normalize(features), torch.empty(len(features), dtype=torch.long)
    for group in torch.randperm(len(unit)).tensor_split(max(1, len(unit) // pool)):
        members = unit[group]
        for start in range(0, len(group), ROWS_AT_ONCE):
            rows = slice(start, start + ROWS_AT_ONCE)
            similarities = members[rows] @ members.T
            similarities.diagonal(start).fill_(-torch.inf)
            table[group[rows]] = group[similarities.argmax(1).cpu()]
    return table


def link_similar(
    batches: Iterable[Tensor], links: int, compare: Comparison = "pixels", shared: int = 0
) -> Tensor:
    """Find each image's mutual neighbours, (N, links), by the descriptor that `compare` names."""
    graph = NeighbourGraph.among(describe(batches, compare), links)
    return torch.from_numpy(graph.mutual(shared).others)


def walk(graph: Tensor, steps: int) -> Tensor:
    """Walk at random from every image of `graph`, (N, links), and return where each walk ends."""
    images, links = graph.shape
    places, flat = torch.arange(images, device=graph.device), graph.flatten()
    for _ in range(steps):
        choices = torch.randint(links, (images,), device=graph.device)
        places = flat.index_select(0, choices.add_(places, alpha=links))
    return places


def form_manifolds(batches: Iterable[Tensor]) -> bool:
    """Return whether the images vary in only a few ways, as views of turning objects do.

    In d dimensions, three times the neighbours lie within 3^(1/d) times the distance (Farahmand et
    al. 2007). The nearest three are passed over, since near-copies would seem a manifold.
    """
    points = np.unique(describe(batches).round(3), axis=0)
    if len(points) <= DIMENSION_NEIGHBOURS:
        return False
    sample = points[:: max(1, len(points) // DIMENSION_SAMPLE)]
    found = points[nearest(points, sample, DIMENSION_NEIGHBOURS + 1)]
    distances = np.sort(np.linalg.norm(found - sample[:, None], axis=2))
    logs = np.log(distances[:, 1:].clip(1e-6))
    growth = np.median(logs[:, -1] - logs[:, DIMENSION_NEIGHBOURS // 3 - 1])
    return bool(growth > math.log(3) / MANIFOLD_DIMENSION)
