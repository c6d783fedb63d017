"""What the page is told, as JSON. Lists by picture go by its row, and all others name images."""

from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np

from uvl.app.advice import best_next, estimate_in_words
from uvl.app.steps import in_words
from uvl.exports.dataset import ANSWERED, CLUSTER, Label, labels_of_pictures, left_out_images
from uvl.labelling.answers import disagreements, present_answers, rekeyed
from uvl.labelling.given import present_labels
from uvl.labelling.groups import group_sizes
from uvl.labelling.keys import class_keys
from uvl.labelling.log import standing, to_undo_and_redo
from uvl.labelling.suspects import suspect_labels
from uvl.pipeline.analysis import Analysis
from uvl.records import Fit, Outcome
from uvl.sorter.session import Session
from uvl.store.report import SCARCE, scarce_classes

LISTED_CHECKS = 500
Json = dict[str, Any]


class Labels(NamedTuple):
    """The one state of each image, which the exports follow."""

    fit: Fit
    of_pictures: list[Label]
    left_out: dict[int, str]  # the reasons, by image

    @classmethod
    def of(cls, outcome: Outcome) -> Self:
        fit, labels = outcome.fit, labels_of_pictures(outcome)
        of_images = [labels[picture] for picture in fit.images.pictures.tolist()]
        left_out = left_out_images(outcome, of_images, fit.options.clean, {})
        return cls(
            fit,
            [Label("", CLUSTER)] * len(labels) if labels[0].source == CLUSTER else labels,
            left_out,
        )


def said(session: Session) -> Json:
    """What people have said. It is quick, since the next question waits for it."""
    fit = session.fit
    answers = rekeyed(replace(fit.answers, grouped={}), fit.images.places.get)
    undone, redone = to_undo_and_redo(session.log.steps, session.author)
    return {
        "steps": session.steps,
        "classes": list(class_keys(fit).items()),
        "answers": list(answers.given.items()),
        "checks": len(answers.audited),
        "disagreements": [(row, list(own.items())) for row, own in disagreements(answers).items()],
        "undo": undone and in_words(undone),
        "redo": redone and in_words(redone),
        "options": vars(fit.options),
        "isBehind": session.is_behind,
    }


def labels(session: Session, now: Labels, before: Labels, steps: int) -> Json:
    """The labels after so many steps, and the unanswered pictures that had another `before`."""
    fit, names = now.fit, [label.name for label in now.of_pictures]
    answers, sizes = present_answers(fit), group_sizes(standing(session.log.steps))
    earlier = {label.name for label in before.of_pictures}
    gone, come = earlier - {*names, ""}, set(names) - earlier  # as by a renaming
    changed = [
        (row, old.name)
        for row, old in enumerate(before.of_pictures)
        if old.name != names[row]
        and row not in answers.given
        and old.source != ANSWERED
        and not (old.name in gone and names[row] in come)
    ]
    groups: dict[tuple[str, int], list[int]] = {}
    for row, name in answers.grouped.items():
        groups.setdefault((name, sizes.get(fit.images.identities[row], 0)), []).append(row)
    confidence = np.array([label.confidence for label in now.of_pictures])
    return {
        "steps": steps,
        "names": names,
        "sources": "".join(label.source[0] for label in now.of_pictures),
        "confidence": np.nan_to_num(confidence, nan=-1).round(4).tolist(),
        "given": list(present_labels(fit).items()),
        "leftOut": list(now.left_out.items()),
        "changed": changed,
        "groups": [(name, size, rows) for (name, size), rows in groups.items()],
    }


def advice(session: Session, analysis: Analysis, steps: int) -> Json:
    """The estimate, the images that are worth a look, and what is best done next."""
    fit = analysis.fit
    outcome = analysis.validation_first(session.fit.split).outcome()
    suspects, firsts = suspect_labels(fit, outcome.graph), fit.images.firsts
    scarce = scarce_classes(fit, outcome.classes) if outcome.classes.names else []
    return {
        "steps": steps,
        "estimate": estimate_in_words(outcome),
        "questions": firsts[outcome.questions].tolist(),
        "audit": firsts[outcome.audit[:LISTED_CHECKS]].tolist() if outcome.classes.names else [],
        "suspects": [(suspect.image, suspect.suggested) for suspect in suspects],
        "scarce": SCARCE.format(", ".join(scarce)) if scarce else "",
        "next": best_next(outcome, len(suspects))._asdict(),
    }
