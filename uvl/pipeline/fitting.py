"""The steps from images to clusters: identities, features, duplicates, clusters and names."""

from typing import Any, NamedTuple, cast

import numpy as np
import torch
from scipy.optimize import linear_sum_assignment

from clustering.clusterer import Clusterer
from clustering.count import CountChoice, choose_count
from clustering.diffusion import Diffusion
from clustering.kmeans import KMeans
from clustering.linear_head import LinearHead
from clustering.neighbours.search import Indices, Points
from clustering.novelty import Novelty
from clustering.protocol import NamedClusters
from clustering.space import distinct_sample
from clustering.storage import with_count
from datamodules.files.listing import FEWEST_IMAGES
from datamodules.sources import Source, source_of
from datamodules.sources.catalogue import Catalogue
from uvl.features.embedding import Embedder, embedder_for, share_of
from uvl.features.given import features_of_images, is_matrix, read_features
from uvl.features.network import Network
from uvl.features.screening import Known, all_features, measured, most_seen
from uvl.messages import working
from uvl.model import OWN_FEATURES, Model
from uvl.pipeline.analysis import threads_for
from uvl.pipeline.settings import Settings
from uvl.quality.copies import find_originals
from uvl.records import Count, Derived, Estimates, Fit, Hierarchy, NameScores
from uvl.training.run_files.record import environment
from uvl.words.model import WordModel, in_doubt, score_names

MOST_FITTED = 30_000  # of the pictures that are left when duplicates are taken out, to spare a copy


class Inputs(NamedTuple):
    """The images, with their pixels or with the user's own features."""

    images: Catalogue
    source: Source | None  # it holds each picture once; bare features have none
    own_features: Points | None  # of each picture, if the user gave them


class Features(NamedTuple):
    """A folder's feature vectors, the network that computed them, and how to cluster them."""

    rows: Points  # for each picture
    network: Network | None
    kind: Clusterer
    wanted: Count
    embedded: int = 0  # how many pictures a network had to run on
    estimates: Estimates | None = None


class Reusable(NamedTuple):
    """The results that are at hand already. A step runs only if its result is missing here."""

    clusters: Indices | None = None  # of each picture, or -1; new clusters take these numbers
    clusterer: Clusterer | None = None  # it stays, if it has as many clusters as are wanted
    choice: CountChoice | None = None
    fewest_clusters: int = 2
    originals: Indices | None = None
    name_scores: NameScores | None = None
    derived: Derived = Derived()


def fit_images(
    given: Any, embeddings: Any, settings: Settings, trained: Model | None = None
) -> tuple[Model, Fit, Derived]:
    """Sort images for the first time, with a new network or with that of a `trained` model."""
    inputs = read_inputs(given, embeddings, settings, None)
    features = features_of(inputs, settings, trained, None)
    kind = features.kind
    has_own_clusters = isinstance(kind, LinearHead) and kind.fitted and not settings.head
    kept = Reusable(clusterer=kind if has_own_clusters else None)
    return sort_features(inputs, features, settings, kept)


def read_inputs(given: Any, embeddings: Any, settings: Settings, known: Catalogue | None) -> Inputs:
    """List and identify the images. A file that is `known`, and unchanged, is not read again."""
    if is_matrix(given):
        if embeddings is not None:
            raise ValueError("a matrix is taken for features, so it needs no embeddings")
        rows = read_features(given)
        images = Catalogue.of_features(rows)
        return Inputs(images, None, rows[images.firsts])
    source = source_of(given, settings.progress, settings.exclude)
    images = Catalogue.of(source, known, settings.progress)
    _refuse_too_few(len(images.names), len(images.identities), settings.count or "auto")
    own = None if embeddings is None else features_of_images(embeddings, images)[images.firsts]
    return Inputs(images, source.take(images.firsts.tolist()), own)


def features_of(
    inputs: Inputs, settings: Settings, model: Model | None, known: Known | None
) -> Features:
    """Take the user's features, or else embed the pictures that are not `known` by identity."""
    images, source, own = inputs
    if own is None and model and not model.network and known:
        places = known.places_of(images.identities)
        own = known.features[places] if places.min() >= 0 else None
    if own is not None:
        kind = model.clusterer if model else Diffusion()
        return Features(own, None, kind, settings.count or "auto")
    assert source is not None
    with embedder_for(images, source, settings) as embedder:
        if model:
            network, kind, count = model.require_network(), model.clusterer, settings.count
        else:
            from uvl.features.building import network_for  # it loads Lightning

            network, kind, count = network_for(embedder, settings)
        rows, estimates = all_features(embedder, network, known, settings)
    return Features(rows, network, kind, count or kind.clusters, len(embedder.embedded), estimates)


def embed_share(given: Any, settings: Settings, model: Model | None, rank: int) -> int:
    """Embed one machine's share of the images into the cache, and return how many it holds."""
    if not (0 < rank < settings.machines and settings.caches):
        raise ValueError("a share needs a cache, and a rank from 1 that is below `machines`")
    from uvl.features.building import untrained_network  # it loads Lightning

    images, source, _ = read_inputs(given, None, settings, None)
    assert source is not None
    network = model.require_network() if model else untrained_network(source, settings)
    share = share_of(range(len(images.identities)), rank, settings.machines) if network else ()
    if network and share:
        Embedder(
            images, source, settings.caches, settings.progress, settings.devices, rank=rank
        ).rows(network, share)
    return len(share)


def sort_features(
    inputs: Inputs, features: Features, settings: Settings, kept: Reusable
) -> tuple[Model, Fit, Derived]:
    """Find the duplicates and the clusters, and match the pictures to any class names."""
    (images, source, _), (rows, network, _, wanted, embedded, estimates) = inputs, features
    different = distinct_sample(rows, 2 if wanted == "auto" else wanted, seed=0)
    _refuse_too_few(len(images.names), len(different), wanted)
    originals, scores = kept.originals, kept.name_scores
    with threads_for(len(rows)):
        if originals is None:
            originals = find_originals(images, source, measured(rows, estimates), settings.progress)
        clusterer, choice, levels = _cluster(features, originals, settings, kept)
        verdict = clusterer.judge(rows)
        # New images are measured, and would all look unfamiliar beside smooth estimates.
        novelty = Novelty.of(rows[~estimates.pictures] if estimates else rows)
    if settings.classes and not scores:
        scores = _score_names(inputs, features, settings.classes, settings)

    own = {"method": OWN_FEATURES, "method_details": {}, **environment(torch.device("cpu"), 1)}
    of_run = {"seed": settings.seed, "head": settings.head, "n_embedded": embedded}
    record = (network.record if network else own) | of_run
    model = Model(network, NamedClusters(clusterer, {}), record, novelty)
    fit = Fit(settings.parameters, images, rows, originals, verdict, choice, scores, estimates)
    hierarchy = levels and levels | {clusterer.clusters: verdict.clusters}
    return model, fit, kept.derived._replace(hierarchy=hierarchy)


def fit_clusterer(features: Points, kind: Clusterer, count: int, settings: Settings) -> Clusterer:
    """Train the head, or else fit a clusterer of this kind. K-means stands in for a method's."""
    if settings.head:
        from uvl.features.building import train_head  # it loads Lightning

        return train_head(settings, settings.head, features, count)
    clusterer = KMeans(count) if isinstance(kind, LinearHead) else with_count(kind, count)
    with working("Clustering", settings.progress):
        return clusterer.fit(features, seed=settings.seed)


def keep_numbers(clusterer: Clusterer, features: Points, before: Indices) -> None:
    """Renumber the clusters, so that as many pictures as can keep the number that they had."""
    count, now = clusterer.clusters, clusterer.predict(features)
    shared, possible = np.zeros((count, count)), (before >= 0) & (before < count)
    np.add.at(shared, (before[possible], now[possible]), 1)
    clusterer.renumber(linear_sum_assignment(shared, maximize=True)[1].tolist())


def _cluster(
    features: Features, originals: Indices, settings: Settings, kept: Reusable
) -> tuple[Clusterer, CountChoice | None, Hierarchy | None]:
    """Choose a number of clusters. Then keep the clusterer, take a level, or fit a new one."""
    rows, kind, wanted = features.rows, features.kind, features.wanted
    sample, levels = _rows_to_fit(rows, originals, wanted), kept.derived.hierarchy
    if wanted != "auto":
        count, choice = wanted, None
    elif kept.choice:
        count, choice = kind.clusters, kept.choice
    else:
        fewest = min(kept.fewest_clusters, len(sample))
        choice = choose_count(with_count(kind, 2), sample, settings.seed, fewest, settings.progress)
        count = choice.clusters
    if kept.clusterer and kept.clusterer.clusters == count:
        return kept.clusterer, choice, levels

    if levels and wanted in levels and isinstance(kind, Diffusion):
        clusterer = with_count(kind, count)
        cast(Diffusion, clusterer).follow(rows, levels[count])
    else:
        clusterer, levels = fit_clusterer(sample, kind, count, settings), None
    if kept.clusters is not None:
        keep_numbers(clusterer, rows, kept.clusters)
    return clusterer, choice, levels


def _score_names(
    inputs: Inputs, features: Features, names: list[str], settings: Settings
) -> NameScores:
    """Match the pictures to the names, and show the large network those whose class is in doubt."""
    (images, source, _), network = inputs, features.network
    words = WordModel(settings.word_model, network, settings)
    scores = score_names(names, words.of_images(images, features.rows, source), words)
    if features.estimates and words.gave_the_features and network and source:
        doubtful = in_doubt(scores, features.estimates.pictures)[
            : most_seen(len(features.rows)) // 4
        ]
        with embedder_for(images, source, settings) as embedder:
            if doubtful:
                vectors = words.of_images(images, embedder.rows(network, doubtful), source)
                scores.logits[doubtful] = score_names(names, vectors, words).logits
    return scores


def _rows_to_fit(features: Points, originals: Indices, wanted: Count) -> Points:
    """Count each group of duplicates once, if that leaves pictures enough."""
    kept = np.unique(originals)
    if not max(FEWEST_IMAGES, 0 if wanted == "auto" else wanted) <= len(kept) < len(features):
        return features
    return features[np.sort(np.random.default_rng(0).permutation(kept)[:MOST_FITTED])]


def _refuse_too_few(images: int, different: int, wanted: Count) -> None:
    if images < FEWEST_IMAGES:
        raise ValueError(f"sorting needs {FEWEST_IMAGES} images or more, not {images}")
    if wanted != "auto" and images < wanted:
        raise ValueError(f"{images} images are too few for {wanted} clusters")
    if different < 2:
        raise ValueError(f"all {images:,} images look the same, so there is nothing to sort")
    if wanted != "auto" and different < wanted:
        raise ValueError(f"only {different} of the images differ, too few for {wanted} clusters")
