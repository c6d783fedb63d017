"""The steps that follow clustering. They are slow, so each runs when it is first needed."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
import torch
from threadpoolctl import threadpool_limits

from clustering.count import levels_around
from clustering.feature_graph import FeatureGraph
from uvl.labelling.answers import class_names, present_answers
from uvl.labelling.classifier import classes_of
from uvl.labelling.questions import choose_questions
from uvl.labelling.spreading import classify
from uvl.labelling.voting import NeighbourClassifier
from uvl.quality.copies import group_copies
from uvl.quality.findings import inspect_pictures
from uvl.records import NO_CLASS, Classes, Derived, Findings, Fit, Hierarchy, Outcome
from uvl.training.isolation import isolated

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
        if new_labels or fit.answers is not old.answers:
            known = known._replace(classes=None, questions=None)
        return Analysis(fit, known, self.progress)

    def graph(self) -> FeatureGraph:
        return self._once("graph", lambda: FeatureGraph(self.fit.features, progress=self.progress))

    def findings(self) -> Findings:
        fit = self.fit
        return self._once("findings", lambda: inspect_pictures(fit, self.graph(), self.progress))

    def hierarchy(self) -> Hierarchy:
        clusters = self.fit.verdict.clusters
        return self._once("hierarchy", lambda: levels_around(self.graph().smoothed, clusters))

    def classes(self) -> Classes:
        if class_names(self.fit):
            return self._once("classes", lambda: classify(self.fit, self.graph()))
        return classes_of([], np.full(len(self.fit.features), NO_CLASS), self.fit.features[:, :0])

    def questions(self) -> list[int]:
        answered = present_answers(self.fit).given
        return self._once("questions", lambda: choose_questions(self.graph(), answered))

    def question_identities(self) -> list[str]:
        return [self.fit.images.identities[row] for row in self.questions()]

    def classifier(self) -> NeighbourClassifier | None:
        classes, answered = self.classes(), present_answers(self.fit).given
        return NeighbourClassifier.of(self.graph(), classes, answered) if classes.names else None

    def outcome(self) -> Outcome:
        steps = self.graph(), self.findings(), self.hierarchy(), self.classes(), self.questions()
        return Outcome(self.fit, *steps, group_copies(self.fit))

    def _once(self, name: str, step: Callable[[], T]) -> T:
        """Return the known result of this name, or run the step that gives it."""
        if getattr(self.known, name) is None:
            with isolated(), threads_for(len(self.fit.features)):
                result: dict[str, Any] = {name: step()}
            self.known = self.known._replace(**result)
        return getattr(self.known, name)


@contextmanager
def threads_for(pictures: int) -> Iterator[None]:
    """Compute on one thread if there are few pictures."""
    usual = torch.get_num_threads()
    try:
        with threadpool_limits(1) if pictures <= FEW_PICTURES else nullcontext():
            yield
    finally:
        torch.set_num_threads(usual)
