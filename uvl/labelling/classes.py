"""From class names, the clusters' names and answers to a class for every picture."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from clustering.feature_graph import FeatureGraph
from clustering.neighbours.search import Indices, Points
from uvl.labelling.prior import CENTRING, belief_from_words, with_named_groups
from uvl.labelling.process import Evidence, Kernel, posterior
from uvl.records import NO_CLASS, NO_CLASS_ANSWER, Answers, Classes, NameScores

NEIGHBOURS_SHARE = 0.3
# A picture's likeness to its class, as a share of the usual one, and the factor on its confidence.
LIKENESSES, FAMILIARITIES = (0.1, 0.4), (0.4, 1.0)


@dataclass(frozen=True)
class Labeller:
    """All that the labels of a folder follow from, besides what a person says."""

    graph: FeatureGraph
    clusters: Indices
    listed: NameScores | None = None  # the names that were given in words
    added: Mapping[str, Points] = field(default_factory=dict)  # logits of other classes' names
    kernel: Kernel = field(default_factory=Kernel)

    def classify(self, answers: Answers[int]) -> Classes:
        """Give each picture its likeliest class. An answered one has its answer."""
        listed, graph = self.listed.names if self.listed else (), self.graph
        names = sorted({*answers.given.values(), *answers.grouped.values(), *listed})
        if not names:
            return classes_of([], np.full(len(graph), NO_CLASS), graph.points[:, :0])
        pictures = np.array(sorted(answers.given), int)
        classes = np.searchsorted(names, np.array([answers.given[row] for row in pictures], str))
        prior, words = self._prior(answers, names)
        evidence = Evidence(pictures, classes)
        found = posterior(graph.detailed, self.clusters, prior, words, evidence, self.kernel)
        if len(pictures):
            found += NEIGHBOURS_SHARE * (graph.step @ found - found)
        found[pictures] = np.eye(len(names) + 1)[classes]

        real = [number for number, name in enumerate(names) if name != NO_CLASS_ANSWER]
        own = found[:, real] + np.float32(1e-12)
        none = np.delete(found, real, axis=1).sum(1)
        numbers = np.c_[own, none].argmax(1)
        numbers[numbers == len(real)] = NO_CLASS
        result = classes_of([names[number] for number in real], numbers, own)
        familiarity = self._familiarity(numbers)
        familiarity[pictures] = 1
        shares = own / own.sum(1, keepdims=True)
        return result._replace(probabilities=shares, confidence=result.confidence * familiarity)

    def without(self, answers: Answers[int], pictures: Indices) -> Classes:
        """The classes that there would be if these pictures had no answers."""
        left_out = set(pictures.tolist())
        given = {row: name for row, name in answers.given.items() if row not in left_out}
        return self.classify(replace(answers, given=given))

    def _prior(self, answers: Answers[int], names: list[str]) -> tuple[Points, Points]:
        """The belief before any answer, and the logits of names that nobody has vouched for."""
        graph, added = self.graph, {name: self.added[name] for name in names if name in self.added}
        words = np.zeros((len(graph), len(names) + 1), np.float32)
        if self.listed:
            belief = belief_from_words(self.listed, added, graph, names)
        else:  # a cluster in which nothing is answered may be of any class, named or not
            reached = np.isin(self.clusters, self.clusters[list(answers.given)])
            belief = np.zeros_like(words)
            belief[reached, :-1], belief[~reached, -1] = 1 / len(names), 1
            if added:
                logits = np.column_stack(list(added.values()))
                logits -= CENTRING * logits.mean(0)
                words[:, np.searchsorted(names, list(added))] = logits - logits.mean(1)[:, None]
                words[~reached] = 0
        if answers.grouped:
            belief = with_named_groups(belief, answers.grouped, graph, names)
        return belief, words

    def _familiarity(self, numbers: Indices) -> Points:
        """A factor that is low for a picture that is unlike the others of its class."""
        principal, familiarity = self.graph.principal, np.ones(len(numbers), np.float32)
        for members in (np.flatnonzero(numbers == number) for number in np.unique(numbers)):
            centre = principal[members].mean(0)
            # One class alone has no direction of its own.
            if (usual := centre @ centre) > 0.05 * np.square(principal[:1000]).sum(1).mean():
                likeness = principal[members] @ centre / usual
                familiarity[members] = np.interp(likeness, LIKENESSES, FAMILIARITIES)
        return familiarity


def classes_of(names: list[str], numbers: Indices, probabilities: Points) -> Classes:
    """The record of these classes, in which each label is as sure as its probability."""
    labels = np.array([*names, ""], object)[numbers]
    confidence = np.where(numbers == NO_CLASS, np.nan, probabilities.max(1, initial=0))
    return Classes(names, numbers, labels, probabilities, confidence)
