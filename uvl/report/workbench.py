"""The part of a report in which one browses every image, and gives answers."""

import base64
import hashlib
import os
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

import numpy as np
from PIL import Image

from datamodules.files.preview import Preview
from uvl.links import write_or_link
from uvl.records import Fit, Outcome, Suspect

THUMBNAILS = "thumbnails"
MOST_INLINE, FILES_IN_A_FOLDER = 5000, 1000
PNG_START = b"\x89PNG"
_GREY = Preview.of(Image.new("L", (8, 8), "grey"))


class Workbench(NamedTuple):
    """What the workbench shows."""

    outcome: Outcome
    suspects: list[Suspect]
    cluster_words: list[list[str]]
    note: str  # why these features
    out: Path  # the folder that the page will lie in
    earlier: Path | None  # a result that may have the same thumbnails


def workbench_data(workbench: Workbench, beside: Path) -> dict[str, Any]:
    """The JSON for the page's script, by image. Many thumbnails go into files, in `beside`."""
    fit, _, found, hierarchy, classes, questions, audit, _, copies = workbench.outcome
    images, rows, answers = fit.images, fit.images.pictures, fit.answers
    identities = [images.identities[row] for row in rows]
    first_of = dict(zip(images.identities, images.firsts.tolist(), strict=True))
    tables = {"answer": answers.given, "group": answers.grouped, **answers.decisions}
    applied = {
        kind: sorted((first_of[identity], said[identity]) for identity in said.keys() & first_of)
        for kind, said in tables.items()
    }
    scaled = (found.places - found.places.min(0)) / np.ptp(found.places, axis=0).clip(1e-6)
    return {
        "key": hashlib.sha256(ascii((identities, applied, classes.names)).encode()).hexdigest()[
            :16
        ],
        "originals": images.root and _relative_address(images.root, workbench.out),
        "identities": identities,
        "names": images.names,
        "thumbnails": _thumbnail_addresses(fit, beside, workbench.earlier),
        "places": np.rint(scaled[rows] * 100_000).astype(int).tolist(),
        "neighbours": images.firsts[found.neighbours[rows]].tolist(),
        "classNames": classes.names,
        "classes": classes.numbers[rows].tolist(),
        "applied": applied,
        "labelConfidence": np.nan_to_num(classes.confidence[rows]).astype(float).round(2).tolist(),
        "levels": [level[rows].tolist() for level in hierarchy.values()],
        "words": workbench.cluster_words,
        "suspects": workbench.suspects,
        "questions": images.firsts[questions].tolist(),
        "audit": images.firsts[audit].tolist(),
        "duplicateGroups": copies.groups.tolist(),
        "flaws": found.flaws[rows].tolist(),
        "outlierScores": found.outlier_scores[rows].astype(float).round(2).tolist(),
        "outliers": np.flatnonzero(found.outliers[rows]).tolist(),
        "kept": np.flatnonzero(copies.kept & (copies.groups >= 0)).tolist(),
    }


def preview_of(fit: Fit, image: int) -> Preview:
    """An image's preview. Bare features have none, so they show as grey."""
    return fit.images.previews[fit.images.pictures[image]] if fit.images.previews else _GREY


def _thumbnail_addresses(fit: Fit, beside: Path, earlier: Path | None) -> list[str]:
    addresses, count = [], len(fit.images.names)
    for image in range(count):
        content = preview_of(fit, image).thumbnail
        kind = "png" if content.startswith(PNG_START) else "jpeg"
        if count <= MOST_INLINE:
            addresses.append(f"data:image/{kind};base64,{base64.b64encode(content).decode()}")
            continue
        addresses.append(name := f"{THUMBNAILS}/{image // FILES_IN_A_FOLDER}/{image}.{kind}")
        (beside / name).parent.mkdir(parents=True, exist_ok=True)
        write_or_link(beside / name, [content].copy, earlier and earlier / name)
    return addresses


def _relative_address(root: Path, out: Path) -> str | None:
    """The images' folder as an address from `out`, or None if that would name a home folder."""
    root, out = root.resolve(), out.resolve()
    shared = next((above for above in root.parents if out.is_relative_to(above)), None)
    if shared is None or shared == shared.parent or shared in Path.home().parents:
        return None
    return quote(Path(os.path.relpath(root, out)).as_posix(), errors="surrogateescape")
