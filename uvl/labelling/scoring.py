"""Scoring clusters and classes against given labels."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from numpy.typing import NDArray

from clustering.assignment import contingency, majority, matched
from datamodules.files.labels import one_spelling
from uvl.records import NO_CLASS, Classes, Fit
from uvl.report.sorting import Sorting


@dataclass
class Scoring:
    """Scores clusters and classes against labels. Each array has a row for each image."""

    labels: NDArray[np.int64]  # -1 for none
    label_names: list[str]
    clusters: NDArray[np.int64]
    cluster_count: int
    classes: NDArray[np.object_] | None  # by name, if there are answers

    @property
    def labelled(self) -> int:
        return int((self.labels >= 0).sum())

    @cached_property
    def cluster_labels(self) -> dict[str, NDArray[np.int64]]:
        """Each cluster's label under both assignments, if there are labels."""
        if not self.labelled:
            return {}
        known = self.labels >= 0
        clusters, labels = map(torch.from_numpy, (self.clusters[known], self.labels[known]))
        table = contingency(clusters, labels, self.cluster_count, len(self.label_names))
        return {"matched": matched(table).numpy(), "majority": majority(table).numpy()}

    @property
    def cluster_accuracies(self) -> dict[str, float]:
        return {
            f"{assignment}_accuracy": self._share_right(of_cluster[self.clusters])
            for assignment, of_cluster in self.cluster_labels.items()
        }

    @property
    def class_accuracy(self) -> float | None:
        """The share of the labelled images whose class has the name of their label."""
        if self.classes is None or not self.labelled:
            return None
        return self._share_right(self._given_classes[0])

    @property
    def facts(self) -> dict[str, str]:
        """The accuracy in words: that of the classes if there are any, else the clusters'."""
        if not self.labelled:
            return {}
        on = f"on {self.labelled:,} images"
        accuracy = self.cluster_accuracies["matched_accuracy"]
        of_clusters = f"{accuracy:.4f} (matched {on}, {self.cluster_count} clusters)"
        if self.class_accuracy is None:
            return {"Accuracy": of_clusters}
        return {"Accuracy": f"{self.class_accuracy:.4f} (of the classes, {on})"}

    def show_in(self, page: Sorting) -> None:
        if self.labelled:
            page.labels, page.class_names = self.labels, self.label_names
            page.cluster_classes = self.cluster_labels["matched"]
            if self.classes is not None:
                page.given_classes, page.class_names = self._given_classes

    @cached_property
    def _given_classes(self) -> tuple[NDArray[np.int64], list[str]]:
        """Each image's class as a number, and the names: the labels' first, then any others."""
        assert self.classes is not None
        spelt = one_spelling(filter(None, self.classes), self.label_names)
        names = list(dict.fromkeys([*self.label_names, *spelt.values()]))
        numbers = {label: names.index(name) for label, name in spelt.items()}
        return np.array([numbers.get(name, NO_CLASS) for name in self.classes]), names

    def _share_right(self, given: NDArray[np.int64]) -> float:
        return float((given == self.labels)[self.labels >= 0].mean())


def scoring_of(fit: Fit, classes: Classes, labels: Mapping[int, str], count: int) -> Scoring:
    """Score a fit against labels by image. Classes that come from those labels get no score."""
    rows = fit.images.pictures
    names = sorted(set(labels.values()), key=lambda name: (not name.isdigit(), name.zfill(20)))
    number_of = {name: number for number, name in enumerate(names)}
    numbers = [number_of.get(labels.get(image, ""), NO_CLASS) for image in range(len(rows))]
    own = classes.labels[rows] if classes.names and not fit.given_labels.are_classes else None
    return Scoring(np.array(numbers), names, fit.verdict.clusters[rows], count, own)
