"""Applies the steps of a log to a fit. The page does so too, so a restart changes nothing."""

import json
from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby

from datamodules.files.labels import class_key
from uvl.labelling import log
from uvl.labelling.answers import spellings_of, with_feedback
from uvl.labelling.log import Entry, Step
from uvl.records import (
    DECISIONS,
    FINDINGS,
    NO_CLASS_ANSWER,
    UNAUDITED_SHARE,
    ExportOptions,
    Feedback,
    Fit,
    Opinion,
    Split,
)

# A step that starts so needs the fit as the steps before it left it. Any others are taken at once.
ALONE = log.REMOVE, log.GROUP, log.UNGROUP, log.LIST, log.RENAME, log.DISCARD, log.EXPORT


def replayed(fit: Fit, steps: Sequence[Step]) -> Fit:
    """Add standing steps to a fit, but for those that it holds already."""
    new = [step for step in steps if step.name not in fit.answers.steps]
    for _, run in groupby(new, lambda step: step.action in ALONE and step.name):
        some = list(run)
        try:
            if some[0].action == log.EXPORT:
                fit = _exported(fit, some[0].entries)
            else:
                fit = with_feedback(fit, _feedback(some, fit), [])
        except (TypeError, ValueError) as fault:
            raise ValueError(f"a step of the log is damaged: {fault}") from fault
    return fit


def _feedback(steps: list[Step], fit: Fit) -> Feedback:
    said = Feedback(steps={step.name for step in steps})
    aliases = fit.origin.aliases if fit.origin else {}
    spellings = {class_key(name): name for name in reversed([NO_CLASS_ANSWER, *spellings_of(fit)])}
    spelt = {name: name for name in spellings_of(fit)}
    for step in steps:
        for action, typed, identity, _, was in step.entries:
            if typed not in spelt:
                spelt[typed] = spellings.setdefault(class_key(typed), typed)
            label, identity = spelt[typed], aliases.get(identity, identity)
            decision, _, finding = action.partition(" ")
            if action in log.ANSWERS and label:
                is_new = identity not in fit.answers.given and identity not in said.given
                # A check is a fair sample only of as many pictures as it was drawn from.
                if action == log.CHECK and is_new and _about(int(was), len(fit.features)):
                    said.audited.add(identity)
                said.given[identity] = label
                said.opinions.append(Opinion(identity, step.author, label, action == log.SETTLE))
            elif action in (log.GROUP, log.UNGROUP):
                said.grouped[identity] = label
            elif action == log.REMOVE:
                said.removed.update({identity} & fit.answers.given.keys())
            elif action == log.LIST:
                said.listed.append(said.renamed.get(label, label))
                said.unlisted.add(was)
            elif action == log.RENAME:  # a class may take another spelling of its own name
                said.renamed.update({was: typed if label == was else label} if was in spelt else {})
            elif action == log.DISCARD:
                said.discarded.add(was)
            elif action == log.KEY:
                said.keys[label] = int(was)
            elif decision in DECISIONS and finding in FINDINGS:
                said.decisions.setdefault(finding, {})[identity] = decision
            else:
                raise ValueError(f"at {step.time}, the action {action!r} is not understood")
    return said


def _exported(fit: Fit, entries: Sequence[Entry]) -> Fit:
    """Take an export's options, and the sides that it drew."""
    options, split = ExportOptions(**json.loads(entries[0].was)), fit.split
    if options.split:
        holds = split.share in (None, options.split) and split.by == options.split_by
        drawn = {entry.identity: entry.label for entry in entries[1:]}
        split = Split({**(split.sides if holds else {}), **drawn}, options.split, options.split_by)
    return replace(fit, options=options, split=split)


def _about(count: int, wanted: int) -> bool:
    return abs(count - wanted) <= UNAUDITED_SHARE * wanted
