"""Lays features out on a plane by t-SNE (van der Maaten and Hinton, 2008), through openTSNE."""

import numpy as np
from sklearn.utils.extmath import randomized_svd

from clustering.neighbours.search import Points, nearest
from clustering.space import distinct_sample

COMPONENTS = 50
NEIGHBOURS = 12
# (steps, factor on attraction, momentum). A last factor above 1 leaves gaps between clusters.
# Every run writes a report, so there are far fewer steps than openTSNE's 750.
PHASES = (40, 8.0, 0.7), (130, 1.5, 0.88)
MOST_LAID_OUT = 5000


def tsne(features: Points) -> Points:
    """Lay out (N, D) features as (N, 2) places. The same features always get the same places."""
    from openTSNE import TSNEEmbedding, affinity

    count = len(features)
    if count == 1:
        return np.zeros((1, 2), np.float32)
    reduced = _principal_components(features)
    # The noise parts identical images, and gives a single feature its second axis.
    start = np.random.default_rng(0).normal(0, 1e-3, (count, 2))
    start[:, : reduced.shape[1]] += 0.1 * reduced[:, :2] / (reduced[:, 0].std() or 1)
    neighbours = min(NEIGHBOURS, int(0.7 * np.sqrt(count + 1)))
    links = affinity.Uniform(reduced, neighbours, method="exact", symmetrize="max")
    places = TSNEEmbedding(start, links, negative_gradient_method="bh", theta=0.8)
    for steps, exaggeration, momentum in PHASES:
        places = places.optimize(steps, exaggeration=exaggeration, momentum=momentum)
    return np.array(places, np.float32)


def tsne_of_many(points: Points) -> Points:
    """Lay out any number of (N, D) points as (N, 2) places.

    Only a sample goes through t-SNE. Any other point is put close to its nearest in the sample.
    """
    sample = points[distinct_sample(points, MOST_LAID_OUT, seed=0)]
    laid_out = tsne(sample)
    near = nearest(sample, points, min(2, len(sample)))
    first, second = laid_out[near[:, 0]], laid_out[near[:, -1]]
    reach = np.linalg.norm(first - second, axis=1, keepdims=True)
    reach = reach.clip(max=np.median(reach))
    moved = (points != sample[near[:, 0]]).any(1, keepdims=True)
    steps = np.random.default_rng(0).normal(0, 0.5, first.shape)
    return (first + moved * reach * steps).astype(np.float32)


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
