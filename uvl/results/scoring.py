"""Clusters and classes against the labels that a user gives for scoring alone."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from numpy.typing import NDArray

from clustering.assignment import contingency, majority, matched
from datamodules.files.labels import one_spelling
from uvl.report.sorting import NO_CLASS, Sorting


@dataclass
class Scoring:
    """Each array has a row for each image."""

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
        pair = (torch.from_numpy(each[self.labels >= 0]) for each in (self.clusters, self.labels))
        table = contingency(next(pair), next(pair), self.cluster_count, len(self.label_names))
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
        """The accuracy is that of the classes, if there are any."""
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
        """As numbers, among the labels' names and then any others."""
        assert self.classes is not None
        spelt = one_spelling(filter(None, self.classes), self.label_names)
        names = list(dict.fromkeys([*self.label_names, *spelt.values()]))
        numbers = {label: names.index(name) for label, name in spelt.items()}
        return np.array([numbers.get(each, NO_CLASS) for each in self.classes]), names

    def _share_right(self, given: NDArray[np.int64]) -> float:
        return float((given == self.labels)[self.labels >= 0].mean())
