"""An overview of the clusters from a sample of their images: galleries and a map."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.stats.qmc import Halton
from sklearn.metrics.pairwise import euclidean_distances

from clustering.layout import tsne
from uvl.report.sorting import Sorting

MOST_IMAGES, LONGEST_ROW = 1200, 12  # in all galleries together, and in one row
MOST_DOTS = 1500
FEWEST_DOTS_OF_A_CLUSTER = 3
MOST_SIGNS = 40
WIDTH, HEIGHT, MARGIN = 1000, 700, 30
JITTER = 3


class Gallery(NamedTuple):
    """The images that stand for one cluster."""

    cluster: int
    size: int
    typical: list[int]
    doubtful: list[int]


def galleries(sorting: Sorting) -> list[Gallery]:
    """Choose a gallery for each cluster that has images, or for the largest if they are many."""
    members = sorting.members()
    filled = [cluster for cluster, images in enumerate(members) if len(images)]
    shown = sorted(sorted(filled, key=lambda cluster: -len(members[cluster]))[: MOST_IMAGES // 2])
    row = min(LONGEST_ROW, MOST_IMAGES // (2 * len(shown)))
    return [_gallery(sorting, cluster, members[cluster], row) for cluster in shown]


def _gallery(sorting: Sorting, cluster: int, images: NDArray[np.intp], row: int) -> Gallery:
    typicality, confidence = sorting.typicality[images], sorting.confidence[images]
    # A small cluster gives half to each row. Confidence often saturates, so typicality breaks ties.
    typical = images[np.argsort(-typicality, kind="stable")[: min(row, (len(images) + 1) // 2)]]
    doubtful = images[np.lexsort((typicality, confidence))[: min(row, len(images) // 2)]]
    return Gallery(cluster, len(images), typical.tolist(), doubtful.tolist())


def cluster_map(sorting: Sorting) -> dict[str, Any]:
    """Place a sample by t-SNE of its features alone, so the map can disagree with the clusters.

    The template's `dots` give each image's x and y, and `signs` those of each cluster's number.
    """
    images = _sample(sorting)
    places = _framed(tsne(np.asarray(sorting.features[images], np.float32)))
    clusters = sorting.clusters[images]
    drawn = np.unique(clusters).tolist()
    signed = drawn if len(drawn) <= MOST_SIGNS else []
    return {
        "dots": dict(zip(images.tolist(), places.tolist(), strict=True)),
        "signs": {cluster: _medoid(places[clusters == cluster]) for cluster in signed},
        "radius": round(float(np.clip(160 / np.sqrt(len(images)), 4, 9)), 1),
        "width": WIDTH,
        "height": HEIGHT,
    }


def _sample(sorting: Sorting) -> NDArray[np.intp]:
    """Sample each cluster by its size, but so that a small one is not lost."""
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
    """Find the most central dot. Unlike the mean, it lies in a cluster that is in two pieces."""
    return places[euclidean_distances(places).sum(1).argmin()].tolist()
