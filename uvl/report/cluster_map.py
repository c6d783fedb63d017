"""A sample of the images as dots on a plane."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.stats.qmc import Halton
from sklearn.metrics.pairwise import euclidean_distances

from clustering.layout import tsne
from uvl.report.sorting import Sorting

MOST_DOTS = 1500
FEWEST_DOTS_OF_A_CLUSTER = 3
MOST_SIGNS = 40
WIDTH, HEIGHT, MARGIN = 1000, 700, 30
JITTER = 3


@dataclass
class ClusterMap:
    dots: dict[int, list[float]]  # image -> x, y
    signs: dict[int, list[float]]  # cluster -> where its number is written
    radius: float
    width: int = WIDTH
    height: int = HEIGHT


def cluster_map(sorting: Sorting) -> ClusterMap:
    """The places follow from the features alone, so the map can disagree with the clusters."""
    images = _sample(sorting)
    places = _framed(tsne(np.asarray(sorting.features[images], np.float32)))
    clusters = sorting.clusters[images]
    signed = np.unique(clusters).tolist()
    if len(signed) > MOST_SIGNS:
        signed = []
    return ClusterMap(
        dots=dict(zip(images.tolist(), places.tolist(), strict=True)),
        signs={cluster: _medoid(places[clusters == cluster]) for cluster in signed},
        radius=round(float(np.clip(160 / np.sqrt(len(images)), 4, 9)), 1),
    )


def _sample(sorting: Sorting) -> NDArray[np.intp]:
    """From each cluster by its size, but so that a small one is not lost."""
    generator = np.random.default_rng(0)
    turn = np.empty(len(sorting.clusters))
    for images in sorting.members():
        rank = generator.permutation(len(images)) - FEWEST_DOTS_OF_A_CLUSTER
        turn[images] = np.where(rank < 0, rank, rank / max(1, len(images)))
    return np.sort(np.argsort(turn, kind="stable")[:MOST_DOTS])


def _framed(places: NDArray[np.float32]) -> NDArray[np.float64]:
    frame = np.array([WIDTH, HEIGHT])
    centred = places - (places.min(0) + places.max(0)) / 2
    spans = np.maximum(np.ptp(places, axis=0), 1e-6)
    # Images with the same neighbours can land on one spot, where only one could be pointed at.
    jitter = JITTER * (2 * Halton(2, scramble=False).random(len(places)) - 1)  # evenly spread
    return (frame / 2 + centred / spans * (frame - 2 * MARGIN) + jitter).round(1)


def _medoid(places: NDArray[np.float64]) -> list[float]:
    """Unlike their mean, it lies among the dots of a cluster that is in two pieces."""
    return places[euclidean_distances(places).sum(1).argmin()].tolist()
