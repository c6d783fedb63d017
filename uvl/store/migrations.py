"""Older formats of a sorted folder, brought up to date as they are read. Only this file knows them.

Format 1 knew no image by its pixels. Its pictures get stand-in identities: a digest of the file's
bytes where that was stored, and else of the features. When images are at hand again, each
stand-in finds its picture. Format 2 kept neither the options of its exports nor their split, and
it read a slide's label as a part of its picture. So its TIFF files are read again, once.
"""

import csv
import hashlib
import io
import os
import zlib
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from clustering.neighbours.search import Points, nearest
from datamodules.files.preview import Preview
from datamodules.files.reading import with_progress
from datamodules.sources.catalogue import Catalogue, distinct, names_of
from uvl.labelling.answers import rekeyed
from uvl.records import VAL, Fit
from uvl.tables import as_text

FORMAT_VERSION = 3
OF_FILE, OF_FEATURES = STAND_INS = "file-", "features-"
READ_AGAIN, TIFFS = "again-", (".tif", ".tiff", ".btf", ".svs", ".scn", ".bif", ".ndpi", ".qptiff")
CLEAR_MATCH = 0.1  # of the distance to the next nearest; another machine rounds otherwise


class Stored(NamedTuple):
    """The content of `sorter.json`, `store.npz` and `thumbnails.bin`."""

    entries: dict[str, Any]
    arrays: dict[str, Any]
    previews: Sequence[Preview] | None


def current_fit(stored: Stored, folder: Path, features: Points) -> Stored:
    """Bring a stored fit of any format to the current one."""
    version = stored.entries["format_version"]
    if version < 2:
        stored = _from_version_1(stored, features)
    return _from_version_2(stored, folder) if version < 3 else stored


def current_classifier(arrays: dict[str, Any]) -> dict[str, Any]:
    """Give certain probabilities to the classifier of format 1, which stored none."""
    certain = arrays["numbers"][:, None] == np.arange(len(arrays["names"]))
    return {"probabilities": certain.astype(np.float32)} | arrays


def with_lasting_identities(
    fit: Fit, images: Catalogue, embed: Callable[[Fit], Points], progress: bool
) -> tuple[Fit, dict[str, str]]:
    """Replace a fit's outdated identities by those of the images at hand.

    Args:
        embed: Gives the features of `images`, taking from a fit those that it knows.

    Returns:
        The fit, and the identity that has taken the place of each outdated one.
    """
    known = {*fit.images.identities, *fit.answers.given}
    stand_ins = {identity for identity in known if identity.startswith(STAND_INS)}
    if not stand_ins:
        found = _found_by_stamp(fit.images, images)
        return replace(_renamed(fit, found), images=fit.images), found  # their features are stale
    found = _found_by_file(stand_ins, images, progress)
    rows = zip(fit.images.identities, fit.features, strict=True)
    if left := {key: row for key, row in rows if key in stand_ins and key not in found}:
        found |= _found_by_features(left, images, embed(_renamed(fit, found)))
    return _renamed(fit, found), found


def _renamed(fit: Fit, found: dict[str, str]) -> Fit:
    def now(identity: str) -> str:
        return found.get(identity, identity)

    labels, sides = (
        {now(identity): value for identity, value in values.items()}
        for values in (fit.given_labels.labels, fit.split.sides)
    )
    return replace(
        fit,
        images=replace(fit.images, identities=list(map(now, fit.images.identities))),
        answers=rekeyed(fit.answers, now),
        given_labels=replace(fit.given_labels, labels=labels),
        split=replace(fit.split, sides=sides),
    )


def _from_version_2(stored: Stored, folder: Path) -> Stored:
    """Recover the options and the split from the exports that they made."""
    index, arrays, _ = stored
    identities = arrays["identities"].astype(str)[arrays["pictures"]].tolist()
    identity_of = dict(zip(map(as_text, index["names"]), identities, strict=True))
    rows = (row for row in _table(folder / "exports/labels.csv") if row.get("split"))
    sides = {
        identity_of[row["path"]]: row["split"] for row in rows if row.get("path") in identity_of
    }
    share = sum(side == VAL for side in sides.values()) / max(len(sides), 1)
    placed = next((file for file in folder.glob("clusters/**/*") if not file.is_dir()), None)
    options = {
        "files": placed and ("link" if placed.is_symlink() else "copy"),
        "split": round(share, 2) if 0.01 <= share <= 0.99 else None,
        "select": len(_table(folder / "exports/selected.csv")) or None,
    }
    added = {"given_labels": {}, "split": {"sides": sides}, "options": options}
    stamps = [
        READ_AGAIN * name.lower().endswith(TIFFS) + stamp
        for name, stamp in zip(index["names"], arrays["stamps"].astype(str), strict=False)
    ]
    return Stored(index | added, arrays | {"stamps": np.array(stamps)}, stored.previews)


def _table(path: Path) -> list[dict[str, str]]:
    text = path.read_text("utf-8-sig", "surrogateescape") if path.is_file() else ""
    return list(csv.DictReader(io.StringIO(text)))


def _from_version_1(stored: Stored, features: Points) -> Stored:
    """Give the pictures stand-in identities. A saved sorter of this format had no arrays."""
    index, arrays, _ = stored
    if arrays and zlib.crc32(features.data) != arrays["checksum"]:
        raise ValueError("embeddings.npy has changed")
    of_images = [OF_FILE + digest for digest in arrays.get("digests", ())] or [
        OF_FEATURES + hashlib.sha256(row.tobytes()).hexdigest()[:32] for row in features
    ]
    identities, pictures = distinct(of_images)
    firsts = np.unique(pictures, return_index=True)[1]
    paths = index["paths"] and list(map(Path, index["paths"]))
    names, root = names_of(paths, len(of_images)), None
    if paths:
        root = paths[0].absolute().parents[names[0].count("/")]
    new_index = index | {
        "root": root and str(root),
        "names": names,
        "skipped": {
            Path(os.path.relpath(path, root)).as_posix(): reason
            for path, reason in index["skipped"].items()
        },
        "answers": {of_images[place]: name for place, name in index["answers"]},
        "asked": [of_images[place] for place in index["asked"]],
        "grouped": {},
        "verdicts": {},
        "words": None,
    }
    new_arrays = {
        "identities": np.array(identities),
        "pictures": pictures,
        "stamps": np.empty(0),
        "originals": np.arange(len(firsts)),
        "clusters": np.array(index["labels"], np.int64).reshape(len(of_images))[firsts],
    }
    if not arrays:
        return Stored(new_index, new_arrays, None)
    groups = arrays["groups"][firsts]
    _, first_of_group, members = np.unique(groups, return_index=True, return_inverse=True)
    new_arrays["originals"][groups >= 0] = first_of_group[members][groups >= 0]
    new_arrays["questions"] = np.array(list(dict.fromkeys(pictures[arrays["questions"]])), np.int64)
    thumbnails = np.split(arrays["thumbnails"], arrays["thumbnail_ends"][:-1])
    opened = (Image.open(io.BytesIO(thumbnails[i]), formats=["JPEG", "PNG"]) for i in firsts)
    return Stored(new_index, new_arrays, list(map(Preview.of, opened)))


def _found_by_stamp(earlier: Catalogue, images: Catalogue) -> dict[str, str]:
    """Find the unchanged files that were read again, and so may have another identity."""
    now = dict(zip(images.stamps, images.pictures, strict=False))
    return {
        earlier.identities[picture]: images.identities[now[stamp.removeprefix(READ_AGAIN)]]
        for stamp, picture in zip(earlier.stamps, earlier.pictures, strict=False)
        if stamp.startswith(READ_AGAIN) and stamp.removeprefix(READ_AGAIN) in now
    }


def _found_by_file(stand_ins: set[str], images: Catalogue, progress: bool) -> dict[str, str]:
    """Find the stand-ins whose very files are among the images."""
    if not images.paths or not any(stand_in.startswith(OF_FILE) for stand_in in stand_ins):
        return {}
    found = {}
    for image in with_progress(iter(range(len(images.names))), len(images.names), progress):
        with images.file(image).open("rb") as file:
            digest = OF_FILE + hashlib.file_digest(file, "sha256").hexdigest()[:32]
        if digest in stand_ins:
            found[digest] = images.identities[images.pictures[image]]
    return found


def _found_by_features(
    stand_ins: dict[str, Points], images: Catalogue, features: Points
) -> dict[str, str]:
    """Find the stand-ins whose features the same network has given again."""
    sought = np.stack(list(stand_ins.values()))
    two = nearest(features, sought, 2)
    first, second = (np.linalg.norm(features[rows] - sought, axis=1) for rows in two.T)
    pairs = zip(stand_ins, two[:, 0], first <= CLEAR_MATCH * second, strict=True)
    return {stand_in: images.identities[picture] for stand_in, picture, clear in pairs if clear}
