"""From class names, the clusters' names and answers to a class for every picture.

Names in words and the names of clusters are the prior, and a correction changes it only nearby.
Where no name says anything, the answers are the only examples, and reach far.
"""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from clustering.feature_graph import FeatureGraph
from clustering.neighbours.search import Indices, Points
from clustering.space import unit
from uvl.labelling.prior import CENTRING, belief_from_words, with_named_groups
from uvl.labelling.process import Evidence, Kernel, posterior
from uvl.labelling.sampling import Fairness, are_examples, fairness
from uvl.records import NO_CLASS, NO_CLASS_ANSWER, Answers, Classes, NameScores

BESIDE_NAMES = Kernel(wide=25, narrow=4, alone=15, words=0.02, sharpness=10)
WITHOUT_NAMES = Kernel(wide=20, narrow=10, alone=1, words=3)
NEIGHBOURS_SHARE = 0.5
# Between so many examples for each class, their reach grows to this share of `wide`.
MANY_EXAMPLES, EXAMPLES_REACH = (8, 20), 0.7
IN_THE_CLUSTER = 4  # times as likely is a class in a cluster where it was answered
SHRINKAGE, SHARPNESS = 0.3, 0.2  # of the discriminant's scatter towards a sphere, and of its logits
DETAIL = 0.7  # the weight of the principal components there, beside the slow directions
# A picture's confidence falls, down to the last factor, if its likeness to its class is under this
# share of the usual one, or lies so many spreads below it.
LEAST_LIKENESS, SPREADS, LEAST_FAMILIARITY = 0.4, 5, 0.4


@dataclass(frozen=True)
class Labeller:
    """All that the labels of a folder follow from, besides what a person says."""

    graph: FeatureGraph
    clusters: Indices
    listed: NameScores | None = None  # the names that were given in words
    added: Mapping[str, Points] = field(default_factory=dict)  # logits of other classes' names
    beside_names: Kernel = BESIDE_NAMES
    without_names: Kernel = WITHOUT_NAMES

    def classify(self, answers: Answers[int]) -> Classes:
        """Give each picture its likeliest class. An answered one has its answer."""
        listed, graph = self.listed.names if self.listed else (), self.graph
        names = sorted({*answers.given.values(), *answers.grouped.values(), *listed})
        if not names:
            return classes_of([], np.full(len(graph), NO_CLASS), graph.points[:, :0])
        pictures = np.array(sorted(answers.given), int)
        classes = np.searchsorted(names, np.array([answers.given[row] for row in pictures], str))
        evidence, words = Evidence(pictures, classes), self._unlisted_words(names)
        prior = self._belief_from_names(answers, names)
        # A cluster in which no nameless picture is answered may be of any class, and gets none.
        nameless = prior[:, -1] > 0.5
        reached = nameless & np.isin(self.clusters, self.clusters[pictures[nameless[pictures]]])
        examples = nameless[pictures]
        per_class = examples.sum() / len(names)
        if reached.any():
            chosen = are_examples(evidence, graph.representatives, self.clusters)
            shares = self._by_example(evidence.only(chosen), words, reached)
            prior[reached, :-1] += prior[reached, -1:] * shares
            prior[reached, -1] = 0
            examples &= chosen
        kernel = self._kernel(fairness(prior, evidence.only(~examples)), per_class)
        found = posterior(graph.detailed, prior, words, evidence, kernel)
        found[pictures] = np.eye(len(names) + 1)[classes]

        real = [number for number, name in enumerate(names) if name != NO_CLASS_ANSWER]
        own = found[:, real] + np.float32(1e-12)
        none = np.delete(found, real, axis=1).sum(1)
        numbers = np.where(none > 0.5, NO_CLASS, np.c_[own, 0 * none].argmax(1))
        result = classes_of([names[number] for number in real], numbers, own)
        familiarity = self._familiarity(numbers)
        familiarity[pictures] = 1
        shares = own / own.sum(1, keepdims=True)
        shares[numbers == NO_CLASS] *= 0.999  # so that none outvotes a sole class in prediction
        return result._replace(probabilities=shares, confidence=result.confidence * familiarity)

    def without(self, answers: Answers[int], pictures: Indices) -> Classes:
        """The classes that there would be if these pictures had no answers."""
        left_out = set(pictures.tolist())
        given = {row: name for row, name in answers.given.items() if row not in left_out}
        return self.classify(replace(answers, given=given))

    def _kernel(self, sample: Fairness, per_class: float) -> Kernel:
        """How far answers reach beyond the prior: further if they are fair, or many examples."""
        kernel, fair = self.beside_names, sample.agreeing * sample.spread
        reach = max(fair, float(np.interp(per_class, MANY_EXAMPLES, (0, EXAMPLES_REACH))))
        return kernel._replace(
            wide=kernel.wide * reach,
            alone=kernel.alone / (1 + 2 * fair),
            sharpness=kernel.sharpness * sample.agreeing,
        )

    def _unlisted_words(self, names: list[str]) -> Points:
        """The logits of the classes' own names, if no listed names have put them in the prior."""
        words = np.zeros((len(self.graph), len(names) + 1), np.float32)
        if not self.listed and (added := [name for name in names if name in self.added]):
            logits = np.column_stack([self.added[name] for name in added])
            logits -= CENTRING * logits.mean(0)
            words[:, np.searchsorted(names, added)] = logits - logits.mean(1, keepdims=True)
        return words

    def _belief_from_names(self, answers: Answers[int], names: list[str]) -> Points:
        """Each picture's probabilities, (N, names + 1), by words and by its cluster's name."""
        belief = np.zeros((len(self.graph), len(names) + 1), np.float32)
        belief[:, -1] = 1
        if self.listed:
            counts = Counter(answers.given.values())
            added = {
                name: (self.added[name], counts[name])
                for name in names
                if name in self.added and name not in self.listed.names
            }
            belief = belief_from_words(self.listed, added, self.graph, names)
        if answers.grouped:
            belief = with_named_groups(belief, answers.grouped, self.graph, names)
        return belief

    def _by_example(self, evidence: Evidence, words: Points, rows: NDArray[np.bool_]) -> Points:
        """Classify some pictures by the answers alone.

        A person's examples are few, and often odd. So the classes that they give all these pictures
        train a linear discriminant, which moves the borders to where few pictures lie.
        """
        graph, (answered, classes) = self.graph, np.unique(evidence.classes, return_inverse=True)
        flat = np.full((len(graph), len(answered)), 1 / len(answered), np.float32)
        examples = Evidence(evidence.pictures, classes)
        found = posterior(graph.detailed, flat, words[:, answered], examples, self.without_names)
        members = np.square(found) / np.square(found).sum(1, keepdims=True) * rows[:, None]
        members[examples.pictures] = np.eye(len(answered))[classes]
        factors = np.ones((self.clusters.max() + 1, len(answered)), np.float32)
        factors[self.clusters[examples.pictures], classes] = IN_THE_CLUSTER
        points = np.hstack([graph.points, DETAIL * unit(graph.principal)])
        found = _discriminant(points, members) * factors[self.clusters]
        found /= found.sum(1, keepdims=True)
        found += NEIGHBOURS_SHARE * (graph.step @ found - found)
        shares = np.zeros((rows.sum(), words.shape[1] - 1), np.float32)
        shares[:, answered] = found[rows]
        return shares

    def _familiarity(self, numbers: Indices) -> Points:
        """A factor that is low for a picture that is unlike the others of its class."""
        principal, familiarity = self.graph.principal, np.ones(len(numbers), np.float32)
        for members in (np.flatnonzero(numbers == number) for number in np.unique(numbers)):
            centre = principal[members].mean(0)
            # One class alone has no direction of its own.
            if (usual := centre @ centre) > 0.05 * np.square(principal[:1000]).sum(1).mean():
                likeness = principal[members] @ centre / usual
                low, middle = np.quantile(likeness, [0.1, 0.5])
                edge = max(LEAST_LIKENESS, middle - SPREADS * max(middle - low, 0.05))
                familiarity[members] = np.interp(
                    likeness, (edge - 0.3, edge), (LEAST_FAMILIARITY, 1)
                )
        return familiarity


def _discriminant(points: Points, members: Points) -> Points:
    """Fit Fisher's discriminant to soft memberships, (N, K), and give its probabilities."""
    sizes, weights = members.sum(0), members.sum(1, keepdims=True)
    centres = members.T @ points / sizes[:, None]
    scatter = ((points * weights).T @ points - (centres.T * sizes) @ centres) / sizes.sum()
    sphere = max(np.trace(scatter), 1e-4) / len(scatter) * np.eye(len(scatter))
    axes = np.linalg.solve((1 - SHRINKAGE) * scatter + SHRINKAGE * sphere, centres.T).astype("f")
    return softmax(SHARPNESS * (points @ axes - (centres.T * axes).sum(0) / 2), 1)


def classes_of(names: list[str], numbers: Indices, probabilities: Points) -> Classes:
    """The record of these classes, in which each label is as sure as its probability."""
    labels = np.array([*names, ""], object)[numbers]
    confidence = np.where(numbers == NO_CLASS, np.nan, probabilities.max(1, initial=0).clip(max=1))
    return Classes(names, numbers, labels, probabilities, confidence)
