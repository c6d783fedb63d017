"""All that is tried on one set."""

import csv
import json
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.metrics import roc_auc_score

from studies.suite import held_out, labels, peers
from studies.suite.planting import plant_copies, plant_strangers
from studies.suite.scores import (
    matched_accuracy,
    precision_and_recall,
)
from studies.suite.sets import LabelledSet
from uvl.sorter import Sorter, load
from uvl.store.fit import EMBEDDINGS

HEADS = "turtle", "temi"  # on the features that the sorter chose
Figures = dict[str, Any]


@dataclass
class Trial:
    """The measurements of one set with one seed. Results that `out` holds already are used."""

    set: LabelledSet
    out: Path
    seed: int
    backbone: str | None = None  # in place of the pretrained networks
    first: "Trial | None" = None  # of another seed, whose frozen features serve again

    def clusters(self) -> Figures:
        truth, count, results = self.set.truth, self.set.classes, self._results()
        found = peers.kmeans_clusters(np.load(self._auto() / EMBEDDINGS), count, self.seed)
        by_kmeans = dict(zip(self._readable(), found, strict=True))
        return {
            "images": results["n_test"],
            "classes": count,
            "features": "trained" if results["steps"] else "pretrained",
            "given": matched_accuracy(_column(self._given(), "cluster"), truth),
            "auto": matched_accuracy(_column(self._auto(), "cluster"), truth),
            "auto_clusters": results["clusters"],
            "kmeans": matched_accuracy(by_kmeans, truth),
        }

    def rivals(self) -> Figures:
        truth, paths = self.set.truth, {self.set.images / path: path for path in self._readable()}
        theirs = peers.clustimage_clusters(list(paths), self.set.classes)
        return {
            "clustimage": theirs and matched_accuracy({paths[p]: theirs[p] for p in theirs}, truth),
            **{h: matched_accuracy(_column(self._headed(h), "cluster"), truth) for h in HEADS},
        }

    def settings(self) -> held_out.Scores:
        trained = np.load(self._auto() / EMBEDDINGS) if self._results()["steps"] else None
        return held_out.scores_by_setting(self.set, trained, self._cache, self.seed)

    def labels(self) -> Figures:
        paths = enumerate(self._readable())
        truth = {place: self.set.truth[path] for place, path in paths if path in self.set.truth}

        def opened(folder: Path) -> Sorter:
            return load(folder, None, lazy=True).set_params(cache=self._cache, progress=False)

        return (
            labels.from_questions(opened(self._auto()), truth)
            | labels.from_corrections(opened(self._given()), truth, self.seed)
            | ({} if self.backbone else labels.from_names(opened(self._auto()), truth))
            | labels.wrong_labels_found(np.load(self._auto() / EMBEDDINGS), truth, self.seed)
        )

    def duplicates(self) -> Figures:
        folder, groups = self.out / "images-with-copies", defaultdict(list)
        originals = plant_copies(self.set.images, self._readable(), folder)
        out = self._sorted("copies", folder, earlier=self._auto(), clusters=self.set.classes)
        for path, group in _column(out, "duplicate_group").items():
            groups[group].append(path)
        groups.pop("", None)
        found = {"": list(groups.values()), "cleanvision_": peers.cleanvision_groups(folder)}
        return {
            f"{tool}{measure}": score
            for tool, sets in found.items()
            if sets is not None
            for measure, score in zip(
                ("precision", "recall"), precision_and_recall(sets, originals), strict=True
            )
        }

    def outliers(self, other: LabelledSet) -> Figures:
        folder, paths = self.out / "images-with-strangers", [other.images / p for p in other.truth]
        planted = plant_strangers(self.set.images, self._readable(), paths, folder)
        # A network that learns would have learnt the strangers too, so it is trained again.
        earlier = None if self._results()["steps"] else self._auto()
        out = self._sorted("strangers", folder, earlier=earlier, clusters=self.set.classes)
        scores = _column(out, "outlier_score")
        area = roc_auc_score([path in planted for path in scores], [*map(float, scores.values())])
        return {"strangers": other.name, "outlier_auc": float(area)}

    @property
    def _cache(self) -> Path:
        return self.out.parents[1] / "cache"

    def _auto(self) -> Path:
        if self.first and not self.first._results()["steps"]:
            return self._sorted("auto", self.set.images, self.first._auto())
        return self._sorted("auto", self.set.images, backbone=self.backbone)

    def _given(self) -> Path:
        count = self.set.classes
        return self._sorted("given", self.set.images, earlier=self._auto(), clusters=count)

    def _headed(self, name: str) -> Path:
        settings = {"clusters": self.set.classes, "head": f"{name}_features"}
        return self._sorted(name, self.set.images, self._auto(), **settings)

    def _results(self) -> dict[str, Any]:
        return json.loads((self._auto() / "results.json").read_bytes())

    def _readable(self) -> list[str]:
        return list(_column(self._auto(), "cluster"))

    def _sorted(
        self,
        name: str,
        images: Path,
        earlier: Path | None = None,
        **settings: Any,
    ) -> Path:
        out = self.out / name
        if not (out / "results.json").exists():
            settings |= {"random_state": self.seed, "cache": self._cache}
            if earlier:
                sorter = load(earlier, None, lazy=True).set_params(**settings).update(images)
            else:
                sorter = Sorter(**settings).fit(images)
            sorter.save(out)
        return out


def _column(folder: Path, name: str, file: str = "clusters.csv") -> dict[str, str]:
    """Read one column of a table, by path."""
    with (folder / file).open(newline="", encoding="utf-8", errors="surrogateescape") as table:
        return {row["path"].removeprefix("./"): row[name] for row in csv.DictReader(table)}
