"""The one way from images to a result: identities, features, duplicates, clusters and classes."""

import time
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple, cast

import numpy as np
import torch
from threadpoolctl import threadpool_limits

from clustering.clusterer import Clusterer
from clustering.diffusion import Diffusion
from clustering.neighbours.search import Indices, Points
from clustering.novelty import Novelty
from clustering.protocol import NamedClusters
from clustering.storage import with_count
from datamodules.files.listing import FEWEST_IMAGES
from datamodules.sources import Source, source_of
from datamodules.sources.catalogue import Catalogue
from uvl import clusters
from uvl.features.embedding import Embedder
from uvl.features.given import is_matrix, read_features
from uvl.features.network import Device, Network, NetworkSettings
from uvl.quality.copies import find_originals
from uvl.results import migrations
from uvl.results.fit import Fit, Origin, scored
from uvl.results.model import OWN_FEATURES, Model
from uvl.training.runs.record import environment
from uvl.words.matching import Words
from uvl.words.model import WordModel

FEW_PICTURES = 5000  # for so few, threads gain little, and all would wait for one busy core
MOST_FITTED = 30_000  # of the pictures that are left when duplicates are taken out, to spare a copy


class Features(NamedTuple):
    """And what comes with them."""

    rows: Points  # for each picture
    network: Network | None
    kind: Clusterer  # that the config names
    wanted: clusters.Count
    embedded: int = 0


@dataclass
class Pipeline:
    """Its settings are the sorter's, checked."""

    count: clusters.Count | None
    config: str | Path | None
    seed: int
    backbone: Any
    overrides: Mapping[str, Any]
    head: str | None
    device: Device
    devices: int
    caches: Path | None
    progress: bool
    parameters: dict[str, Any]  # as they are stored
    classes: list[str] | None
    word_model: str
    earlier_model: Model | None = None
    earlier: Fit | None = None

    def run(self, given: Any, embeddings: Any) -> tuple[Model, Fit]:
        started, earlier = time.monotonic(), self.earlier
        if is_matrix(given):
            if embeddings is not None:
                raise ValueError("a matrix is taken for features, so it needs no embeddings")
            given, embeddings = None, read_features(given)
        images, source = self._identify(given, embeddings)
        stand_ins = {*earlier.images.identities, *earlier.answers.keys} if earlier else set()
        renamed = migrations.found_by_file(stand_ins, images, self.progress)
        if embeddings is None:
            assert source is not None
            features = self._embed(images, source, renamed)
        else:
            features = self._take(read_features(embeddings, len(images.names))[images.firsts])
        rows = features.rows
        clusters.refuse_alike(rows, features.wanted, len(images.names))
        if earlier:
            left = {key: row for key, row in self._known({}).items() if key not in renamed}
            renamed |= migrations.found_by_features(left, images, rows)
        unchanged = bool(
            earlier
            and earlier.images.identities == images.identities
            and np.array_equal(earlier.features, rows)
        )
        with threads_for(len(rows)):
            if earlier and unchanged:
                originals = earlier.originals
            else:
                originals = find_originals(images, source, rows, self.progress)
            same_features = embeddings is None or unchanged
            before = self._earlier_clusters(images, renamed, same_features)
            level = self._level(features, before) if unchanged else None
            clusterer, choice = level or self._cluster(features, originals, before)
            verdict, novelty = clusterer.judge(rows), Novelty.of(rows)

        levels = features.network.preparation.levels if features.network else ()
        fit = Fit(self.parameters, images, rows, originals, verdict, choice, levels=levels)
        fit.progress = self.progress
        fit.words = self._words(fit, features.network, source, unchanged)
        if earlier:
            _carry_over(earlier, fit, renamed, unchanged)
            if level or (unchanged and clusterer is features.kind):
                fit.hierarchy = earlier.hierarchy | {clusterer.clusters: verdict.clusters}
        own = {"method": OWN_FEATURES, "method_details": {}, **environment(torch.device("cpu"), 1)}
        record = (features.network.record if features.network else own) | {
            "seed": self.seed,
            "head": self.head,
            "n_embedded": features.embedded,
            "wall_seconds": time.monotonic() - started,
        }
        record |= scored(clusterer, fit, fit.scoring(None, clusterer.clusters))
        return Model(features.network, NamedClusters(clusterer, {}), record, novelty), fit

    def _identify(self, given: Any, embeddings: Any) -> tuple[Catalogue, Source | None]:
        """The source holds each picture once."""
        if given is None:
            self._refuse_too_few(len(embeddings))
            return Catalogue.of_features(embeddings), None
        source = source_of(given, self.progress)
        self._refuse_too_few(len(source.names))
        images = Catalogue.of(source, self.earlier.images if self.earlier else None, self.progress)
        self._refuse_too_few(len(images.names))
        return images, source.take(images.firsts.tolist())

    def _refuse_too_few(self, images: int) -> None:
        if images < FEWEST_IMAGES:
            raise ValueError(f"sorting needs {FEWEST_IMAGES} images or more, not {images}")
        if isinstance(self.count, int) and self.count > images:
            raise ValueError(f"{images} images are too few for {self.count} clusters")

    def _embed(self, images: Catalogue, source: Source, renamed: Mapping[str, str]) -> Features:
        known, count, model = self._known(renamed), self.count, self.earlier_model
        if model and model.network is None and known.keys() >= images.places.keys():
            return self._take(np.stack([known[each] for each in images.identities]))
        with TemporaryDirectory() as spare:
            caches = self.caches or Path(spare)
            embedder = Embedder(images, source, caches, self.devices, self.progress)
            if model is None:
                from uvl.features.building import network_for  # it loads Lightning

                network, kind, count = network_for(embedder, self._network_settings())
            else:
                network, kind = model.require_network(), model.clusterer
            rows = embedder.all_rows(network, known)
        return Features(rows, network, kind, count or kind.clusters, len(embedder.embedded))

    def _network_settings(self, network: Network | None = None) -> NetworkSettings:
        return NetworkSettings(
            config=self.config,
            backbone=self.backbone,
            overrides=self.overrides,
            count=self.count,
            seed=self.seed,
            device=network.device if network else self.device,
            caches=self.caches,
            progress=self.progress,
        )

    def _take(self, rows: Points) -> Features:
        kind = self.earlier_model.clusterer if self.earlier_model else Diffusion()
        return Features(rows, None, kind, self.count or "auto")

    def _cluster(
        self, features: Features, originals: Indices, before: clusters.EarlierClusters | None
    ) -> tuple[Clusterer, Any]:
        """A group of duplicates counts once, if that leaves pictures enough."""
        rows, _, kind, wanted, _ = features
        kept = np.unique(originals)
        enough = len(kept) >= max(FEWEST_IMAGES, 0 if wanted == "auto" else wanted)
        if len(kept) < len(rows) and enough:
            sample = np.random.default_rng(0).permutation(kept)[:MOST_FITTED]
            rows = rows[np.sort(sample)]
        count, choice = clusters.count_for(rows, kind, wanted, self.seed, before, self.progress)
        if clusters.still_serves(kind, count, before) and (before or not self.head):
            return kind, choice
        if self.head:
            from uvl.features.building import train_head  # it loads Lightning

            settings = self._network_settings(features.network)
            clusterer: Clusterer = train_head(settings, self.head, rows, count)
        else:
            clusterer = clusters.fitted(rows, kind, count, self.seed, self.progress)
        if before and before.still_there:
            clusters.keep_numbers(clusterer, features.rows, before.of_each)
        return clusterer, choice

    def _words(
        self, fit: Fit, network: Network | None, source: Source | None, unchanged: bool
    ) -> Words | None:
        if not self.classes:
            return None
        earlier = self.earlier if unchanged else None
        same_model = earlier and earlier.parameters.get("word_model") == self.word_model
        if earlier and same_model and earlier.words and earlier.words.given == self.classes:
            return replace(earlier.words, names=self.classes)
        model = WordModel(self.word_model, network, self.caches, self.progress, self.device)
        return Words.match(self.classes, model.of_images(fit.images, fit.features, source), model)

    def _level(
        self, features: Features, before: clusters.EarlierClusters | None
    ) -> tuple[Clusterer, None] | None:
        """The earlier result's level, if it has one with the number of clusters that is wanted."""
        rows, _, kind, wanted, _ = features
        if not (self.earlier and before and before.reusable and isinstance(kind, Diffusion)):
            return None
        if wanted == "auto" or wanted == kind.clusters or wanted not in self.earlier.hierarchy:
            return None
        clusterer = cast(Diffusion, with_count(kind, wanted))
        clusterer.follow(rows, self.earlier.hierarchy[wanted])
        clusters.keep_numbers(clusterer, rows, before.of_each)
        return clusterer, None

    def _known(self, renamed: Mapping[str, str]) -> dict[str, Points]:
        """The earlier result's features, by identity."""
        if self.earlier is None:
            return {}
        identities = (renamed.get(each, each) for each in self.earlier.images.identities)
        return dict(zip(identities, self.earlier.features, strict=True))

    def _earlier_clusters(
        self, images: Catalogue, renamed: Mapping[str, str], same_features: bool
    ) -> clusters.EarlierClusters | None:
        if (earlier := self.earlier) is None:
            return None
        identities = (renamed.get(each, each) for each in earlier.images.identities)
        cluster_of = dict(zip(identities, earlier.verdict.clusters.tolist(), strict=True))
        same = all(
            earlier.parameters.get(key) == self.parameters[key] for key in ("random_state", "head")
        )
        return clusters.EarlierClusters(
            np.array([cluster_of.get(each, -1) for each in images.identities]),
            np.bincount(earlier.verdict.clusters),
            earlier.choice,
            reusable=same and same_features,
        )


def _carry_over(earlier: Fit, fit: Fit, renamed: dict[str, str], unchanged: bool) -> None:
    """Answers stay, also those of pictures that are absent."""

    def now(identity: str) -> str:
        return renamed.get(identity, identity)

    fit.answers = earlier.answers.moved(now)
    if fit.words and earlier.words:
        fit.words = fit.words.renamed(
            dict(zip(earlier.words.given, earlier.words.names, strict=True))
        )
    if absent := len(fit.answers.given) - len(fit.present_answers.given):
        warnings.warn(f"{absent:,} answers wait for images that are not here now", stacklevel=1)
    names = {name: now(each) for name, each in earlier.images.identity_by_name.items()}
    fit.origin = Origin(names, list(map(now, earlier.asked_about)), renamed)
    if unchanged:
        for computed in vars(earlier).keys() & {"findings", "graph"}:
            setattr(fit, computed, getattr(earlier, computed))


@contextmanager
def threads_for(pictures: int) -> Iterator[None]:
    usual = torch.get_num_threads()
    try:
        with threadpool_limits(1) if pictures <= FEW_PICTURES else nullcontext():
            yield
    finally:
        torch.set_num_threads(usual)
