"""Reading answers, from a program or from files, as checked feedback on the pictures."""

import os
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from numbers import Integral
from pathlib import Path
from typing import Any, NamedTuple

from datamodules.files import labels
from datamodules.sources.catalogue import Catalogue
from datamodules.sources.items import is_path
from uvl.features.given import folder_of
from uvl.labelling.answers import class_names, spellings_of, with_feedback
from uvl.labelling.given import labels_by_image
from uvl.labelling.log import ANSWER, EXPORT, GROUP, REMOVE, RENAME, Log, is_log, merged, standing
from uvl.labelling.replay import replayed
from uvl.records import DECISIONS, FINDINGS, NO_CLASS_ANSWER, Feedback, Fit


class Statement(NamedTuple):
    """One thing that a person said."""

    subject: str  # a picture's identity, or a class that is renamed
    value: str
    where: str  # for a message


def feedback_of_program(answers: Mapping[Any, Any], fit: Fit) -> Feedback:
    """Read classes by the images' places or paths. None takes an answer back."""
    identity_of, given, removed = _image_finder(fit.images), [], set()
    for image, label in answers.items():
        if label is not None and not (isinstance(label, str | Integral) and str(label).strip()):
            raise ValueError(f"the class of image {image!r} must be a name, not {label!r}")
        if label is None:
            removed.add(identity_of(image))
        else:
            given.append(Statement(identity_of(image), str(label).strip(), f"image {image!r}"))
    return Feedback(_agreed_classes(given, spellings_of(fit)), removed=removed)


def confirmation(images: Iterable[Any], fit: Fit, shown: Mapping[str, str]) -> Feedback:
    """Answer images, by their places or paths, with the labels that were `shown` by identity."""
    identities = map(_image_finder(fit.images), images)
    return Feedback({identity: shown[identity] or NO_CLASS_ANSWER for identity in identities})


def renaming(new: Mapping[str, str], fit: Fit) -> Feedback:
    """Check new names for classes. A class that takes the name of another is merged with it."""
    names = spellings_of(fit)
    for old, name in new.items():
        if old not in names:
            raise ValueError(f"there is no class {old!r}; the classes are {names}")
        if not (isinstance(name, str) and name.strip()):
            raise ValueError(f"the new name of {old!r} must be a name, not {name!r}")
    spelt = labels.one_spelling(new.values(), [name for name in names if name not in new])
    return Feedback(renamed={old: spelt[name] for old, name in new.items()})


def taught_by_files(sources: Sequence[str | Path], fit: Fit, audit: Sequence[str]) -> Fit:
    """Add the steps of any logs among the files by their times, and then what the others say."""
    paths = {source: Path(source).expanduser() for source in sources}
    logs = {source: Log(path) for source, path in paths.items() if is_log(path)}
    for log in logs.values():
        named = {entry.identity for step in log.steps for entry in step.entries} - {""}
        if named and not named & {
            *fit.images.identities,
            *(fit.origin.aliases if fit.origin else ()),
        }:
            raise ValueError(f"{log.path} speaks of none of these images; is it another folder's?")
    steps = [step for step in standing(merged(logs.values())) if step.action != EXPORT]
    before, fit = fit.answers.given, replayed(fit, steps)
    renames = (step.entries[0] for step in steps if step.action == RENAME)
    for old, new in {(entry.was, entry.label) for entry in renames}:
        if {old, new} <= set(class_names(fit)):
            warnings.warn(
                f"{old!r} was renamed to {new!r}, but later answers bring it back", stacklevel=1
            )
    if not (others := [source for source in sources if source not in logs]):
        return fit
    feedback = feedback_in_files(others, fit)
    for identity, label in feedback.given.items():
        logged = fit.answers.given.get(identity, label)
        if logged not in (label, before.get(identity)) and identity in fit.images.places:
            name = fit.images.names[fit.images.firsts[fit.images.places[identity]]]
            raise ValueError(
                f"a log says {logged} of {name!r}, but another file says {label}; keep one answer"
            )
    unanswered = [identity for identity in audit if identity not in fit.answers.given]
    return with_feedback(fit, feedback, unanswered)


def feedback_in_files(sources: Sequence[str | Path], fit: Fit) -> Feedback:
    """Join files of answers, or the folders. No row is passed over, and none may disagree."""
    said = defaultdict(list)
    for source in sources:
        for action, statement in _statements(os.fspath(source), fit):
            said[action].append(statement)
    names = spellings_of(fit)
    renames = _agreed([statement for statement in said[RENAME] if statement.subject in names])
    renamed = renaming(renames, fit).renamed
    spellings = [renamed.get(name, name) for name in names]
    grouped = _agreed_classes(said[GROUP], spellings)
    given = _agreed_classes(said[ANSWER], [*spellings, *grouped.values()])
    if absent := len(given.keys() - fit.images.places.keys()):
        warnings.warn(f"{absent:,} answers wait for images that are not here now", stacklevel=1)
    now = fit.given_labels.renamed
    for old in sorted({*given.values(), *grouped.values()} & now.keys() - set(spellings)):
        warnings.warn(f"the answers bring back {old!r}, now called {now[old]!r}", stacklevel=1)
    newly_grouped = grouped.keys() - fit.answers.grouped.keys()
    if labelled := len(newly_grouped & fit.given_labels.labels.keys()):
        text = f"{labelled:,} images of named clusters keep their given labels in the exports"
        warnings.warn(f"{text}; to change those, select the images and answer", stacklevel=1)
    removed = {statement.subject for statement in said[REMOVE]}
    decisions = {finding: _agreed(said[finding]) for finding in FINDINGS}
    return Feedback(given, grouped, removed, renamed, decisions)


def _statements(source: str, fit: Fit) -> Iterator[tuple[str, Statement]]:
    """What one source says, with the action or the finding that each statement belongs to."""
    images = fit.images
    if labels.names_folders(source):
        for image, label in labels_by_image(source, images).items():
            identity = images.identities[images.pictures[image]]
            yield ANSWER, Statement(identity, label, f"the folder of {images.names[image]!r}")
        return
    path = Path(source).expanduser()
    identity_of = _identity_finder(path, fit)
    for row in labels.read_rows(path):
        where, (decision, _, finding) = f"{path}, {row.where}", row.action.partition(" ")
        if row.action == RENAME:
            yield RENAME, Statement(row.was, row.label, where)
        elif row.label and row.action not in (ANSWER, GROUP):
            raise ValueError(f"{where} has a label, and the action {row.action!r}; keep only one")
        elif row.action == REMOVE or (row.action in (ANSWER, GROUP) and row.label):
            yield row.action, Statement(identity_of(row), row.label, where)
        elif decision in (*DECISIONS, "reopen") and finding in FINDINGS:
            yield finding, Statement(identity_of(row), decision, where)
        else:
            raise ValueError(f"{where}: the action {row.action!r} is not understood")


def _identity_finder(path: Path, fit: Fit) -> Callable[[labels.Row], str]:
    """Find the picture that a row means. The file may be older than a renaming of the images."""
    images, now = fit.images, fit.images.identity_by_name
    before, _, aliases = fit.origin or ({}, [], {})
    said = fit.answers.given, fit.answers.grouped, *fit.answers.decisions.values()
    known = {*images.identities, *before.values()}.union(*said)
    find = labels.name_finder(folder_of(images), [*before, *now, *images.skipped])

    def identity_of(row: labels.Row) -> str:
        name, identity = find(row.path), aliases.get(row.identity, row.identity)
        if identity in known:
            return identity
        if identity or name is None or (name not in now and name not in before):
            fault = "another picture than was answered" if name in now else "none of the images"
            fault = images.skipped.get(name or "", fault)
            raise ValueError(
                f"{path}, {row.where}: {row.path!r} is {fault}; mend or remove the row"
            )
        if name not in now or before.get(name, now[name]) == now[name]:
            return now.get(name) or before[name]
        # An answer that is older than the change means the old picture.
        if (folder_of(images) / name).stat().st_ctime_ns > path.stat().st_mtime_ns:
            return before[name]
        raise ValueError(
            f"{path}, {row.where}: {row.path!r} is another picture than it was in the earlier "
            "result, so the answer may mean either. Answer on that result's page, "
            "or sort first without them and answer on the new result"
        )

    return identity_of


def _agreed_classes(statements: list[Statement], spellings: list[str]) -> dict[str, str]:
    values = (statement.value for statement in statements)
    classes = labels.one_spelling(values, [NO_CLASS_ANSWER, *spellings])
    if (count := len(set(classes.values()))) > labels.MOST_CLASSES:
        raise ValueError(f"the answers name {count:,} classes; {labels.MOST_CLASSES:,} is the most")
    return _agreed([said._replace(value=classes[said.value]) for said in statements])


def _agreed(statements: list[Statement]) -> dict[str, str]:
    """The value of each subject. Two that disagree are refused, with the places of both."""
    firsts: dict[str, Statement] = {}
    for said in statements:
        first = firsts.setdefault(said.subject, said)
        if first.value != said.value:
            file, comma, _ = said.where.rpartition(", ")
            raise ValueError(
                f"{said.where} says {said.value}, but {first.where.removeprefix(file + comma)} "
                f"says {first.value} of the same picture or class; keep one answer"
            )
    return {subject: said.value for subject, said in firsts.items()}


def _image_finder(images: Catalogue) -> Callable[[Any], str]:
    """Find the picture at a place or a path. The end of a path will do, if no other has it."""
    identities, find = images.identity_by_name, labels.name_finder(folder_of(images), images.names)
    namesakes = defaultdict(list)
    for place, name in enumerate(images.names):
        namesakes[name.rpartition("/")[2]].append(place)

    def identity_of(image: Any) -> str:
        if isinstance(image, Integral):
            if not 0 <= int(image) < (count := len(images.names)):
                raise ValueError(f"there is no image {image}; places are 0 to {count - 1}")
            return identities[images.names[int(image)]]
        if not is_path(image):
            raise TypeError(f"an image is given by its place or its path, not as {image!r}")
        if images.paths is None:
            raise ValueError(f"the images were not files, so {image!r} names none; give its place")
        path = Path(image).expanduser()
        if name := find(str(path)) or find(str(path.absolute())):
            return identities[name]
        end = path.parts
        meant = [i for i in namesakes[path.name] if images.file(i).parts[-len(end) :] == end]
        if len(meant) != 1:
            fault = "could be several of the" if meant else "is none of the"
            raise ValueError(f"{os.fspath(image)!r} {fault} fitted images; paths_ lists them")
        return identity_of(meant[0])

    return identity_of
