"""The steps that choose a number of clusters, fit them, and keep their numbers steady."""

import numpy as np
from scipy.optimize import linear_sum_assignment

from clustering.clusterer import Clusterer
from clustering.count import CountChoice, choose_count
from clustering.kmeans import KMeans
from clustering.linear_head import LinearHead
from clustering.neighbours.search import Indices, Points
from clustering.space import distinct_sample
from clustering.storage import with_count
from datamodules.files.listing import FEWEST_IMAGES
from uvl.features.network import NetworkSettings
from uvl.messages import working
from uvl.records import Count

MOST_FITTED = 30_000  # of the pictures that are left when duplicates are taken out, to spare a copy


def refuse_alike(images: int, features: Points, wanted: Count) -> None:
    """Refuse features of which too few differ, though their pictures may."""
    different = distinct_sample(features, 2 if wanted == "auto" else wanted, seed=0)
    refuse_too_few(images, len(different), wanted)


def refuse_too_few(images: int, different: int, wanted: Count) -> None:
    if wanted != "auto" and images < wanted:
        raise ValueError(f"{images} images are too few for {wanted} clusters")
    if different < 2:
        raise ValueError(f"all {images:,} images look the same, so there is nothing to sort")
    if wanted != "auto" and different < wanted:
        raise ValueError(f"only {different} of the images differ, too few for {wanted} clusters")


def rows_to_fit(features: Points, originals: Indices, wanted: Count) -> Points:
    """Count each group of duplicates once, if that leaves pictures enough."""
    kept = np.unique(originals)
    if not max(FEWEST_IMAGES, 0 if wanted == "auto" else wanted) <= len(kept) < len(features):
        return features
    return features[np.sort(np.random.default_rng(0).permutation(kept)[:MOST_FITTED])]


def count_clusters(
    features: Points, kind: Clusterer, wanted: Count, settings: NetworkSettings, fewest: int = 2
) -> tuple[int, CountChoice | None]:
    """The number of clusters, and the scores behind it if it was left to be chosen."""
    if wanted != "auto":
        return wanted, None
    choice = choose_count(with_count(kind, 2), features, settings.seed, fewest, settings.progress)
    return choice.clusters, choice


def fit_clusterer(
    features: Points, kind: Clusterer, count: int, head: str | None, settings: NetworkSettings
) -> Clusterer:
    """Train `head`, or else fit a clusterer of this kind. K-means stands in for a method's own."""
    if head:
        from uvl.features.building import train_head  # it loads Lightning

        return train_head(settings, head, features, count)
    clusterer = KMeans(count) if isinstance(kind, LinearHead) else with_count(kind, count)
    with working("Clustering", settings.progress):
        return clusterer.fit(features, seed=settings.seed)


def keep_numbers(clusterer: Clusterer, features: Points, before: Indices) -> None:
    """Renumber the clusters, so that as many pictures as can keep the number that they had."""
    count, now = clusterer.clusters, clusterer.predict(features)
    shared, possible = np.zeros((count, count)), (before >= 0) & (before < count)
    np.add.at(shared, (before[possible], now[possible]), 1)
    clusterer.renumber(linear_sum_assignment(shared, maximize=True)[1].tolist())
