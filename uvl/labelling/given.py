"""Labels that came with the images: keeping them, doubting them, and scoring with them.

They are kept by identity, and answers overrule them.
"""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.special import softmax

from clustering.assignment import contingency, majority, matched
from clustering.feature_graph import FeatureGraph
from clustering.neighbours.search import Indices
from clustering.space import unit
from datamodules.files.labels import class_key, names_folders, one_spelling, read_labels
from datamodules.files.listing import Skipped
from datamodules.sources.catalogue import Catalogue
from uvl.labelling.answers import class_names, present_answers
from uvl.records import NO_CLASS, Classes, Fit, GivenLabels, Suspect
from uvl.report.sorting import Sorting

RIDGE, SHARPNESS = 1.0, 6.0  # of the regression that finds suspects
LEAST_SCORE = 0.5


def labels_by_image(source: str, images: Catalogue) -> dict[int, str]:
    """Read a labels file, or the folders. Images that have no label are left out."""
    unread = [Skipped(name, reason) for name, reason in images.skipped.items()]
    numbers, names = read_labels(source, images.root or Path(), images.names, unread)
    return {image: names[number] for image, number in enumerate(numbers.tolist()) if number >= 0}


def given_labels(source: str, labels: Mapping[int, str], images: Catalogue) -> GivenLabels:
    """Hang the images' labels on their pictures. One whose twins disagree gets none."""
    identities = {image: images.identities[images.pictures[image]] for image in labels}
    by_identity = {identities[image]: label for image, label in labels.items()}
    differing = {identities[i] for i in labels if labels[i] != by_identity[identities[i]]}
    if disputed := [image for image in labels if identities[image] in differing]:
        text = f"{len(disputed):,} images count as unlabelled, since their twins have other labels"
        warnings.warn(f"{text}; one is {images.names[disputed[0]]!r}", stacklevel=1)
    agreed = {key: label for key, label in by_identity.items() if key not in differing}
    return GivenLabels(agreed, source if names_folders(source) else None)


def refreshed(given: GivenLabels, images: Catalogue) -> GivenLabels:
    """Read labels from the folders again, since files may have been added or moved."""
    if not (given.folders and any("/" in name for name in images.names)):
        return given
    now = given_labels(given.folders, labels_by_image(given.folders, images), images).labels
    labels = {identity: given.renamed.get(label, label) for identity, label in now.items()}
    if new := sorted(set(labels.values()) - set(given.labels.values())):
        text = f"the new folders {new} are taken for classes; --exclude leaves a folder out"
        warnings.warn(text, stacklevel=1)
    return replace(given, labels={**given.labels, **labels})


def present_labels(fit: Fit) -> dict[int, str]:
    """The given labels of the pictures at hand, by their rows, spelt as the classes are."""
    spellings, rows = {class_key(name): name for name in class_names(fit)}, fit.images.places
    labels = fit.given_labels.labels
    spelt = {label: spellings.get(class_key(label), label) for label in set(labels.values())}
    return {rows[identity]: spelt[label] for identity, label in labels.items() if identity in rows}


def labels_of_images(fit: Fit) -> dict[int, str]:
    """The labels that a fit was given earlier, by image."""
    labels, pictures = present_labels(fit), enumerate(fit.images.pictures.tolist())
    return {image: labels[picture] for image, picture in pictures if picture in labels}


def suspect_labels(fit: Fit, graph: FeatureGraph) -> list[Suspect]:
    """List the given labels that may be wrong. One that a person has answered is settled."""
    pictures, answers = fit.images.pictures, present_answers(fit).given
    labels = {i: answers.get(pictures[i], label) for i, label in labels_of_images(fit).items()}
    suspects = find_suspects(graph, pictures, labels)
    return [suspect for suspect in suspects if pictures[suspect.image] not in answers]


def find_suspects(
    graph: FeatureGraph, pictures: Indices, labels: Mapping[int, str]
) -> list[Suspect]:
    """Rank images' labels by leave-one-out ridge regression, averaged with their neighbours.

    The likeliest mistake is first. Its score, from 0.5 to 1, is how little speaks for the label.
    """
    images, names = list(labels), sorted(set(labels.values()))
    if len(names) < 2:
        return []
    given, rows = np.searchsorted(names, list(labels.values())), pictures[images]
    targets = np.eye(len(names), dtype=np.float32)[given]
    points = np.c_[unit(graph.principal[rows]), np.ones(len(rows), np.float32)]
    solved = points @ np.linalg.inv(points.T @ points + RIDGE * np.eye(points.shape[1])).astype("f")
    leverage = (solved * points).sum(1, keepdims=True)
    held_out = SHARPNESS * (solved @ (points.T @ targets) - leverage * targets) / (1 - leverage)
    own = softmax(held_out, 1)

    of_pictures = np.zeros((len(graph), len(names)), np.float32)
    of_pictures[rows] = own
    support = own * ((graph.step @ of_pictures)[rows] + 1e-6)
    support /= support.sum(1, keepdims=True)
    scores, rivals = 1 - (support * targets).sum(1), (support - targets).argmax(1)
    order = np.argsort(-scores, kind="stable")[: (scores >= LEAST_SCORE).sum()]
    return [Suspect(images[i], names[given[i]], names[rivals[i]], float(scores[i])) for i in order]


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
        classes: NDArray[np.object_] | None,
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
