"""Kernel ridge regression from answers to classes, with calibrated probabilities.

A classifier's own probability is put through a line in log-odds, which was fitted on the suite.
The answers then move that line: each is predicted from the others, and the line falls if they are
wrong more often than their probabilities say. So only surprises count, and the questions need be
no random sample.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logit, softmax

from clustering.feature_graph import FeatureGraph
from clustering.neighbours.search import Indices, Points
from clustering.space import by_blocks
from uvl.records import NO_CLASS, Classes, Estimate

RIDGE = 0.03
MOST_FITTED = 4000
SHARPNESS, NEIGHBOURS_SHARE = 8.0, 0.4

Mask = NDArray[np.bool_]

FROM_ANSWERS, FROM_WORDS = (1.0, -0.25), (1.4, 1.0)  # slope and offset
SUREST = 0.997
SHIFTS = np.linspace(-6, 3, 181)  # of the line, in one folder
SHIFT_DEVIATION = 0.6  # before its answers are heard
MODEL_DEVIATION = 0.5  # which no number of answers takes away
PICKED_WEIGHT = 0.3  # a person picks mistakes, so such an answer tells less than one to a question
FEWEST_TO_TELL, NINETY_PERCENT = 8, 1.645


class Examples(NamedTuple):
    """The answered pictures, their classes, and whether each was a question."""

    images: Indices
    classes: Indices
    asked: Mask

    def take(self, which: NDArray[Any]) -> "Examples":
        return Examples(*(column[which] for column in self))


class Classifier:
    """Learns what the examples add to a `prior`, (N, classes), which may be all 0."""

    def __init__(self, graph: FeatureGraph, prior: Points, examples: Examples) -> None:
        self.graph, self.prior, self.examples = graph, prior, examples
        kept = np.sort(np.random.default_rng(0).permutation(len(examples.images))[:MOST_FITTED])
        self.fitted = images, classes, _ = examples.take(kept)
        self.known = graph.detailed[images]
        self.targets = np.eye(prior.shape[1], dtype=np.float32)[classes]
        self.inverse = np.linalg.inv(self._kernel(self.known) + RIDGE * np.eye(len(images)))
        self.weights = (self.inverse @ (self.targets - prior[images])).astype("f")
        self.unheard_of = ~(self.targets.any(0) | prior.any(0))

    def probabilities(self) -> Points:
        """Each picture's class probabilities, (N, classes), smoothed over its neighbours."""
        answered, classes, _ = self.examples
        if not len(answered):
            shares = self.prior + np.float32(1e-9)
            return shares / shares.sum(1, keepdims=True)

        def own(rows: slice) -> Points:
            learnt = self._kernel(self.graph.detailed[rows]) @ self.weights
            return self._soft(self.prior[rows] + learnt)

        found = by_blocks(len(self.graph), own)
        found[answered] = 0
        found[answered, classes] = 1
        return self.graph.diffuse(found, NEIGHBOURS_SHARE)

    def held_out(self) -> Points:
        """The leave-one-out probabilities of the examples in `fitted`."""
        return self._soft(self.targets - self.weights / np.diag(self.inverse)[:, None])

    def _kernel(self, rows: Points) -> Points:
        return np.exp(rows @ self.known.T - 1)

    def _soft(self, scores: Points) -> Points:
        return softmax(np.where(self.unheard_of, -np.inf, SHARPNESS * scores), 1).astype("f")


def classes_of(names: list[str], numbers: Indices, probabilities: Points) -> Classes:
    """The record of these classes, in which each label is as sure as its probability."""
    labels = np.array([*names, ""], object)[numbers]
    confidence = np.where(numbers == NO_CLASS, np.nan, probabilities.max(1, initial=0))
    return Classes(names, numbers, labels, probabilities, confidence)


def calibrated(names: list[str], numbers: Indices, classifier: Classifier, words: bool) -> Classes:
    """Give the chosen classes calibrated probabilities, and estimate the share that is right."""
    named, places = numbers != NO_CLASS, np.arange(len(numbers))
    found, answered = classifier.probabilities(), classifier.examples.images
    chosen = np.where(named, numbers, found.argmax(1))
    # Next to images that have no class, a class that nobody has named may be the right one.
    own = found[places, chosen] * classifier.graph.diffuse(named.astype(np.float32), 0.5)
    odds = _log_odds(own, FROM_ANSWERS if len(answered) or not words else FROM_WORDS)
    shift, deviation, heard = _shift(classifier)

    def confidence(deviations: float) -> Points:
        sure = expit(odds + shift + deviations * deviation)
        sure[answered] = 1
        return sure

    probabilities = _around(found, chosen, confidence(0))
    classes = classes_of(names, numbers, probabilities)
    can_tell = words or heard >= FEWEST_TO_TELL or len(answered) == named.sum() > 50
    if not (can_tell and named.any()):
        return classes
    low, high = (float(confidence(sign * NINETY_PERCENT)[named].mean()) for sign in (-1, 1))
    value = float(probabilities[places, chosen][named].mean())
    guessed = max(int(named.sum()) - len(answered), 1)
    chance = NINETY_PERCENT * (value * (1 - value) * guessed) ** 0.5 / named.sum()
    bounds = max(0, min(low, value) - chance), min(1, max(high, value) + chance)
    return classes._replace(estimate=Estimate(value, *map(float, bounds)))


def _shift(classifier: Classifier) -> tuple[float, float, int]:
    """Infer the line's shift: its mean, its deviation, and how many answers it rests on."""
    _, classes, asked = classifier.fitted
    log_posterior = -0.5 * np.square(SHIFTS / SHIFT_DEVIATION)
    fair = np.zeros(0, bool)
    if len(classes) and (~classifier.unheard_of).sum() > 1:
        # The only answer of its class is missed for certain, and that says nothing.
        fair = (np.bincount(classes)[classes] > 1) | (classifier.prior.max(0) > 0)[classes]
        guesses = classifier.held_out()[fair]
        odds = _log_odds(guesses.max(1), FROM_ANSWERS) + SHIFTS[:, None]
        signs = np.where(guesses.argmax(1) == classes[fair], 1, -1)
        log_posterior -= np.logaddexp(0, -signs * odds) @ np.where(asked[fair], 1, PICKED_WEIGHT)
    posterior = np.exp(log_posterior - log_posterior.max())
    mean = np.average(SHIFTS, weights=posterior)
    variance = np.average(np.square(SHIFTS - mean), weights=posterior)
    return float(mean), float(np.sqrt(variance + MODEL_DEVIATION**2)), int(fair.sum())


def _log_odds(probabilities: Points, line: tuple[float, float]) -> Points:
    return line[0] * logit(probabilities.clip(1 - SUREST, SUREST)) + line[1]


def _around(found: Points, chosen: Indices, confidence: Points) -> Points:
    """Give the chosen class its confidence, and share the rest so that no other overtakes it."""
    own = np.arange(len(found)), chosen
    others = found + np.float32(1e-12)
    others[own] = 0
    others /= others.sum(1, keepdims=True).clip(1e-30)
    rival = others.max(1)
    confidence = np.maximum(confidence, rival / (1 + rival) + 1e-4)
    others *= (1 - confidence)[:, None]
    others[own] = confidence
    return others
