"""Measures the sorter on one set, with one seed."""

import csv
import json
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from sklearn.cluster import KMeans
from sklearn.metrics import roc_auc_score

from clustering.neighbours.search import Points
from studies.suite import labels
from studies.suite.planting import plant_strangers
from studies.suite.sets import LabelledSet
from uvl.sorter import Sorter, load
from uvl.store.fit import EMBEDDINGS

HEADS = "turtle", "temi"  # on the features that the sorter chose
Figures = dict[str, Any]


class Trial:
    """Sorts a set with and without its number of classes. Results that `out` holds are reused.

    `backbone` replaces the pretrained networks. `first` is the same set's trial with another seed,
    whose features serve again unless they were trained.
    """

    def __init__(
        self, labelled: LabelledSet, out: Path, seed: int, backbone: str | None, first: Self | None
    ) -> None:
        self.set, self.seed, self.backbone = labelled, seed, backbone
        self.out, self.cache = out / labelled.name / f"seed{seed}", out / "cache"
        if first and not first.trained:
            self.auto: Path = self._sorted("auto", labelled.images, first.auto)
        else:
            self.auto = self._sorted("auto", labelled.images, None, backbone=backbone)
        self.given = self._sorted("given", labelled.images, self.auto, clusters=labelled.classes)
        self.results = json.loads((self.auto / "results.json").read_bytes())
        self.trained: bool = self.results["steps"] > 0
        self.paths = list(_column(self.auto, "cluster"))  # of the readable images
        self.features = np.load(self.auto / EMBEDDINGS)
        self.fit = self._opened(self.auto)._fit

    def features_by_network(self) -> tuple[Points, Points]:
        """The pictures' features from each network of a pair. Any other has no second part."""
        features = self.fit.features
        if "and" not in self.results["method_details"]:
            return features, features[:, :0]
        width = 1 + int(
            (np.square(features[0]).cumsum() < 1 - 1e-5).sum()
        )  # the first's length is 1
        return features[:, :width], features[:, width:]

    def clusters(self) -> Figures:
        """Score the sorter's clusters, and those of K-means on the same features."""
        kmeans = KMeans(self.set.classes, n_init=10, random_state=self.seed).fit(self.features)
        return {
            "images": self.results["n_test"],
            "classes": self.set.classes,
            "features": "trained" if self.trained else "pretrained",
            "seen": len(self.paths) - self.results["n_estimated"],
            "given": self.set.accuracy(_column(self.given, "cluster")),
            "auto": self.set.accuracy(_column(self.auto, "cluster")),
            "auto_clusters": self.results["clusters"],
            "kmeans": self.set.accuracy(dict(zip(self.paths, kmeans.labels_, strict=True))),
        }

    def head_accuracy(self, head: str) -> float:
        settings = {"clusters": self.set.classes, "head": f"{head}_features"}
        out = self._sorted(head, self.set.images, self.auto, **settings)
        return self.set.accuracy(_column(out, "cluster"))

    def labels(self) -> tuple[Figures, dict[Any, dict[str, float]]]:
        """Score each way of labelling the set. The second result is by the model's settings."""
        known, images = self.set.truth, self.fit.images
        by_image = {place: known[path] for place, path in enumerate(self.paths) if path in known}
        truth = np.array([by_image.get(image, "") for image in images.firsts], object)
        names, sorter = sorted(set(known.values())), self._opened(self.auto)
        auto, words = sorter._fitted.labeller(), sorter._word_model()
        if words.gave_the_features:
            auto = replace(auto, added=words.logits_of(names, self.fit))
        given = replace(auto, clusters=self._opened(self.given)._fit.verdict.clusters)
        if not self.backbone and all(map(labels.IN_WORDS.fullmatch, names)):
            auto = replace(auto, listed=sorter.set_params(classes=names).update()._fit.name_scores)
        figures = labels.people(auto, truth, self.seed)
        figures |= labels.effort(auto, self.fit.features, truth, self.seed)
        figures |= labels.wrong_labels_found(self.features, by_image, self.seed)
        return figures, labels.scores_by_setting(auto, given, truth, self.seed)

    def outliers(self, other: LabelledSet) -> Figures:
        """Plant images of another set, and measure how well the outlier scores find them."""
        folder, paths = self.out / "images-with-strangers", [other.images / p for p in other.truth]
        planted = plant_strangers(self.set.images, self.paths, paths, folder)
        # A network that learns would have learnt the strangers too, so it is trained again.
        earlier = None if self.trained else self.auto
        out = self._sorted("strangers", folder, earlier, clusters=self.set.classes)
        scores = _column(out, "outlier_score")
        area = roc_auc_score([path in planted for path in scores], [*map(float, scores.values())])
        return {"strangers": other.name, "outlier_auc": float(area)}

    def _opened(self, folder: Path) -> Sorter:
        return load(folder, None, lazy=True).set_params(cache=self.cache)

    def _sorted(self, name: str, images: Path, earlier: Path | None, **settings: Any) -> Path:
        out = self.out / name
        if not (out / "results.json").exists():
            sorter = self._opened(earlier) if earlier else Sorter(cache=self.cache)
            sorter.set_params(random_state=self.seed, **settings)
            (sorter.update(images) if earlier else sorter.fit(images)).save(out)
        return out


def _column(folder: Path, name: str) -> dict[str, str]:
    """Read one column of a sorted folder's `clusters.csv`, by path."""
    table = folder / "clusters.csv"
    with table.open(newline="", encoding="utf-8", errors="surrogateescape") as file:
        return {row["path"].removeprefix("./"): row[name] for row in csv.DictReader(file)}
