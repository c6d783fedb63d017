"""Scoring clusters and classes against given labels."""

from collections.abc import Mapping

import numpy as np
import torch
from numpy.typing import NDArray

from clustering.assignment import contingency, majority, matched
from clustering.neighbours.search import Indices
from datamodules.files.labels import one_spelling
from uvl.records import NO_CLASS, Classes, Fit
from uvl.report.sorting import Sorting

Names = NDArray[np.object_]


class Scoring:
    """Scores clusters and classes against labels. Each array has a row for each image.

    Args:
        labels: Numbers among `names`, or -1 for none.
        count: How many clusters there are.
        classes: By name, if there are any.
    """

    def __init__(
        self,
        labels: Indices,
        names: list[str],
        clusters: Indices,
        count: int,
        classes: Names | None,
    ) -> None:
        self.labels, self.names, self.clusters, self.cluster_count = labels, names, clusters, count
        known = labels >= 0
        self.labelled = int(known.sum())
        self.cluster_accuracies: dict[str, float] = {}
        self.class_accuracy: float | None = None
        self.classes: Indices | None = None  # as numbers among the names
        self.facts: dict[str, str] = {}  # the classes' accuracy if there are any, or the clusters'
        if not self.labelled:
            return
        pairs = torch.from_numpy(clusters[known]), torch.from_numpy(labels[known])
        table = contingency(*pairs, count, len(names))
        self.matched, majorities = matched(table).numpy(), majority(table).numpy()
        for key, assigned in ("matched_accuracy", self.matched), ("majority_accuracy", majorities):
            self.cluster_accuracies[key] = float((assigned[clusters] == labels)[known].mean())
        accuracy, on = self.cluster_accuracies["matched_accuracy"], f"on {self.labelled:,} images"
        self.facts["Accuracy"] = f"{accuracy:.4f} (matched {on}, {count} clusters)"
        if classes is None:
            return
        spelt = one_spelling(filter(None, classes), names)
        self.names = list(dict.fromkeys([*names, *spelt.values()]))  # the labels' come first
        numbers = {label: self.names.index(name) for label, name in spelt.items()}
        self.classes = np.array([numbers.get(name, NO_CLASS) for name in classes])
        self.class_accuracy = float((self.classes == labels)[known].mean())
        self.facts["Accuracy"] = f"{self.class_accuracy:.4f} (of the classes, {on})"

    def show_in(self, page: Sorting) -> None:
        if self.labelled:
            page.labels, page.class_names = self.labels, self.names
            page.cluster_classes, page.given_classes = self.matched, self.classes


def scoring_of(fit: Fit, classes: Classes, labels: Mapping[int, str], count: int) -> Scoring:
    """Score a fit against labels by image. Classes that come from those labels get no score."""
    rows = fit.images.pictures
    names = sorted(set(labels.values()), key=lambda name: (not name.isdigit(), name.zfill(20)))
    number_of = {name: number for number, name in enumerate(names)}
    numbers = [number_of.get(labels.get(image, ""), NO_CLASS) for image in range(len(rows))]
    own = classes.labels[rows] if classes.names and not fit.given_labels.are_classes else None
    return Scoring(np.array(numbers), names, fit.verdict.clusters[rows], count, own)
