"""Sorting images for the first time: identities, features, duplicates, clusters and names."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
import torch
from threadpoolctl import threadpool_limits

from clustering.clusterer import Clusterer
from clustering.count import CountChoice
from clustering.diffusion import Diffusion
from clustering.linear_head import LinearHead
from clustering.neighbours.search import Indices, Points
from clustering.novelty import Novelty
from clustering.protocol import NamedClusters
from datamodules.files.listing import FEWEST_IMAGES
from datamodules.sources import Source, source_of
from datamodules.sources.catalogue import Catalogue
from uvl.features.embedding import Embedder
from uvl.features.given import features_of_images, is_matrix, read_features
from uvl.features.network import Network
from uvl.model import OWN_FEATURES, Model
from uvl.pipeline import clusters
from uvl.pipeline.settings import Settings
from uvl.quality.copies import find_originals
from uvl.records import Count, Fit, NameScores
from uvl.training.runs.record import environment
from uvl.words.model import WordModel, score_names

FEW_PICTURES = 5000  # for so few, threads gain little, and all would wait for one busy core


class Inputs(NamedTuple):
    """The images, and the means to get their features."""

    images: Catalogue
    source: Source | None  # it holds each picture once; bare features have none
    embedder: Embedder | None
    own_features: Points | None  # of each picture, if the user gave them


class Features(NamedTuple):
    """A folder's feature vectors, the network that computed them, and how to cluster them."""

    rows: Points  # for each picture
    network: Network | None
    kind: Clusterer
    wanted: Count


def fit_images(
    given: Any, embeddings: Any, settings: Settings, trained: Model | None = None
) -> tuple[Model, Fit]:
    """Sort images with a new network, or with that of a `trained` model."""
    with read_inputs(given, embeddings, settings) as inputs:
        if trained or inputs.own_features is not None:
            features = features_by(trained, inputs, {}, settings)
        else:
            features = _features_by_new_network(inputs, settings)
    rows, _, kind, wanted = features
    clusters.refuse_alike(len(inputs.images.names), rows, wanted)
    with threads_for(len(rows)):
        originals = find_originals(inputs.images, inputs.source, rows, settings.progress)
        sample = clusters.rows_to_fit(rows, originals, wanted)
        count, choice = clusters.count_clusters(sample, kind, wanted, settings)
        has_own = isinstance(kind, LinearHead) and kind.fitted and kind.clusters == count
        if settings.head or not has_own:
            kind = clusters.fit_clusterer(sample, kind, count, settings.head, settings)
    scores = name_scores(inputs, features, settings)
    return assemble(inputs, features._replace(kind=kind), originals, choice, scores, settings)


@contextmanager
def read_inputs(
    given: Any, embeddings: Any, settings: Settings, known: Catalogue | None = None
) -> Iterator[Inputs]:
    """List and identify the images. A file that is `known`, and unchanged, is not read again."""
    if is_matrix(given):
        if embeddings is not None:
            raise ValueError("a matrix is taken for features, so it needs no embeddings")
        rows = read_features(given)
        images = Catalogue.of_features(rows)
        _refuse_too_few(images, settings)
        yield Inputs(images, None, None, rows[images.firsts])
        return
    source = source_of(given, settings.progress, settings.exclude)
    images = Catalogue.of(source, known, settings.progress)
    _refuse_too_few(images, settings)
    own = None if embeddings is None else features_of_images(embeddings, images)[images.firsts]
    source = source.take(images.firsts.tolist())
    with TemporaryDirectory() as spare:
        caches = settings.caches or Path(spare)
        embedder = Embedder(images, source, caches, settings.devices, settings.progress)
        yield Inputs(images, source, embedder, own)


def features_by(
    model: Model | None, inputs: Inputs, known: Mapping[str, Points], settings: Settings
) -> Features:
    """Take the user's features, or else embed the pictures that are not `known` by identity."""
    kind = model.clusterer if model else Diffusion()
    if inputs.own_features is not None:
        return Features(inputs.own_features, None, kind, settings.count or "auto")
    assert model
    assert inputs.embedder
    if model.network is None and known.keys() >= inputs.images.places.keys():
        rows = np.stack([known[identity] for identity in inputs.images.identities])
        return Features(rows, None, kind, settings.count or "auto")
    network = model.require_network()
    rows = inputs.embedder.all_rows(network, known)
    return Features(rows, network, kind, settings.count or kind.clusters)


def name_scores(inputs: Inputs, features: Features, settings: Settings) -> NameScores | None:
    """Match the pictures to the class names, if there are any."""
    if not settings.classes:
        return None
    model = WordModel(
        settings.word_model, features.network, settings.caches, settings.progress, settings.device
    )
    vectors = model.of_images(inputs.images, features.rows, inputs.source)
    return score_names(settings.classes, vectors, model)


def assemble(
    inputs: Inputs,
    features: Features,
    originals: Indices,
    choice: CountChoice | None,
    scores: NameScores | None,
    settings: Settings,
) -> tuple[Model, Fit]:
    """Put the steps' results together. The clusterer of `features` is fitted by now."""
    rows, network, clusterer, _ = features
    with threads_for(len(rows)):
        verdict, novelty = clusterer.judge(rows), Novelty.of(rows)
    own = {"method": OWN_FEATURES, "method_details": {}, **environment(torch.device("cpu"), 1)}
    record = (network.record if network else own) | {
        "seed": settings.seed,
        "head": settings.head,
        "n_embedded": len(inputs.embedder.embedded) if inputs.embedder else 0,
    }
    fit = Fit(settings.parameters, inputs.images, rows, originals, verdict, choice, scores)
    return Model(network, NamedClusters(clusterer, {}), record, novelty), fit


@contextmanager
def threads_for(pictures: int) -> Iterator[None]:
    """Compute on one thread if there are few pictures."""
    usual = torch.get_num_threads()
    try:
        with threadpool_limits(1) if pictures <= FEW_PICTURES else nullcontext():
            yield
    finally:
        torch.set_num_threads(usual)


def _features_by_new_network(inputs: Inputs, settings: Settings) -> Features:
    from uvl.features.building import network_for  # it loads Lightning

    assert inputs.embedder
    network, kind, count = network_for(inputs.embedder, settings)
    return Features(inputs.embedder.all_rows(network, {}), network, kind, count or kind.clusters)


def _refuse_too_few(images: Catalogue, settings: Settings) -> None:
    if len(images.names) < FEWEST_IMAGES:
        raise ValueError(f"sorting needs {FEWEST_IMAGES} images or more, not {len(images.names)}")
    clusters.refuse_too_few(len(images.names), len(images.identities), settings.count or "auto")
