"""The steps that follow clustering. They are slow, so each runs when it is first needed."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

import numpy as np
import torch
from threadpoolctl import threadpool_limits

from clustering.count import levels_around
from clustering.feature_graph import FeatureGraph
from clustering.kmeans import fit_kmeans
from clustering.neighbours.search import Indices
from uvl.exports.split import BY_FOLDER
from uvl.labelling.answers import class_names, present_answers
from uvl.labelling.audit import audit_order, estimate_accuracy
from uvl.labelling.classes import Labeller, classes_of
from uvl.labelling.given import classify
from uvl.labelling.questions import QUESTIONS, choose_questions
from uvl.labelling.voting import NeighbourClassifier
from uvl.quality.copies import group_copies
from uvl.quality.findings import BLANK, find_flaws, inspect_pictures
from uvl.records import (
    NO_CLASS,
    VAL,
    Classes,
    Derived,
    Estimate,
    Findings,
    Fit,
    Hierarchy,
    Outcome,
    Split,
)
from uvl.training.isolation import IN_BACKGROUND, isolated

FEW_PICTURES = 5000  # for so few, threads gain little, and all would wait for one busy core
T = TypeVar("T")


@dataclass
class Analysis:
    """Runs the steps on one fit, and skips those whose results are known."""

    fit: Fit
    known: Derived
    progress: bool

    def following(self, fit: Fit) -> "Analysis":
        """The analysis of the same clusters, after a person has added something to them."""
        old, known = self.fit, self.known
        new_labels = old.given_labels.are_classes and fit.given_labels is not old.given_labels
        new_words = fit.read_words.keys() != old.read_words.keys()
        if new_labels or new_words or fit.answers is not old.answers:
            audit = known.audit if fit.answers.audited else None  # once begun, it keeps its order
            known = known._replace(classes=None, questions=None, estimate=None, audit=audit)
        return Analysis(fit, known, self.progress)

    def validation_first(self, split: Split) -> "Analysis":
        """The analysis in which the pictures in `val` come first of those to be asked about."""
        if not (self.fit.options.split and split.sides):
            return self
        identities, audit = self.fit.images.identities, self.audit()
        in_val = np.array([split.sides.get(identity) == VAL for identity in identities])
        if split.by != BY_FOLDER:  # a few folders are no fair sample
            audit = sorted(audit, key=lambda row: not in_val[row])
        first = self._questions_among(self._askable()[in_val[self._askable()]])
        questions = list(dict.fromkeys([*first, *self.questions()]))[:QUESTIONS]
        return Analysis(
            self.fit, self.known._replace(audit=audit, questions=questions), self.progress
        )

    def graph(self) -> FeatureGraph:
        build = partial(FeatureGraph, progress=self.progress, known=self.known.links)
        return self._once("graph", lambda: build(self.fit.features))

    def findings(self) -> Findings:
        fit = self.fit
        return self._once("findings", lambda: inspect_pictures(fit, self.graph(), self.progress))

    def hierarchy(self) -> Hierarchy:
        clusters = self.fit.verdict.clusters
        return self._once("hierarchy", lambda: levels_around(self.graph().smoothed, clusters))

    def labeller(self) -> Labeller:
        fit = self.fit
        return Labeller(self.graph(), fit.verdict.clusters, fit.name_scores, fit.read_words)

    def classes(self) -> Classes:
        if class_names(self.fit):
            return self._once("classes", lambda: classify(self.fit, self.labeller()))
        return classes_of([], np.full(len(self.fit.features), NO_CLASS), self.fit.features[:, :0])

    def estimate(self) -> Estimate | None:
        """How many labels are right. Given labels are taken on trust, so they have no estimate."""
        if self.fit.given_labels.are_classes or not self.classes().names:
            return None
        answers, classes = present_answers(self.fit), self.classes()
        return self._once(
            "estimate", lambda: estimate_accuracy(self.labeller(), answers, classes, self.blanks())
        )

    def blanks(self) -> Indices:
        previews, found = self.fit.images.previews, self.known.findings
        if found:
            return np.flatnonzero(found.flaws == BLANK)
        if previews is None:
            return np.empty(0, int)
        return self._once("blanks", lambda: np.flatnonzero(find_flaws(previews) == BLANK))

    def questions(self) -> list[int]:
        return self._once("questions", lambda: self._questions_among(self._askable()))

    def audit(self) -> list[int]:
        """The pictures that have no answer, in the order in which to check them."""
        order = self._once(
            "audit", lambda: audit_order(self.classes().confidence, self._askable()).tolist()
        )
        answered = present_answers(self.fit).given
        return [row for row in order if row not in answered]

    def audit_identities(self) -> list[str]:
        return [self.fit.images.identities[row] for row in self.audit()]

    def classifier(self) -> NeighbourClassifier | None:
        classes, answered = self.classes(), present_answers(self.fit).given
        return NeighbourClassifier.of(self.graph(), classes, answered) if classes.names else None

    def labelled(self) -> Outcome:
        """The outcome without its questions, audit and estimate, which take longest to renew."""
        steps = self.graph(), self.findings(), self.hierarchy(), self.classes()
        return Outcome(
            self.fit, *steps, [], [], None, self._once("copies", lambda: group_copies(self.fit))
        )

    def outcome(self) -> Outcome:
        labelled, questions = self.labelled(), self.questions()
        return labelled._replace(questions=questions, audit=self.audit(), estimate=self.estimate())

    def _askable(self) -> Indices:
        """The pictures that have no answer, and are not blank."""
        settled = [*present_answers(self.fit).given, *self.blanks()]
        return np.setdiff1d(np.arange(len(self.fit.features)), settled)

    def _questions_among(self, pictures: Indices) -> list[int]:
        # A copy is not asked about, since it would be exported once it had an answer.
        originals = pictures[self.fit.originals[pictures] == pictures]
        answers = present_answers(self.fit)
        return choose_questions(self.labeller(), answers, self.classes(), originals)

    def _once(self, name: str, step: Callable[[], T]) -> T:
        """Return the known result of this name, or run the step that gives it."""
        if getattr(self.known, name) is None:
            with isolated(), threads_for(len(self.fit.features)):
                result: dict[str, Any] = {name: step()}
            self.known = self.known._replace(**result)
        return getattr(self.known, name)


def parts_of(outcome: Outcome, images: list[int]) -> list[int]:
    """Split any images in two by K-means, and give each one's part."""
    rows, places = np.unique(outcome.fit.images.pictures[images], return_inverse=True)
    if len(np.unique(points := outcome.graph.points[rows], axis=0)) < 2:
        raise ValueError("these images are all alike, so they have no parts")
    return fit_kmeans(points, 2, restarts=4, seed=0).labels_[places].tolist()


@contextmanager
def threads_for(pictures: int) -> Iterator[None]:
    """Compute on one thread if there are few pictures."""
    if pictures > FEW_PICTURES or IN_BACKGROUND.get():
        yield
        return
    usual = torch.get_num_threads()
    try:
        with threadpool_limits(1):
            yield
    finally:
        torch.set_num_threads(usual)
