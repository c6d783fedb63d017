"""t-SNE (van der Maaten and Hinton, 2008) with equal weights on each point's nearest neighbours.

scikit-learn's takes 0.4 s for 100 points and 8 s for 2,000, and every run writes a report. For so
few points, summing all pairs as matrix products beats its tree.
"""

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics.pairwise import euclidean_distances
from sklearn.utils.extmath import randomized_svd

COMPONENTS = 50
NEIGHBOURS = 12
# (steps, factor on attraction, momentum). A last factor above 1 leaves gaps between clusters.
PHASES = (40, 8.0, 0.7), (130, 1.5, 0.88)
FEW_POINTS = 200  # settle in half the steps
BLOCK = 100  # rows of the pairwise kernel at a time, so that they stay in the CPU's cache

Points = NDArray[np.float32]


def tsne(features: Points) -> Points:
    """(N, D) -> (N, 2). Time is quadratic in N."""
    count = len(features)
    if count == 1:
        return np.zeros((1, 2), np.float32)
    reduced = _principal_components(features)
    heads, tails = _neighbour_pairs(reduced)
    # The noise parts identical images, and gives a single feature its second axis.
    places = np.random.default_rng(0).normal(0, 1e-3, (count, 2)).astype(np.float32)
    places[:, : reduced.shape[1]] += 0.1 * reduced[:, :2] / (reduced[:, 0].std() or 1)
    velocity = np.zeros_like(places)
    # Dividing a step by the point's number of links keeps hubs from overshooting.
    links = np.bincount(heads, minlength=count)[:, None]
    for steps, exaggeration, momentum in PHASES:
        for _ in range(steps // 2 if count <= FEW_POINTS else steps):
            pull = _attraction(places, heads, tails)
            push = _repulsion(places) * len(heads) / exaggeration
            velocity = momentum * velocity + (push - pull) / links
            places += velocity
    return places


def _principal_components(features: Points) -> Points:
    finite = np.where(np.isfinite(features), features, np.float32(0))
    finite /= np.abs(finite).max() or 1
    finite = finite - finite[0]  # equal rows become exact zeros, which a mean's rounding misses
    finite /= np.abs(finite).max() or 1
    finite -= finite.mean(0)
    left, lengths, _ = randomized_svd(
        finite, min(COMPONENTS, *finite.shape), n_iter=2, random_state=0
    )
    return left * lengths


def _neighbour_pairs(points: Points) -> tuple[NDArray[np.intp], ...]:
    """Both directions of each link."""
    distances = euclidean_distances(points, squared=True)
    np.fill_diagonal(distances, np.inf)
    count = min(NEIGHBOURS, int(0.7 * np.sqrt(len(points) + 1)))
    linked = np.zeros(distances.shape, bool)
    np.put_along_axis(linked, np.argpartition(distances, count - 1)[:, :count], True, axis=1)
    return np.nonzero(linked | linked.T)


def _attraction(places: Points, heads: NDArray[np.intp], tails: NDArray[np.intp]) -> NDArray:
    x, y = (axis[heads] - axis[tails] for axis in places.T)
    kernel = 1 / (1 + x * x + y * y)
    return np.array([np.bincount(heads, kernel * gap, len(places)) for gap in (x, y)]).T


def _repulsion(places: Points) -> Points:
    ones = np.ones(len(places), np.float32)
    squares = np.square(places).sum(1)
    x, y = places.T
    left = np.array([x, y, ones, 1 + squares]).T
    right = np.array([-2 * x, -2 * y, squares, ones])  # left @ right = 1 + squared distances
    sums, total = np.empty_like(left), -float(len(places))  # a point does not repel itself
    for start in range(0, len(places), BLOCK):
        kernel = left[start : start + BLOCK] @ right
        np.divide(1, kernel, out=kernel)
        total += float((kernel @ ones).sum())
        sums[start : start + BLOCK] = np.square(kernel, out=kernel) @ left
    return (places * sums[:, 2:3] - sums[:, :2]) / max(total, 1e-3)
