"""Measures how many labels are right, from a person's answers to a fair sample of the pictures.

Each answer of the sample is compared with the label that the other answers give its picture. The
interval rests on that count, and so holds whatever the model believes.
"""

from collections.abc import Collection

import numpy as np
from numpy.typing import NDArray
from scipy.special import betaincinv, expit, logit

from clustering.neighbours.search import Indices, Points
from uvl.labelling.classes import Labeller
from uvl.records import NO_CLASS, Answers, Classes, Estimate

STRATA, FOLDS = 5, 8
FEWEST_AUDITED, FEWEST_TO_GUESS = 10, 8
GUESS_ERROR = 1.5  # in the log-odds of a confidence
MOST_SLIPS = 0.05  # of a person's answers
TAILS = 0.05, 0.95


def audit_order(confidence: Points, among: Indices) -> Indices:
    """Order pictures so that any first few are a fair sample, with as many of each confidence.

    The pictures' own order is random, and each stratum keeps it.
    """
    ranks = np.nan_to_num(confidence[among]).argsort(kind="stable").argsort()
    strata, turns = ranks * STRATA // max(len(among), 1), np.empty(len(among), int)
    for stratum in range(STRATA):
        turns[strata == stratum] = np.arange((strata == stratum).sum())
    return among[np.argsort(turns, kind="stable")]


def estimate_accuracy(
    labeller: Labeller, answers: Answers[int], classes: Classes, unasked: Collection[int] = ()
) -> Estimate | None:
    """Measure the share of right labels, or guess it if too few were audited.

    `unasked` are pictures that no audit lists, such as blank ones.
    """
    labelled = classes.numbers != NO_CLASS
    open_ = labelled.copy()
    open_[[*answers.given, *unasked]] = False
    if not labelled.any():
        return None
    if len(answers.audited) >= FEWEST_AUDITED and (
        measured := _measured(labeller, answers, classes, open_)
    ):
        return measured
    if not (labeller.listed or answers.grouped or len(answers.given) >= FEWEST_TO_GUESS):
        return None
    odds = logit(classes.confidence[labelled])
    low, high = (float(expit(odds + shift).mean()) for shift in (-GUESS_ERROR, GUESS_ERROR))
    return Estimate(float(classes.confidence[labelled].mean()), low, high)


def _measured(
    labeller: Labeller, answers: Answers[int], classes: Classes, open_: NDArray[np.bool_]
) -> Estimate | None:
    """Estimate the mistakes among the `open_` labels by the ordered estimator of Des Raj (1956).

    A picture was drawn from those that had no answer then. Whatever was answered since is known.
    """
    order = np.array(list(answers.given))  # in which they were given
    audited = np.isin(order, list(answers.audited))
    order, audited = order[audited.argmax() :], audited[audited.argmax() :]
    labels, doubts = np.empty(len(order), object), np.empty(len(order))
    for fold in range(FOLDS):
        pictures = order[fold::FOLDS]
        held_out = labeller.without(answers, pictures)
        labels[fold::FOLDS], doubts[fold::FOLDS] = (
            held_out.labels[pictures],
            1 - held_out.confidence[pictures],
        )
    counted = labels != ""
    wrong = counted & (labels != [answers.given[row] for row in order])
    sample = audited & counted
    if (size := int(sample.sum())) < FEWEST_AUDITED:
        return None
    answered_since, known_since = (
        flags[::-1].cumsum()[::-1][sample].mean() for flags in (counted, wrong)
    )
    mistakes, doubts, left = wrong[sample], doubts[sample], int(open_.sum())
    rate, gain = float(mistakes.mean()), _gain_from_strata(mistakes, doubts)
    # A slip looks like a mistake. How many there may be shows among the surest labels.
    surest = mistakes[np.argsort(doubts)[: size // 2]]
    slips = min(MOST_SLIPS, (surest.sum() + 1) / len(surest))

    def accuracies(more: int) -> list[float]:
        """The estimate with its bounds, after `more` checks that go as those so far did."""
        count = gain * (size + more)
        lowest, highest = betaincinv(rate * count + 0.5, (1 - rate) * count + 0.5, TAILS)
        rates = np.array([rate, max(highest, rate), min(lowest, rate) - slips])
        hidden = (rates * (left + answered_since) - known_since).clip(0, left)
        hidden *= 1 - more / max(left, 1)
        return (1 - hidden / (classes.numbers != NO_CLASS).sum()).tolist()

    value, low, high = accuracies(0)
    tried = (*range(10, left, 10), left)
    halving = next(more for more in tried if np.ptp(accuracies(more)) <= (high - low) / 2)
    return Estimate(value, low, high, size, halving)


def _gain_from_strata(mistakes: NDArray[np.bool_], doubts: NDArray[np.float64]) -> float:
    """How many plain draws one draw is worth. It is above 1 only if the doubts prove telling."""
    if not 0 < mistakes.mean() < 1:
        return 1.0
    strata = np.array_split(mistakes[np.argsort(doubts)], STRATA)
    within = np.mean([stratum.var(ddof=1) for stratum in strata])
    return float(np.clip(mistakes.var(ddof=1) / max(within, 1e-9), 1, 1.5))
