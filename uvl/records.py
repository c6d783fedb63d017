"""The plain data that the sorter's steps hand on. Nothing here computes.

An image is one file or item of the input, and a picture is the content that identical images
share. A picture is known by its identity, which is a digest of its pixels, or by its row in a
`Fit`. Arrays have a row for each picture unless they say otherwise.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Generic, Literal, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from clustering.clusterer import Verdict
from clustering.count import CountChoice
from clustering.feature_graph import FeatureGraph
from clustering.neighbours.search import Indices, Points
from clustering.space import Space
from datamodules.sources.catalogue import Catalogue

NO_CLASS, NO_CLASS_ANSWER = -1, "no class"
# A decision on `image` holds for any picture, whatever was found of it.
FINDINGS, DECISIONS = ("duplicates", "flawed", "outliers", "image"), ("keep", "drop", "dismiss")
UNAUDITED_SHARE = 0.02  # with more new pictures, an earlier audit is no sample of the folder
TRAIN, VAL = "train", "val"
ANY_WORD = ""  # stands for the best word of the vocabulary

Key = TypeVar("Key", str, int)  # a picture's identity, or its row
Count = int | Literal["auto"]
FileMode = Literal["link", "copy"]
Hierarchy = dict[int, Indices]  # each picture's cluster, by the level's number of clusters


@dataclass(frozen=True)
class Answers(Generic[Key]):
    """All that a person has said of the pictures."""

    given: Mapping[Key, str] = field(default_factory=dict)  # in the order in which they came
    audited: frozenset[Key] = frozenset()  # those of them that are a fair sample
    # The classes of pictures whose whole cluster was named. Answers may overrule them.
    grouped: Mapping[Key, str] = field(default_factory=dict)
    decisions: Mapping[str, Mapping[Key, str]] = field(default_factory=dict)  # by finding
    opinions: Mapping[Key, Mapping[str, str]] = field(default_factory=dict)  # answers by author
    keys: Mapping[str, int] = field(default_factory=dict)  # of the classes, on the keyboard
    steps: frozenset[str] = frozenset()  # the names of the logs' steps that all this holds


class Opinion(NamedTuple):
    """One author's answer. If it `settles` a disagreement, those of the others lapse."""

    identity: str
    author: str
    label: str
    settles: bool


@dataclass(frozen=True)
class Feedback:
    """What a person says in one round. Renaming and removing come before the new answers."""

    given: dict[str, str] = field(default_factory=dict)
    grouped: dict[str, str] = field(default_factory=dict)  # an empty name takes one back
    removed: set[str] = field(default_factory=set)
    renamed: dict[str, str] = field(default_factory=dict)
    decisions: dict[str, dict[str, str]] = field(default_factory=dict)  # `reopen` takes one back
    audited: set[str] = field(default_factory=set)
    opinions: list[Opinion] = field(default_factory=list)
    listed: list[str] = field(default_factory=list)  # further names in words
    unlisted: set[str] = field(default_factory=set)  # words that no longer count
    discarded: set[str] = field(default_factory=set)  # classes, with all that was said of them
    keys: dict[str, int] = field(default_factory=dict)
    steps: set[str] = field(default_factory=set)


@dataclass(frozen=True)
class GivenLabels:
    """The labels that came with the images, from a file or from their folders."""

    labels: Mapping[str, str] = field(default_factory=dict)  # by identity
    folders: str | None = None  # such as `folders:2`, if they are read from the folders
    renamed: Mapping[str, str] = field(default_factory=dict)  # since they were first read
    are_classes: bool = False  # answers have begun to correct them, so they do more than score


@dataclass(frozen=True)
class NameScores:
    """How well each picture suits each class name that a person gave in words."""

    given: list[str]
    names: list[str]  # of their classes now, since one may be renamed, or two merged
    # (N, given + 1); the last is that of the vocabulary's best word. Empty while a name is unread.
    logits: Points


@dataclass(frozen=True)
class ExportOptions:
    """What a sorted folder is to hold for other tools. `Sorter.save` describes each option."""

    files: FileMode | None = None
    split: float | None = None
    split_by: str | None = None
    select: int | None = None
    clean: bool = True
    onnx: bool = False


@dataclass(frozen=True)
class Split:
    """The side, `train` or `val`, of each picture that was ever exported with a split."""

    sides: Mapping[str, str] = field(default_factory=dict)  # by identity
    share: float | None = None  # with which they were drawn, if that is known
    by: str | None = None


class Estimates(NamedTuple):
    """The features that the large network did not give, and that are estimated from the rest."""

    pictures: NDArray[np.bool_]
    columns: int  # so many of the first


class Origin(NamedTuple):
    """The result that a fit was built on, as a person saw it when they answered."""

    identity_by_name: dict[str, str]
    audit: list[str]
    aliases: dict[str, str]  # a picture's identity, by the one that it had there if that differs


@dataclass(frozen=True)
class Fit:
    """The sorted images with their features and clusters, and what a person has added."""

    parameters: dict[str, Any]  # the sorter's, as far as JSON holds them
    images: Catalogue
    features: Points
    originals: Indices  # the best copy of each picture, which may be itself
    verdict: Verdict[Any]
    choice: CountChoice | None  # if the number of clusters was chosen
    name_scores: NameScores | None = None
    estimates: Estimates | None = None
    answers: Answers[str] = field(default_factory=Answers)  # those of absent pictures too
    given_labels: GivenLabels = field(default_factory=GivenLabels)
    split: Split = field(default_factory=Split)
    options: ExportOptions = field(default_factory=ExportOptions)  # with which it was stored
    # The logits of texts that came after the sorting, such as the names in answers.
    read_words: Mapping[str, Points] = field(default_factory=dict)
    origin: Origin | None = None
    outdated: bool = False  # an older release read its files, and may have seen other pixels


class Estimate(NamedTuple):
    """The estimated share of the labels that are right, with an interval of about 90%."""

    value: float
    low: float
    high: float
    audited: int = 0  # the checks that it rests on; with none it is a guess
    halving: int = 0  # so many more would halve the interval


class Classes(NamedTuple):
    """The class of each picture, and how sure it is."""

    names: list[str]
    numbers: Indices  # among the names, or NO_CLASS
    labels: NDArray[np.object_]  # the same by name; empty for none
    probabilities: Points  # (N, names); a picture's own class has the largest
    confidence: Points  # the probability that the label is right; NaN if there is none to give


class Copies(NamedTuple):
    """The groups of duplicates. Each array has a row for each image."""

    groups: Indices  # counted from 0 in the images' order; -1 for an image that has no copy
    exact: NDArray[np.bool_]  # it has the very pixels of the kept one, and that has a twin
    kept: NDArray[np.bool_]


class Findings(NamedTuple):
    """What the pictures show whatever their clusters are."""

    flaws: NDArray[np.str_]  # empty for none
    outlier_scores: Points
    outliers: NDArray[np.bool_]
    places: Points  # (N, 2), on the map
    neighbours: Indices


class Suspect(NamedTuple):
    """An image whose given label may be wrong."""

    image: int
    label: str
    suggested: str
    score: float


class Derived(NamedTuple):
    """The slow results that follow from a fit. One that nobody has asked for yet is None."""

    graph: FeatureGraph | None = None
    findings: Findings | None = None
    hierarchy: Hierarchy | None = None
    classes: Classes | None = None
    questions: list[int] | None = None
    audit: list[int] | None = None
    estimate: Estimate | None = None
    blanks: Indices | None = None
    copies: Copies | None = None
    links: tuple[Space, Indices] | None = None  # from which the graph is built quickly


class Outcome(NamedTuple):
    """A fit with all that follows from it, ready to be written."""

    fit: Fit
    graph: FeatureGraph
    findings: Findings
    hierarchy: Hierarchy
    classes: Classes
    questions: list[int]
    audit: list[int]
    estimate: Estimate | None
    copies: Copies
