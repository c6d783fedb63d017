"""The answers that `Sorter.teach` is given, checked and hung on their pictures' identities."""

import os
import warnings
from collections.abc import Mapping
from numbers import Integral
from pathlib import Path
from typing import Any

from datamodules.files.labels import MOST_CLASSES, Row, name_finder, one_spelling, read_rows
from datamodules.sources.catalogue import Catalogue
from datamodules.sources.items import is_path
from uvl.labelling.answers import FINDINGS, VERDICTS, Lesson
from uvl.results.fit import Fit


def answers_of_program(answers: Mapping[Any, Any], fit: Fit) -> Lesson:
    """Images are given by their places or their paths. None takes an answer back."""
    if not hasattr(answers, "items"):
        raise TypeError(
            f"answers must be a dict, as {{0: 'cat'}}, or a file, not {type(answers).__name__}"
        )
    images, given = fit.images, []
    places = _places_by_path(images.paths or []) if any(map(is_path, answers.keys())) else {}
    lesson = Lesson()
    for image, label in answers.items():
        if label is not None and not (isinstance(label, str | Integral) and str(label).strip()):
            raise ValueError(f"the class of image {image!r} must be a name, not {label!r}")
        identity = images.identities[images.pictures[_place(image, images, places)]]
        if label is None:
            lesson.removed.add(identity)
        else:
            given.append((identity, f"image {image!r}", str(label).strip()))
    lesson.given = _one_each(given, fit.class_names, "")
    return lesson


def renaming(new: Mapping[str, str], fit: Fit) -> Lesson:
    """A class that takes the name of another is merged with it."""
    for old, name in new.items():
        if old not in fit.class_names:
            raise ValueError(f"there is no class {old!r}; the classes are {fit.class_names}")
        if not (isinstance(name, str) and name.strip()):
            raise ValueError(f"the new name of {old!r} must be a name, not {name!r}")
    spelt = one_spelling(new.values(), [each for each in fit.class_names if each not in new])
    return Lesson(renamed={old: spelt[name] for old, name in new.items()})


def answers_in_file(path: Path, fit: Fit) -> Lesson:
    """No row is passed over. The file may have been written before its images were renamed."""
    images, rows = fit.images, read_rows(path)
    now = images.identity_by_name
    before = fit.origin.identity_by_name if fit.origin else {}
    renamed = fit.origin.renamed if fit.origin else {}
    known = {*images.identities, *before.values(), *fit.answers.keys}
    find = name_finder(images.root or Path(), [*before, *now, *images.skipped])

    def identity_of(row: Row) -> str:
        name, identity = find(row.path), renamed.get(row.identity, row.identity)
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
        file = (images.root or Path()) / name
        if file.stat().st_ctime_ns > path.stat().st_mtime_ns:  # the answer is the older
            return before[name]
        raise ValueError(
            f"{path}, {row.where}: {row.path!r} is another picture than it was in the earlier "
            "result, so the answer may mean either. Save the answers from that result's report, "
            "or sort first without them and answer on the new result"
        )

    lesson = renaming({row.was: row.label for row in rows if row.was in fit.class_names}, fit)
    named: dict[str, list[tuple[str, str, str]]] = {"": [], "group": []}
    for row in rows:
        verdict, _, finding = row.action.partition(" ")
        if row.action in named and row.label:
            named[row.action].append((identity_of(row), row.where, row.label))
        elif row.action == "remove":
            lesson.removed.add(identity_of(row))
        elif verdict in (*VERDICTS, "reopen") and finding in FINDINGS:
            lesson.verdicts.setdefault(finding, {})[identity_of(row)] = verdict
        elif row.action != "rename":
            raise ValueError(f"{path}, {row.where}: the action {row.action!r} is not understood")
    names = [lesson.renamed.get(each, each) for each in fit.class_names]
    lesson.grouped = _one_each(named["group"], names, f"{path}, ")
    lesson.given = _one_each(named[""], [*names, *lesson.grouped.values()], f"{path}, ")
    if absent := len(lesson.given.keys() - images.places.keys()):
        warnings.warn(f"{absent:,} answers wait for images that are not here now", stacklevel=1)
    return lesson


def _one_each(given: list[tuple[str, str, str]], known: list[str], file: str) -> dict[str, str]:
    """From identity, where the answer stands, and label."""
    classes = one_spelling((label for _, _, label in given), known)
    if (count := len(set(classes.values()))) > MOST_CLASSES:
        raise ValueError(f"the answers name {count:,} classes; {MOST_CLASSES:,} is the most")
    first: dict[str, tuple[str, str]] = {}
    for identity, where, label in given:
        there, name = first.setdefault(identity, (where, classes[label]))
        if name != classes[label]:
            raise ValueError(
                f"{file}{where} says {classes[label]}, but {there} says {name} of the same "
                "picture; keep one answer"
            )
    return {identity: name for identity, (_, name) in first.items()}


def _place(image: Any, images: Catalogue, places: dict[Path, list[int]]) -> int:
    if isinstance(image, Integral):
        if not 0 <= int(image) < len(images.names):
            raise ValueError(f"there is no image {image}; places are 0 to {len(images.names) - 1}")
        return int(image)
    if not is_path(image):
        raise TypeError(f"an image is given by its place or its path, not as {image!r}")
    if images.paths is None:
        raise ValueError(f"the images were not files, so {image!r} names none; give its place")
    path = Path(image).expanduser()
    meant = places.get(path) or places.get(Path(os.path.normpath(path.absolute())), [])
    if len(meant) != 1:
        fault = "could be several of the" if meant else "is none of the"
        raise ValueError(f"{os.fspath(image)!r} {fault} fitted images; paths_ lists them")
    return meant[0]


def _places_by_path(paths: list[Path]) -> dict[Path, list[int]]:
    """By the whole path and by each of its ends, such as the part within the folder."""
    places: dict[Path, list[int]] = {}
    for place, path in enumerate(paths):
        parts = Path(os.path.normpath(path.absolute())).parts
        for start in range(len(parts)):
            places.setdefault(Path(*parts[start:]), []).append(place)
    if paths:  # the part within the folder outranks the same end of a deeper file
        root = os.path.commonpath([path.parent.absolute() for path in paths])
        places |= {Path(os.path.relpath(path, root)): [place] for place, path in enumerate(paths)}
    return places
