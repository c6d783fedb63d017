"""Graphs of nearest neighbours, and the slowest modes of a random walk on them."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import eigh
from scipy.sparse import csr_array, diags_array

from clustering.neighbours.search import Indices, Points, nearest_others, squared_distances

SCALE_RANK, GAP = 5, 3  # a link spans a gap if its square is this many times the usual
PAIRS_AT_ONCE = 2**22

DENSE_UP_TO = 500
ROUNDS, DEGREE, SPARE_MODES = 10, 8, 16


@dataclass
class NeighbourGraph:
    """Points, (N, D), and the nearest others of each."""

    points: Points
    others: Indices  # (N, links), nearest first

    @classmethod
    def among(cls, points: Points, links: int, progress: bool = False) -> Self:
        """Link each point to its `links` nearest, or to all others if there are too few."""
        return cls(points, nearest_others(points, min(links, len(points) - 1), progress))

    def nearest(self, links: int) -> Self:
        """Return the graph with only the nearest `links` of each point."""
        return replace(self, others=self.others[:, :links])

    def matrix(self, weights: NDArray[Any] | None = None) -> csr_array:
        """Return the links as a sparse (N, N) matrix. `weights` have the shape of `others`."""
        count, links = self.others.shape
        values = np.ones(count * links) if weights is None else weights.ravel()
        index = np.int32 if count * links < 2**30 else np.int64
        starts = np.arange(count + 1, dtype=index) * links
        return csr_array((values, self.others.astype(index).ravel(), starts), (count, count))

    def mutual(self, shared: int = 0) -> Self:
        """Keep only the mutual links, and put the point itself in place of every other one.

        The links likeliest to join two objects go one way, or have fewer than `shared` neighbours
        in common (Jarvis and Patrick 1973). With two-way links, a walk ends at each point equally
        often.
        """
        count, links = self.others.shape
        kept, step = np.empty_like(self.others), max(1, PAIRS_AT_ONCE // max(1, links**2))
        for rows in np.split(np.arange(count), range(step, count, step)):
            own, ours = rows[:, None], self.others[rows]
            theirs = self.others[ours]  # (rows, links, links)
            trusted = (theirs == own[:, None]).any(2)
            if shared:
                in_common = sum((theirs == column[:, None, None]).any(2) for column in ours.T)
                trusted &= in_common >= shared
            kept[rows] = np.where(trusted, ours, own)
        return replace(self, others=kept)

    def by_rank(self) -> csr_array:
        """Weigh links by rank, so that dense and sparse regions count alike: symmetric, (N, N).

        A link across a gap weighs less, by the scale at its ends (Zelnik-Manor and Perona 2004).
        """
        points, others, links = self.points, self.others, self.others.shape[1]
        squares = squared_distances(points, points, others) + 1e-9
        scales = np.sqrt(squares[:, min(SCALE_RANK, links) - 1])
        reach = (GAP * scales[:, None] * scales[others] / squares).clip(1e-3, 1)
        one_way = self.matrix(np.square(reach) / np.arange(2, links + 2, dtype=np.float32))
        return one_way + one_way.T


def slowest_modes(graph: csr_array, count: int) -> tuple[Points, Points]:
    """Find the normalised Laplacian's smallest eigenvalues, rising, and their vectors."""
    size = graph.shape[0]
    count, scale = min(count, size), diags_array(graph.sum(1).clip(1e-9) ** -0.5)
    walk = scale @ graph @ scale
    if size <= max(DENSE_UP_TO, 10 * count):
        values, vectors = eigh(walk.toarray(), driver="evd")
    else:
        values, vectors = _by_subspace_iteration(walk, count + SPARE_MODES)
    return (1 - values[::-1][:count]).clip(0), vectors[:, ::-1][:, :count].copy()


def _by_subspace_iteration(walk: csr_array, count: int) -> tuple[Points, Points]:
    """Find the walk's largest eigenvalues with a Chebyshev filter (Zhou and Saad 2007).

    Each piece of a graph repeats the eigenvalue 1, and SciPy's Lanczos method misses repeats.
    """
    vectors = np.random.default_rng(0).standard_normal((walk.shape[0], count), np.float32)
    cut = 0.0  # eigenvalues from -1 to this are damped
    for _ in range(ROUNDS):
        middle, half = (cut - 1) / 2, (cut + 1) / 2
        before, vectors = vectors, (walk @ vectors - middle * vectors) / half
        for _ in range(DEGREE - 1):
            before, vectors = vectors, (walk @ vectors - middle * vectors) * (2 / half) - before
        basis = np.linalg.qr(vectors)[0]
        values, turn = np.linalg.eigh(basis.T @ (walk @ basis))
        vectors, cut = basis @ turn, float(np.clip(values[0], 0, 0.99))
    return values, vectors
