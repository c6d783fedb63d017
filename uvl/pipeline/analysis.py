"""The steps that follow clustering. They are slow, so each runs when it is first needed."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from clustering.count import levels_around
from clustering.feature_graph import FeatureGraph
from uvl.labelling.answers import class_names, present_answers
from uvl.labelling.classes import classify
from uvl.labelling.confidence import classes_of
from uvl.labelling.questions import choose_questions
from uvl.labelling.voting import NeighbourClassifier
from uvl.pipeline.fitting import threads_for
from uvl.quality.copies import group_copies
from uvl.quality.findings import inspect_pictures
from uvl.records import NO_CLASS, Classes, Derived, Findings, Fit, Hierarchy, Outcome
from uvl.training.isolation import isolated


class Analysis:
    """Runs the steps on one fit, and skips those whose results it was handed."""

    def __init__(self, fit: Fit, known: Derived, progress: bool) -> None:
        self.fit, self.progress = fit, progress
        self._graph, self._findings, self._hierarchy, self._classes, self._questions = known

    @property
    def known(self) -> Derived:
        return Derived(self._graph, self._findings, self._hierarchy, self._classes, self._questions)

    def following(self, fit: Fit) -> "Analysis":
        """The analysis of the same clusters, after a person has added something to them."""
        old, known = self.fit, self.known
        if fit.answers is not old.answers:
            known = known._replace(classes=None, questions=None)
        elif old.given_labels.are_classes and fit.given_labels is not old.given_labels:
            known = known._replace(classes=None)
        return Analysis(fit, known, self.progress)

    def graph(self) -> FeatureGraph:
        if self._graph is None:
            with self.running():
                self._graph = FeatureGraph(self.fit.features, progress=self.progress)
        return self._graph

    def findings(self) -> Findings:
        if self._findings is None:
            with self.running():
                self._findings = inspect_pictures(self.fit, self.graph(), self.progress)
        return self._findings

    def hierarchy(self) -> Hierarchy:
        if self._hierarchy is None:
            with self.running():
                self._hierarchy = levels_around(self.graph().smoothed, self.fit.verdict.clusters)
        return self._hierarchy

    def classes(self) -> Classes:
        if self._classes is None and class_names(self.fit):
            with self.running():
                self._classes = classify(self.fit, self.graph())
        rows = self.fit.features
        return self._classes or classes_of([], np.full(len(rows), NO_CLASS), rows[:, :0])

    def questions(self) -> list[int]:
        if self._questions is None:
            with self.running():
                self._questions = choose_questions(self.graph(), present_answers(self.fit).given)
        return self._questions

    def question_identities(self) -> list[str]:
        return [self.fit.images.identities[row] for row in self.questions()]

    def classifier(self) -> NeighbourClassifier | None:
        if not self.classes().names:
            return None
        return NeighbourClassifier.of(self.graph(), self.classes(), present_answers(self.fit).given)

    def outcome(self) -> Outcome:
        steps = self.graph(), self.findings(), self.hierarchy(), self.classes(), self.questions()
        return Outcome(self.fit, *steps, group_copies(self.fit))

    @contextmanager
    def running(self) -> Iterator[None]:
        """Keep the caller's random state, and take as many threads as the folder repays."""
        with isolated(), threads_for(len(self.fit.features)):
            yield
