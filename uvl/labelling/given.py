"""Labels that came with the images: keeping them, making classes of them, and scoring with them.

They are kept by identity, and answers overrule them.
"""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray

from clustering.assignment import contingency, majority, matched
from clustering.neighbours.search import Indices
from datamodules.files.labels import class_key, names_folders, one_spelling, read_labels
from datamodules.files.listing import Skipped
from datamodules.sources.catalogue import Catalogue
from uvl.labelling.answers import class_names, present_answers
from uvl.labelling.classes import Labeller, classes_of
from uvl.records import NO_CLASS, Classes, Fit, GivenLabels
from uvl.report.sorting import Sorting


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


def exported_labels(fit: Fit) -> dict[int, str]:
    """The given labels, unless the names in words divide the images in another way."""
    given = present_labels(fit)
    if given and fit.name_scores and not fit.given_labels.are_classes:
        shared = set(map(class_key, class_names(fit))) & set(map(class_key, {*given.values()}))
        return given if shared else {}
    return given


def labels_of_images(fit: Fit) -> dict[int, str]:
    """The labels that a fit was given earlier, by image."""
    labels, pictures = present_labels(fit), enumerate(fit.images.pictures.tolist())
    return {image: labels[picture] for image, picture in pictures if picture in labels}


def classify(fit: Fit, labeller: Labeller) -> Classes:
    """Spread the answers and names, and the given labels if answers correct them."""
    answers = present_answers(fit)
    if not fit.given_labels.are_classes:
        return labeller.classify(answers)
    labels = present_labels(fit)
    classes = labeller.classify(replace(answers, given={**labels, **answers.given}))
    # A given label is taken on trust, so nothing can be said of how right it is.
    classes.confidence[list(labels.keys() - answers.given.keys())] = np.nan
    return classes


def given_classes(fit: Fit) -> Classes:
    """The given labels alone as classes, which have no probabilities."""
    labels = present_labels(fit)
    names, numbers = np.unique(list(labels.values()), return_inverse=True)
    of_pictures = np.full(len(fit.features), NO_CLASS)
    of_pictures[list(labels)] = numbers
    return classes_of(names.tolist(), of_pictures, np.zeros((len(of_pictures), 0), np.float32))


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
