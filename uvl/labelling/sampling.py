"""What kind of sample the answers are, which decides how far each may reach.

People answer questions, correct mistakes and confirm a class at a time. An answer does not record
which it was, so that their order cannot matter, and the kind is read from the answers as a whole.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from clustering.neighbours.search import Indices, Points
from uvl.labelling.process import Evidence

FEWEST_EXAMPLES = 3  # of a class
# Answers are more than corrections from the first share that agree with the prior, and wholly so
# from the second. Fewer may be slips. So many answers that disagree are counted from the start.
AGREEING, DOUBTED = (0.12, 0.3), 6
# Between these overlaps with the classes' shares of the doubt, they come to stand for the folder.
OVERLAP = 0.4, 0.8


class Fairness(NamedTuple):
    """How far some answers look like a fair sample. Both measures go from 0 to 1."""

    agreeing: float  # low for a person who only corrects, and passes over all that is right
    spread: float  # low for a person who has looked at only a few of the classes


def are_examples(evidence: Evidence, opening: Indices, clusters: Indices) -> NDArray[np.bool_]:
    """Which answers say what the classes are, where no name does.

    Those to the `opening` questions do, since they cover the folder. Later ones are of odd
    pictures, and count only for a class or a cluster of which the opening says too little.
    """
    lead = np.r_[0, np.where(np.isin(opening, evidence.pictures), 1, -1).cumsum()]
    early = np.isin(evidence.pictures, opening[: lead.argmax()])  # a few may have been skipped
    counts = np.bincount(evidence.classes, early)
    if early.sum() < FEWEST_EXAMPLES * len(set(evidence.classes)):
        return np.ones_like(early)
    places = clusters[evidence.pictures]
    return early | (counts[evidence.classes] < FEWEST_EXAMPLES) | ~np.isin(places, places[early])


def fairness(prior: Points, evidence: Evidence) -> Fairness:
    """Judge answers by a prior, (N, K), that has not heard them."""
    likeliest, count = prior.argmax(1), prior.shape[1]
    agree = likeliest[evidence.pictures] == evidence.classes
    if not agree.any():
        return Fairness(0, 0)
    doubts = np.bincount(likeliest, 1 - prior.max(1), count) + 1e-9
    answered = np.bincount(likeliest[evidence.pictures], minlength=count)
    overlap = np.minimum(answered / answered.sum(), doubts / doubts.sum()).sum()
    return Fairness(_ramp(agree.sum() / (len(agree) + DOUBTED), AGREEING), _ramp(overlap, OVERLAP))


def _ramp(value: float, ends: tuple[float, float]) -> float:
    return float(np.interp(value, ends, (0, 1))) ** 2
