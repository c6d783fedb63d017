"""All that is tried on one set. True labels stand in for the person who answers."""

import csv
import json
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.metrics import roc_auc_score

from datamodules.files.labels import as_cell
from studies.suite import peers
from studies.suite.planting import plant_copies, plant_strangers
from studies.suite.scores import (
    matched_accuracy,
    matched_names,
    named_accuracy,
    precision_and_recall,
)
from studies.suite.sets import LabelledSet
from uvl.features.building import PRETRAINED
from uvl.results.store import EMBEDDINGS
from uvl.results.tables import as_text, write_table
from uvl.sorter import Sorter, load

QUESTIONS_PER_CLASS, CORRECTIONS, RIGHT_PER_CLASS = 5, 25, 3
HEADS = "turtle", "temi"  # on the features that the sorter chose
Figures = dict[str, Any]


@dataclass
class Trial:
    """A result that is in `out` already is taken as it is, so a stopped study continues."""

    set: LabelledSet
    out: Path
    seed: int
    backbone: str | None = None  # in place of DINOv2

    def clusters(self) -> Figures:
        truth, count, results = self.set.truth, self.set.classes, self._results()
        frozen = self._auto() if results["method"] == "pretrained" else self._pretrained()
        found = peers.kmeans_clusters(np.load(frozen / EMBEDDINGS), count, self.seed)
        by_kmeans = dict(zip(_column(frozen, "cluster"), found, strict=True))
        paths = {self.set.images / path: path for path in by_kmeans}
        theirs = peers.clustimage_clusters(list(paths), count)
        return {
            "images": results["n_test"],
            "classes": count,
            "features": "pretrained" if results["method"] == "pretrained" else results["method"],
            "given": matched_accuracy(_column(self._given(), "cluster"), truth),
            "auto": matched_accuracy(_column(self._auto(), "cluster"), truth),
            "auto_clusters": results["clusters"],
            "kmeans": matched_accuracy(by_kmeans, truth),
            "clustimage": theirs and matched_accuracy({paths[p]: theirs[p] for p in theirs}, truth),
            **{
                head: matched_accuracy(_column(self._headed(head), "cluster"), truth)
                for head in HEADS
            },
        }

    def answers(self) -> Figures:
        truth, questions = self.set.truth, _column(self._auto(), "path", "questions.csv")
        asked = [path for path in questions if path in truth]
        asked = asked[: QUESTIONS_PER_CLASS * self.set.classes]
        before = matched_names(_column(self._given(), "cluster"), truth)
        shuffled = np.random.default_rng(self.seed).permutation(sorted(truth.keys() & before))
        wrong = [path for path in shuffled.tolist() if before[path] != truth[path]]
        right: dict[str, list[str]] = defaultdict(list)
        for path in shuffled.tolist():
            if before[path] == truth[path] and len(right[truth[path]]) < RIGHT_PER_CLASS:
                right[truth[path]].append(path)
        picked = wrong[:CORRECTIONS] + [path for paths in right.values() for path in paths]
        return {
            "questions": self._answered("questions", self._auto(), asked),
            "uncorrected": named_accuracy(before, truth),
            "corrected": self._answered("corrections", self._given(), picked),
        }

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

    def _auto(self) -> Path:
        return self._sorted("auto", self.set.images, backbone=self.backbone)

    def _given(self) -> Path:
        count = self.set.classes
        return self._sorted("given", self.set.images, earlier=self._auto(), clusters=count)

    def _headed(self, name: str) -> Path:
        settings = {"clusters": self.set.classes, "head": f"{name}_features"}
        return self._sorted(name, self.set.images, self._auto(), None, **settings)

    def _pretrained(self) -> Path:
        return self._sorted("pretrained", self.set.images, config=PRETRAINED)

    def _results(self) -> dict[str, Any]:
        return json.loads((self._auto() / "results.json").read_bytes())

    def _readable(self) -> list[str]:
        return list(_column(self._auto(), "cluster"))

    def _answered(self, name: str, earlier: Path, paths: list[str]) -> float:
        answers = self.out / f"{name}.csv"
        rows = ((as_text(path), as_cell(self.set.truth[path])) for path in paths)
        write_table(answers, ["path", "label"], rows)
        out = self._sorted(name, self.set.images, earlier=earlier, answers=answers)
        cells = {path: as_cell(label) for path, label in self.set.truth.items()}
        return named_accuracy(_column(out, "label"), cells)

    def _sorted(
        self,
        name: str,
        images: Path,
        earlier: Path | None = None,
        answers: Path | None = None,
        **settings: Any,
    ) -> Path:
        out = self.out / name
        if not (out / "results.json").exists():
            settings |= {"random_state": self.seed, "cache": self.out.parents[1] / "cache"}
            if earlier:
                sorter = load(earlier, None, lazy=True).set_params(**settings).update(images)
            else:
                sorter = Sorter(**settings).fit(images)
            (sorter.teach(answers) if answers else sorter).save(out)
        return out


def _column(folder: Path, name: str, file: str = "clusters.csv") -> dict[str, str]:
    """By path."""
    with (folder / file).open(newline="", encoding="utf-8", errors="surrogateescape") as table:
        return {row["path"].removeprefix("./"): row[name] for row in csv.DictReader(table)}
