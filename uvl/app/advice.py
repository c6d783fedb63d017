"""Says how right the labels are, and what is best done next."""

from typing import NamedTuple

import numpy as np

from uvl.labelling.answers import disagreements, present_answers
from uvl.labelling.keys import class_keys
from uvl.labelling.questions import QUESTIONS_PER_CLASS
from uvl.messages import counted
from uvl.records import NO_CLASS, Outcome

FEWEST_QUESTIONS, CHECKS, GOAL = 15, 50, 0.98


class Next(NamedTuple):
    text: str
    view: str  # the page's
    name: str = ""  # of the class to review


def estimate_in_words(outcome: Outcome) -> str:
    if not (estimate := outcome.estimate):
        return ""
    if not estimate.audited:
        unchecked = min(estimate.value, 0.99) if outcome.audit else estimate.value
        return f"A guess: {unchecked:.0%} right"
    return "{:.1%} right ({:.0%} to {:.0%}, by {:,} checks)".format(*estimate)


def best_next(outcome: Outcome, suspects: int) -> Next:
    """Go from a first labelling to its measure, and then to its likeliest mistakes."""
    fit, classes, estimate = outcome.fit, outcome.classes, outcome.estimate
    answers, count = present_answers(fit), len(class_keys(fit))
    if disputed := len(disagreements(answers)):
        return Next(f"Settle {counted(disputed, 'disagreement')}", "disagreements")
    if suspects:
        return Next(f"Look at {counted(suspects, 'suspect label')}", "suspects")
    if not count:
        return Next("Give the names of the classes, or answer a question", "questions")
    if not outcome.questions or (fit.given_labels.labels and not estimate):
        return Next("Export", "export")
    wanted = max(QUESTIONS_PER_CLASS * count, FEWEST_QUESTIONS) - len(answers.given)
    if wanted > 0 or not estimate:
        left = min(max(wanted, 1), len(outcome.questions))
        return Next(f"Answer {counted(left, 'more question')}", "questions")
    if (checks := min(CHECKS - len(answers.audited), len(outcome.audit))) > 0:
        return Next(f"Check {counted(checks, 'more image')} to measure the accuracy", "audit")
    labelled = classes.numbers != NO_CLASS
    doubts = np.bincount(classes.numbers[labelled], 1 - classes.confidence[labelled])
    if estimate.value >= GOAL or not doubts.any():
        return Next("Export", "export")
    name = classes.names[doubts.argmax()]
    return Next(f"Review {name}, which may hold the most mistakes", "browse", name)
