"""Older formats of a sorted folder, brought up to date as they are read. Only this file knows them.

Format 1 knew no image by its pixels. Its pictures get stand-in identities: a digest of the file's
bytes where that was stored, and else of the features. When images are at hand again, each
stand-in finds its picture. Format 2 kept neither the options of its exports nor their split, and
it read a slide's label as a part of its picture. So its TIFF files are read again, once. Neither
format stored its labels but in `clusters.csv`.
"""

import csv
import hashlib
import io
import os
import zlib
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from clustering.neighbours.search import Points, nearest
from datamodules.files.labels import as_cell
from datamodules.files.preview import Preview
from datamodules.files.reading import with_progress
from datamodules.sources.catalogue import Catalogue, distinct, names_of
from uvl.labelling.answers import rekeyed
from uvl.records import NO_CLASS, VAL, Fit
from uvl.tables import as_text

FORMAT_VERSION = 3
OF_FILE, OF_FEATURES = STAND_INS = "file-", "features-"
TIFFS = ".tif", ".tiff", ".btf", ".svs", ".scn", ".bif", ".ndpi", ".qptiff"
CLEAR_MATCH = 0.1  # of the distance to the next nearest; another machine rounds otherwise

Stored = dict[str, Any]  # the entries of `sorter.json`, the arrays of `store.npz`, and `previews`


def current_fit(stored: Stored, folder: Path, features: Points, classes: list[str]) -> Stored:
    """Bring a stored fit of any format to the current one. `classes` are its classes' names."""
    version = stored["format_version"]
    if version < 2:
        stored = _from_version_1(stored, features)
    if version < 3:
        stored = _from_version_2(stored, folder) | _labels_in_table(stored, folder, classes)
    return stored


def current_classifier(arrays: dict[str, Any]) -> dict[str, Any]:
    """Give certain probabilities to the classifier of format 1, which stored none."""
    certain = arrays["numbers"][:, None] == np.arange(len(arrays["names"]))
    return {"probabilities": certain.astype(np.float32)} | arrays


def reliable_images(fit: Fit) -> Catalogue:
    """Return a fit's catalogue, without the stamps of the files that must be read again."""
    files = zip(fit.images.names, fit.images.stamps, strict=False)
    stamps = ["" if name.lower().endswith(TIFFS) else stamp for name, stamp in files]
    return replace(fit.images, stamps=stamps) if fit.outdated else fit.images


def aliases_by_file(fit: Fit, images: Catalogue, progress: bool) -> dict[str, str]:
    """Give each file's stand-in its picture's identity, if the fit holds any such stand-in."""
    said = fit.answers.given, fit.answers.grouped, *fit.answers.decisions.values()
    known, found = set(fit.images.identities).union(*said), {}
    if images.paths and any(identity.startswith(OF_FILE) for identity in known):
        for image in with_progress(iter(range(len(images.names))), len(images.names), progress):
            with images.file(image).open("rb") as file:
                digest = OF_FILE + hashlib.file_digest(file, "sha256").hexdigest()[:32]
            found[digest] = images.identities[images.pictures[image]]
    return found


def identified_anew(
    fit: Fit, images: Catalogue, features: Points, by_file: dict[str, str]
) -> tuple[Fit, dict[str, str]]:
    """Replace a fit's outdated identities by those of the images at hand, which have `features`.

    Returns:
        The fit, and the identity that has taken the place of each outdated one.
    """
    found = _aliases_by_features(fit, images, features) | by_file
    if fit.outdated:  # an unchanged file may have given other pixels when it was read again
        row_now = dict(zip(images.stamps, images.pictures, strict=False))
        for stamp, row in zip(fit.images.stamps, fit.images.pictures, strict=False):
            if stamp in row_now:
                found[fit.images.identities[row]] = images.identities[row_now[stamp]]

    def now(identity: str) -> str:
        return found.get(identity, identity)

    labels = {now(identity): label for identity, label in fit.given_labels.labels.items()}
    sides = {now(identity): side for identity, side in fit.split.sides.items()}
    renamed = replace(
        fit,
        images=replace(fit.images, identities=list(map(now, fit.images.identities))),
        answers=rekeyed(fit.answers, now),
        given_labels=replace(fit.given_labels, labels=labels),
        split=replace(fit.split, sides=sides),
    )
    return renamed, found


def _aliases_by_features(fit: Fit, images: Catalogue, features: Points) -> dict[str, str]:
    """Find the stand-ins whose features the same network has given again."""
    stand_ins = {key: row for key, row in fit.images.places.items() if key.startswith(STAND_INS)}
    if not stand_ins or features.shape[1] != fit.features.shape[1]:
        return {}
    sought = fit.features[list(stand_ins.values())]
    two = nearest(features, sought, 2)
    first, second = (np.linalg.norm(features[rows] - sought, axis=1) for rows in two.T)
    pairs = zip(stand_ins, two[:, 0], first <= CLEAR_MATCH * second, strict=True)
    return {stand_in: images.identities[picture] for stand_in, picture, clear in pairs if clear}


def _from_version_2(stored: Stored, folder: Path) -> Stored:
    """Recover the options and the split from the exports that they made."""
    side_of = {row.get("path"): row.get("split") for row in _table(folder / "exports/labels.csv")}
    identities = stored["identities"].astype(str)[stored["pictures"]].tolist()
    images = zip(identities, map(as_text, stored["names"]), strict=True)
    sides = {identity: side_of[path] for identity, path in images if side_of.get(path)}
    share = list(sides.values()).count(VAL) / max(len(sides), 1)
    placed = next((file for file in folder.glob("clusters/**/*") if not file.is_dir()), None)
    options = {
        "files": placed and ("link" if placed.is_symlink() else "copy"),
        "split": round(share, 2) if 0.01 <= share <= 0.99 else None,
        "select": len(_table(folder / "exports/selected.csv")) or None,
        "onnx": (folder / "exports/labeller.onnx").exists(),
    }
    added = {"given_labels": {}, "split": {"sides": sides}, "options": options, "outdated": True}
    return stored | added | {"audited": [], "opinions": {}, "keys": {}, "steps": []}


def _labels_in_table(stored: Stored, folder: Path, classes: list[str]) -> Stored:
    """Read the labels that an older model gave, unless a person has changed their table."""
    number_of = {as_cell(name): number for number, name in enumerate(classes)} | {"": NO_CLASS}
    by_path = {row.get("path"): row for row in _table(folder / "clusters.csv")}
    firsts = np.unique(stored["pictures"], return_index=True)[1]
    try:
        rows = [by_path[as_text(stored["names"][image])] for image in firsts]
        numbers = [number_of[row["label"]] for row in rows]
        confidence = [float(row.get("label_confidence") or "nan") for row in rows]
    except (KeyError, ValueError):
        return {}
    return {"class_numbers": np.array(numbers), "class_confidence": np.array(confidence, "f")}


def _table(path: Path) -> list[dict[str, str]]:
    text = path.read_text("utf-8-sig", "surrogateescape") if path.is_file() else ""
    return list(csv.DictReader(io.StringIO(text)))


def _from_version_1(old: Stored, features: Points) -> Stored:
    """Give the pictures stand-in identities. A saved sorter of this format had no arrays."""
    if "digests" in old and zlib.crc32(features.data) != old["checksum"]:
        raise ValueError("embeddings.npy has changed")
    of_images = [OF_FILE + digest for digest in old.get("digests", ())] or [
        OF_FEATURES + hashlib.sha256(row.tobytes()).hexdigest()[:32] for row in features
    ]
    identities, pictures = distinct(of_images)
    firsts = np.unique(pictures, return_index=True)[1]
    paths = old["paths"] and list(map(Path, old["paths"]))
    names = names_of(paths, len(of_images))
    root = paths[0].absolute().parents[names[0].count("/")] if paths else None
    skipped = old["skipped"].items()
    new: Stored = {key: old[key] for key in ("parameters", "paths", "previews")} | {
        "root": root,
        "names": names,
        "skipped": {Path(os.path.relpath(path, root)).as_posix(): why for path, why in skipped},
        "answers": {of_images[place]: name for place, name in old["answers"]},
        "grouped": {},
        "verdicts": {},
        "words": None,
        "identities": np.array(identities),
        "pictures": pictures,
        "stamps": np.empty(0),
        "originals": np.arange(len(firsts)),
        "clusters": np.array(old["labels"], np.int64).reshape(len(of_images))[firsts],
    }
    if "digests" in old:
        groups = old["groups"][firsts]
        _, first_of_group, members = np.unique(groups, return_index=True, return_inverse=True)
        new["originals"][groups >= 0] = first_of_group[members][groups >= 0]
        new["questions"] = np.array(list(dict.fromkeys(pictures[old["questions"]])), np.int64)
        thumbnails = np.split(old["thumbnails"], old["thumbnail_ends"][:-1])
        opened = (Image.open(io.BytesIO(thumbnails[i]), formats=["JPEG", "PNG"]) for i in firsts)
        new["previews"] = list(map(Preview.of, opened))
    return new
