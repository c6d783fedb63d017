"""Which images are taken away as a data set, and on which side of a split each one lies."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from numbers import Integral, Real
from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from clustering.neighbours.search import Indices
from datamodules.files.labels import SPLIT
from uvl.labelling.questions import cover
from uvl.quality.flaws import BLANK
from uvl.results.fit import Fit

NEAR = 0.4  # of the usual distance to a nearest neighbour; nearer pictures are near copies
DUPLICATE, DROPPED, NO_CLASS, NOT_SELECTED = "duplicate", "dropped", "no class", "not selected"


@dataclass(frozen=True)
class Wishes:
    split: float | None = None  # the share for validation
    select: int | None = None
    clean: bool = True

    def __post_init__(self) -> None:
        if self.split is not None and not (isinstance(self.split, Real) and 0 < self.split < 1):
            raise ValueError(
                f"split must be a share between 0 and 1, such as 0.2, not {self.split}"
            )
        if self.select is not None and not (isinstance(self.select, Integral) and self.select > 0):
            raise ValueError(f"select must be a number of images from 1, not {self.select}")


class Example(NamedTuple):
    image: int
    path: str
    label: str
    source: str  # `answered`, `inferred`, or `cluster` if there are no classes
    confidence: float
    split: str  # `train`, `val`, or empty


class Dataset(NamedTuple):
    examples: list[Example]
    left_out: dict[int, str]  # the reasons, by image
    selected: list[int]  # best first

    @classmethod
    def of(cls, fit: Fit, wishes: Wishes) -> "Dataset":
        images, answered = fit.images, fit.present_answers.given
        labels, confidence = fit.classes.of_each(), fit.classes.confidence
        if not fit.classes.names:
            labels = np.array([f"cluster {each}" for each in fit.verdict.clusters], object)
        left_out = dict.fromkeys(np.flatnonzero(labels[images.pictures] == "").tolist(), NO_CLASS)
        left_out |= _unclean(fit) if wishes.clean else {}
        taken = [image for image in range(len(images.names)) if image not in left_out]
        selected = _select(fit, taken, wishes.select) if wishes.select else []
        if selected:
            left_out |= dict.fromkeys(set(taken) - set(selected), NOT_SELECTED)
            taken = sorted(selected)
        pictures = images.pictures[taken].tolist()
        val = _validation(fit, pictures, labels, wishes.split) if wishes.split else None
        inferred = "inferred" if fit.classes.names else "cluster"
        examples = [
            Example(
                image,
                images.names[image],
                labels[picture],
                "answered" if picture in answered else inferred,
                float(confidence[picture]),
                "" if val is None else "val" if picture in val else "train",
            )
            for image, picture in zip(taken, pictures, strict=True)
        ]
        return cls(examples, dict(sorted(left_out.items())), selected)

    @property
    def summary(self) -> str:
        val = sum(each.split == "val" for each in self.examples)
        text = f"{len(self.examples):,} images" + (f", {val:,} of them in val" if val else "")
        reasons = ", ".join(f"{n:,} ({why})" for why, n in Counter(self.left_out.values()).items())
        return f"{text}; left out are {reasons}" if reasons else text


def _near_copies(fit: Fit) -> Indices:
    """A number for each picture, which its duplicates share, and those that look all but alike."""
    graph, places = fit.graph, np.arange(len(fit.features))
    others = graph.neighbours[:, :5]
    points = graph.principal
    distances = np.stack([np.linalg.norm(points[each] - points, axis=1) for each in others.T], 1)
    starts, ranks = np.nonzero(distances < NEAR * np.median(distances.min(1)))
    ends = np.r_[places, starts], np.r_[fit.originals, others[starts, ranks]]
    links = coo_array((np.ones(len(ends[0])), ends), (len(places),) * 2)
    return connected_components(links, directed=False)[1]


def leaks(fit: Fit) -> list[tuple[int, str, str]] | None:
    """Group, path and split of the copies that lie in several. None if the folder has no splits."""
    names = fit.images.names
    splits = [next(filter(SPLIT.search, name.split("/")[:-1]), "") for name in names]
    if len(set(splits) - {""}) < 2:
        return None
    groups = defaultdict(list)
    for image, group in enumerate(fit.originals[fit.images.pictures].tolist()):
        if splits[image]:
            groups[group].append(image)
    leaking = (each for each in groups.values() if len({splits[image] for image in each}) > 1)
    return [(n, names[image], splits[image]) for n, each in enumerate(leaking) for image in each]


def _unclean(fit: Fit) -> dict[int, str]:
    answers, pictures, copies = fit.present_answers, fit.images.pictures.tolist(), fit.copies
    verdicts = defaultdict(dict, answers.verdicts)
    reasons: dict[int, str] = {}
    groups = defaultdict(list)
    for image, picture in enumerate(pictures):
        if "drop" in (verdicts["flawed"].get(picture), verdicts["outliers"].get(picture)):
            reasons[image] = DROPPED
        elif fit.findings.flaws[picture] == BLANK and picture not in verdicts["flawed"]:
            reasons[image] = BLANK
        elif copies.groups[image] >= 0 and verdicts["duplicates"].get(picture, "drop") == "drop":
            groups[copies.groups[image]].append(image)
    for images in groups.values():  # a person's answer is worth more than the best pixels
        kept = max(images, key=lambda image: (pictures[image] in answers.given, copies.kept[image]))
        reasons |= {image: DUPLICATE for image in images if image != kept}
    return reasons


def _select(fit: Fit, images: list[int], count: int) -> list[int]:
    image_of = {int(fit.images.pictures[image]): image for image in reversed(images)}
    if count > len(image_of):
        raise ValueError(f"select is {count:,}, but only {len(image_of):,} images can be exported")
    among = np.array(sorted(image_of))
    return [image_of[picture] for picture in cover(fit.graph.points, count, among=among)]


def _validation(fit: Fit, pictures: list[int], labels: np.ndarray, share: float) -> set[int]:
    """Whole groups of near copies, in the random order of their identities."""
    together, groups = _near_copies(fit), defaultdict(list)
    for picture in sorted(pictures):
        groups[together[picture]].append(picture)
    sizes = Counter(labels[pictures])
    room = {name: min(max(1, round(share * size)), size - 1) for name, size in sizes.items()}
    taken = set()
    for group in groups.values():
        needs = Counter(labels[group])
        if all(count <= room[name] for name, count in needs.items()):
            room |= {name: room[name] - count for name, count in needs.items()}
            taken.update(group)
    return taken
