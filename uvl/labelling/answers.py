"""Keeping what a person has said: adding a round of feedback, and finding it among the pictures."""

from collections.abc import Callable, Mapping, Sequence, Set
from dataclasses import replace
from typing import TypeVar

import numpy as np

from uvl.records import (
    ANY_WORD,
    DECISIONS,
    FINDINGS,
    NO_CLASS_ANSWER,
    Answers,
    Feedback,
    Fit,
    Key,
    NameScores,
)

GAP_COST, SHORTEST_RUN = 4, 8  # in answers; a shorter run among many answers may be chance
NewKey = TypeVar("NewKey", str, int)
Value = TypeVar("Value")


def class_names(fit: Fit) -> list[str]:
    """The names of a fit's classes, with those whose pictures are all absent."""
    answers, given = fit.answers, fit.given_labels
    names = {*answers.given.values(), *answers.grouped.values()}
    names.update(fit.name_scores.names if fit.name_scores else ())
    names.update(given.labels.values() if given.are_classes else ())
    return sorted(names - {NO_CLASS_ANSWER})


def spellings_of(fit: Fit) -> list[str]:
    """The names of the classes and of the given labels, whose spelling a new answer follows."""
    return list(
        dict.fromkeys([*class_names(fit), *disputed_names(fit), *fit.given_labels.labels.values()])
    )


def disputed_names(fit: Fit) -> list[str]:
    """The classes that disagreeing authors have answered. An overruled one may have no picture."""
    said = (name for opinions in disagreements(fit.answers).values() for name in opinions.values())
    return sorted(set(said) - {NO_CLASS_ANSWER})


def disagreements(answers: Answers[Key]) -> dict[Key, Mapping[str, str]]:
    """For each picture that authors have answered differently, their answers by their names."""
    return {key: said for key, said in answers.opinions.items() if len(set(said.values())) > 1}


def present_answers(fit: Fit) -> Answers[int]:
    """The answers whose pictures are at hand, by their rows."""
    return rekeyed(fit.answers, fit.images.places.get)


def rekeyed(answers: Answers[Key], new_key: Callable[[Key], NewKey | None]) -> Answers[NewKey]:
    """The same answers under other keys. Those that get no key are left out."""

    def moved(values: Mapping[Key, Value]) -> dict[NewKey, Value]:
        return {new: value for key, value in values.items() if (new := new_key(key)) is not None}

    audited = frozenset(moved(dict.fromkeys(answers.audited, "")))
    decisions = {finding: moved(decided) for finding, decided in answers.decisions.items()}
    given, grouped, opinions = moved(answers.given), moved(answers.grouped), moved(answers.opinions)
    return Answers(given, audited, grouped, decisions, opinions, answers.keys, answers.steps)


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
    fit = replace(fit, answers=answers, name_scores=scores, given_labels=given)
    return _with_listed(fit, feedback) if feedback.listed or feedback.discarded else fit


def joined(old: Answers[str], new: Feedback, audit: Sequence[str]) -> Answers[str]:
    """Join old answers and new ones. For one picture, the new answer wins."""

    def remaining(labels: Mapping[str, str], removed: Set[str] = frozenset()) -> dict[str, str]:
        kept = (key for key in labels if key not in removed and labels[key] not in new.discarded)
        return {key: new.renamed.get(labels[key], labels[key]) for key in kept}

    decisions = {}
    for finding in FINDINGS:
        both = {**old.decisions.get(finding, {}), **new.decisions.get(finding, {})}
        decisions[finding] = {key: decided for key, decided in both.items() if decided in DECISIONS}
    checked = _checked(audit, new.given.keys() - old.given.keys())
    kept = remaining(old.given, new.removed)
    given = kept | {key: new.given[key] for key in checked} | new.given
    # A picture whose answer is taken back has its cluster's name again.
    ungrouped = new.removed - (old.given.keys() - new.given.keys())
    named = remaining(old.grouped, ungrouped) | new.grouped
    grouped = {key: name for key, name in named.items() if name}

    nameless = new.given.keys() - {opinion.identity for opinion in new.opinions}
    opinions = {
        key: remaining(old.opinions[key]) for key in (old.opinions.keys() & kept) - nameless
    }
    for identity, author, label, settles in new.opinions:
        opinions[identity] = ({} if settles else opinions.get(identity, {})) | {author: label}
    keys = {name: key for name, key in old.keys.items() if name not in new.renamed | new.keys}
    keys = {new.renamed[name]: old.keys[name] for name in new.renamed.keys() & old.keys} | keys
    audited = frozenset(given.keys() & {*old.audited, *checked, *new.audited})
    steps = old.steps | new.steps
    return Answers(given, audited, grouped, decisions, opinions, keys | new.keys, steps)


def _with_listed(fit: Fit, feedback: Feedback) -> Fit:
    """Add and discard names in words. Their logits wait among the words that were read."""
    scores, words = fit.name_scores, fit.read_words
    names = dict(zip(scores.given, scores.names, strict=True)) if scores else {}
    if scores and scores.logits.size:
        words = {**words, **dict(zip([*scores.given, ANY_WORD], scores.logits.T, strict=True))}
    names = {
        given: name
        for given, name in names.items()
        if name not in feedback.discarded and given not in feedback.unlisted
    }
    names |= {name: name for name in feedback.listed if name not in names.values()}
    unread = NameScores(list(names), list(names.values()), np.empty((0, 0), np.float32))
    return replace(fit, name_scores=unread if names else None, read_words=words)


def _checked(audit: Sequence[str], answered: Set[str]) -> list[str]:
    """The new answers that go down the audit from its start, with hardly a gap.

    A person who answers only the mistakes leaves gaps, and those answers are no fair sample.
    """
    steps = [1 if key in answered else -GAP_COST for key in audit[: 2 * len(answered)]]
    run = [key for key in audit[: int(np.cumsum([0, *steps]).argmax())] if key in answered]
    return run if len(run) >= min(SHORTEST_RUN, len(answered)) else []
