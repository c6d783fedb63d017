"""Which images are exported, with which labels, and why the others are left out."""

import warnings
from collections import Counter, defaultdict
from collections.abc import Container, Mapping
from dataclasses import replace
from numbers import Integral, Real
from typing import NamedTuple

import numpy as np

from clustering.cover import cover
from uvl.exports.split import BY_CLIP, UNITS, draw_sides
from uvl.labelling.answers import present_answers
from uvl.labelling.given import exported_labels
from uvl.quality.findings import BLANK
from uvl.records import NO_CLASS_ANSWER, TRAIN, VAL, ExportOptions, Outcome, Split

ANSWERED, GIVEN, INFERRED, CLUSTER = "answered", "given", "inferred", "cluster"
DUPLICATE, DROPPED, UNLABELLED, NOT_SELECTED = "duplicate", "dropped", "no class", "not selected"
MISSING, LEAKING, TOO_SMALL = "missing", "like one in train", "class too small"
MOST_NAMED = 10


class Label(NamedTuple):
    name: str  # empty for none
    source: str
    confidence: float = np.nan


class Example(NamedTuple):
    image: int
    path: str
    label: Label
    side: str  # empty if there is no split


class Dataset(NamedTuple):
    examples: list[Example]
    left_out: dict[int, str]  # the reasons, by image
    selected: list[int]  # best first
    too_small: list[str]  # the classes that could not be split
    split: Split  # with the sides of earlier rounds


def checked(options: ExportOptions) -> ExportOptions:
    """Refuse options that mean nothing, and give the default unit of a split one spelling."""
    files, split, split_by, select = options.files, options.split, options.split_by, options.select
    if files not in (None, "link", "copy"):
        raise ValueError(f"files must be 'link' or 'copy', not {files!r}")
    if split is not None and not (isinstance(split, Real) and 0 < split < 1):
        raise ValueError(f"split must be a share between 0 and 1, such as 0.2, not {split}")
    if split_by not in (None, *UNITS):
        raise ValueError(f"split_by must be one of {', '.join(UNITS)}, not {split_by!r}")
    if split_by and not split:
        raise ValueError("split_by needs a split too, such as 0.2")
    if select is not None and not (isinstance(select, Integral) and select > 0):
        raise ValueError(f"select must be a number of images from 1, not {select}")
    unit = None if split_by == BY_CLIP else split_by
    split, select = split and float(split), select and int(select)  # JSON takes no NumPy numbers
    return replace(options, split=split, split_by=unit, select=select)


def build_dataset(outcome: Outcome, options: ExportOptions) -> Dataset | None:
    """Label, clean, select and split the images. None if nothing calls for an export."""
    fit, images = outcome.fit, outcome.fit.images
    has_labels = outcome.classes.names or fit.given_labels.labels
    if not (has_labels or options.split or options.select or any(fit.answers.decisions.values())):
        return None
    of_pictures = labels_of_pictures(outcome)
    labels = [of_pictures[picture] for picture in images.pictures]
    missing: dict[int, str] = {}
    if options.files:
        if not images.paths:
            raise ValueError("the images were not files, so none can be linked or copied")
        missing = {i: MISSING for i in range(len(labels)) if not images.file(i).exists()}
    left_out = left_out_images(outcome, labels, options.clean, missing)
    taken = [image for image in range(len(labels)) if image not in left_out]
    selected = _select(outcome, taken, options.select) if options.select else []
    if selected:
        left_out |= dict.fromkeys(set(taken) - set(selected), NOT_SELECTED)

    names = {image: labels[image].name for image in taken if image not in left_out}
    sides, too_small, split = dict.fromkeys(names, ""), [], fit.split
    if options.split and names:
        # Asking for another share or unit draws the split anew.
        holds = split.share in (None, options.split) and split.by == options.split_by
        split = Split(split.sides if holds else {}, options.split, options.split_by)
        sides = draw_sides(outcome, split, names, [label.name for label in of_pictures])
        too_small = _one_sided_classes(names, sides)
        left_out |= dict.fromkeys(names.keys() - sides.keys(), LEAKING)
        left_out |= {image: TOO_SMALL for image in sides if names[image] in too_small}
        sides = {image: sides[image] for image in names if image not in left_out}
        new = {images.identities[images.pictures[image]]: side for image, side in sides.items()}
        split = replace(split, sides={**split.sides, **new})
    examples = [Example(i, images.names[i], labels[i], side) for i, side in sides.items()]
    selected = [image for image in selected if image in sides]
    return Dataset(examples, dict(sorted(left_out.items())), selected, too_small, split)


def left_out_images(
    outcome: Outcome, labels: list[Label], clean: bool, missing: Mapping[int, str]
) -> dict[int, str]:
    """By image, why it is in no export, whatever is selected and split. `labels` are by image."""
    left_out = {image: UNLABELLED for image, label in enumerate(labels) if not label.name}
    left_out |= missing
    return left_out | _unclean(outcome, labels, left_out) if clean else left_out


def describe_dataset(dataset: Dataset) -> str:
    val = sum(example.side == VAL for example in dataset.examples)
    seen = sum(e.side == VAL and e.label.source in (ANSWERED, GIVEN) for e in dataset.examples)
    given = sum(example.label.source == GIVEN for example in dataset.examples)
    text = f"{len(dataset.examples):,} images"
    text += f", {given:,} with their given labels" if given else ""
    text += f", {val:,} of them in val, of which a person has checked {seen:,}" if val else ""
    reasons = ", ".join(f"{n:,} ({why})" for why, n in Counter(dataset.left_out.values()).items())
    text += f"; left out are {reasons}" if reasons else ""
    return text + (f"; too small to split: {_listed(dataset.too_small)}" * bool(dataset.too_small))


def dropped_images(outcome: Outcome, dataset: Dataset) -> set[int]:
    """The images that are left out because a person said so."""
    copies = present_answers(outcome.fit).decisions.get("duplicates", {})
    pictures = outcome.fit.images.pictures
    return {
        image
        for image, reason in dataset.left_out.items()
        if reason == DROPPED or (reason == DUPLICATE and pictures[image] in copies)
    }


def labels_of_pictures(outcome: Outcome) -> list[Label]:
    """Each picture's label. An answer outranks a given label, and that outranks a guess."""
    fit, classes = outcome.fit, outcome.classes
    given = exported_labels(fit)
    if not (classes.names or fit.given_labels.labels):
        return [Label(f"cluster {cluster}", CLUSTER) for cluster in fit.verdict.clusters]
    guesses = zip(classes.labels, classes.confidence.tolist(), strict=True)
    labels = {row: Label(name, INFERRED, sure) for row, (name, sure) in enumerate(guesses)}
    labels |= {row: Label(name, GIVEN) for row, name in given.items()}
    for row, name in present_answers(fit).given.items():
        labels[row] = Label("" if name == NO_CLASS_ANSWER else name, ANSWERED, 1)
    return list(labels.values())


def _unclean(outcome: Outcome, labels: list[Label], unfit: Container[int]) -> dict[int, str]:
    """The dropped and blank images, and all but one of each group of duplicates.

    The one that stays is none of the `unfit`, which have no class or no file, if it can be helped.
    """
    decided, copies = defaultdict(dict, present_answers(outcome.fit).decisions), outcome.copies
    reasons: dict[int, str] = {}
    groups, pictures = defaultdict(list), outcome.fit.images.pictures.tolist()
    blank, has_copy = (outcome.findings.flaws == BLANK).tolist(), (copies.groups >= 0).tolist()
    for image, picture in enumerate(pictures):
        own = decided["image"].get(picture)
        on_findings = decided["flawed"].get(picture), decided["outliers"].get(picture)
        if own == "drop" or (not own and "drop" in on_findings):
            reasons[image] = DROPPED
        elif blank[picture] and not own and picture not in decided["flawed"]:
            reasons[image] = BLANK
        elif has_copy[image] and decided["duplicates"].get(picture, "drop") == "drop":
            groups[copies.groups[image]].append(image)

    def worth(image: int) -> tuple[bool, ...]:
        """What a person said is worth more than the best pixels."""
        source, is_kept = labels[image].source, pictures[image] in decided["image"]
        return image not in unfit, is_kept, source == ANSWERED, source == GIVEN, copies.kept[image]

    for images in groups.values():
        kept = max(images, key=worth)
        reasons |= {image: DUPLICATE for image in images if image != kept}
    return reasons


def _select(outcome: Outcome, images: list[int], count: int) -> list[int]:
    image_of = {int(outcome.fit.images.pictures[image]): image for image in reversed(images)}
    if count > len(image_of):
        raise ValueError(f"select is {count:,}, but only {len(image_of):,} images can be exported")
    among = np.array(sorted(image_of))
    return [image_of[picture] for picture in cover(outcome.graph.points, count, among=among)]


def _one_sided_classes(labels: dict[int, str], sides: dict[int, str]) -> list[str]:
    """The classes that one side lacks. `ImageFolder` would number the others wrongly there."""
    train, val = ({labels[i] for i in sides if sides[i] == side} for side in (TRAIN, VAL))
    lacking = sorted(set(labels.values()) - (train & val))
    cause = (
        "a class needs two images that may lie on different sides. Frames of one clip may not, "
        "unless you give --split_by image; and an image keeps its side, unless you give "
        "--forget split"
    )
    if not train & val:
        raise ValueError(f"no class can be split into train and val: {cause}")
    if lacking:
        warnings.warn(f"the exports leave out {_listed(lacking)}: {cause}", stacklevel=1)
    return lacking


def _listed(names: list[str]) -> str:
    return ", ".join(map(repr, names[:MOST_NAMED])) + ", ..." * (len(names) > MOST_NAMED)
