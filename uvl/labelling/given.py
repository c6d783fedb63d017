"""Labels that came with the images. They are kept by identity, and answers overrule them."""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from datamodules.files.labels import class_key, names_folders, read_labels
from datamodules.files.listing import Skipped
from datamodules.sources.catalogue import Catalogue
from uvl.labelling.answers import class_names, present_answers
from uvl.records import Fit, GivenLabels


def labels_by_image(source: str, images: Catalogue) -> dict[int, str]:
    """Read a labels file, or the folders. Images that have no label are left out."""
    unread = [Skipped(name, reason) for name, reason in images.skipped.items()]
    numbers, names = read_labels(source, images.root or Path(), images.names, unread)
    return {image: names[number] for image, number in enumerate(numbers.tolist()) if number >= 0}


def given_labels(source: str, labels: Mapping[int, str], images: Catalogue) -> GivenLabels:
    """Hang the images' labels on their pictures. One whose twins disagree gets none."""
    by_identity: dict[str, str] = {}
    for image, label in labels.items():
        identity = images.identities[images.pictures[image]]
        by_identity[identity] = label if by_identity.get(identity, label) == label else ""
    if disputed := [i for i in labels if not by_identity[images.identities[images.pictures[i]]]]:
        text = f"{len(disputed):,} images count as unlabelled, since their twins have other labels"
        warnings.warn(f"{text}; one is {images.names[disputed[0]]!r}", stacklevel=1)
    agreed = {identity: label for identity, label in by_identity.items() if label}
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


def corrected_labels(fit: Fit) -> dict[int, str]:
    """The given labels, with answers in the place of those that were answered."""
    answers = present_answers(fit).given
    return {row: answers.get(row, label) for row, label in present_labels(fit).items()}


def labels_of_images(fit: Fit) -> dict[int, str]:
    """The labels that a fit was given earlier, by image."""
    labels, pictures = present_labels(fit), enumerate(fit.images.pictures.tolist())
    return {image: labels[picture] for image, picture in pictures if picture in labels}
