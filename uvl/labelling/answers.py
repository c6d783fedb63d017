"""Keeping what a person has said: adding a round of feedback, and finding it among the pictures."""

from collections.abc import Callable, Mapping, Sequence, Set
from dataclasses import replace
from typing import TypeVar

import numpy as np

from uvl.records import DECISIONS, FINDINGS, NO_CLASS_ANSWER, Answers, Feedback, Fit, Key

GAP_COST, SHORTEST_RUN = 4, 8  # in answers; a shorter run among many answers may be chance
NewKey = TypeVar("NewKey", str, int)


def class_names(fit: Fit) -> list[str]:
    """The names of a fit's classes, with those whose pictures are all absent."""
    answers, given = fit.answers, fit.given_labels
    names = {*answers.given.values(), *answers.grouped.values()}
    names.update(fit.name_scores.names if fit.name_scores else ())
    names.update(given.labels.values() if given.are_classes else ())
    return sorted(names - {NO_CLASS_ANSWER})


def present_answers(fit: Fit) -> Answers[int]:
    """The answers whose pictures are at hand, by their rows."""
    return rekeyed(fit.answers, fit.images.places.get)


def rekeyed(answers: Answers[Key], new_key: Callable[[Key], NewKey | None]) -> Answers[NewKey]:
    """The same answers under other keys. Those that get no key are left out."""

    def moved(values: Mapping[Key, str]) -> dict[NewKey, str]:
        return {new: value for key, value in values.items() if (new := new_key(key)) is not None}

    audited = frozenset(moved(dict.fromkeys(answers.audited, "")))
    decisions = {finding: moved(decided) for finding, decided in answers.decisions.items()}
    return Answers(moved(answers.given), audited, moved(answers.grouped), decisions)


def with_feedback(fit: Fit, feedback: Feedback, audit: Sequence[str]) -> Fit:
    """Add a round of feedback to a fit. `audit` is the list that the person was shown."""
    scores, given, has_classes = fit.name_scores, fit.given_labels, bool(class_names(fit))
    # Labels that only score follow a class to a new name, but not to one of their own.
    taken = set(given.labels.values()) if has_classes and not given.are_classes else set()
    new = {old: name for old, name in feedback.renamed.items() if name not in taken}
    corrected = given.labels and not has_classes and (feedback.given or feedback.grouped)
    given = replace(
        given,
        labels={identity: new.get(label, label) for identity, label in given.labels.items()},
        renamed=new | {first: new.get(name, name) for first, name in given.renamed.items()},
        are_classes=given.are_classes or bool(corrected),
    )
    if scores:
        scores = replace(scores, names=[feedback.renamed.get(name, name) for name in scores.names])
    answers = joined(fit.answers, feedback, audit)
    return replace(fit, answers=answers, name_scores=scores, given_labels=given)


def joined(old: Answers[str], new: Feedback, audit: Sequence[str]) -> Answers[str]:
    """Join old answers and new ones. For one picture, the new answer wins."""

    def remaining(labels: Mapping[str, str]) -> dict[str, str]:
        kept = (identity for identity in labels if identity not in new.removed)
        return {identity: new.renamed.get(labels[identity], labels[identity]) for identity in kept}

    decisions = {}
    for finding in FINDINGS:
        both = {**old.decisions.get(finding, {}), **new.decisions.get(finding, {})}
        decisions[finding] = {key: decided for key, decided in both.items() if decided in DECISIONS}
    checked = _checked(audit, new.given.keys() - old.given.keys())
    given = remaining(old.given) | {key: new.given[key] for key in checked} | new.given
    grouped = remaining(old.grouped) | new.grouped
    return Answers(given, frozenset(given.keys() & {*old.audited, *checked}), grouped, decisions)


def _checked(audit: Sequence[str], answered: Set[str]) -> list[str]:
    """The new answers that go down the audit from its start, with hardly a gap.

    A person who answers only the mistakes leaves gaps, and those answers are no fair sample.
    """
    steps = [1 if key in answered else -GAP_COST for key in audit[: 2 * len(answered)]]
    run = [key for key in audit[: int(np.cumsum([0, *steps]).argmax())] if key in answered]
    return run if len(run) >= min(SHORTEST_RUN, len(answered)) else []
