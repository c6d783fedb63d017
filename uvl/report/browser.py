"""The part of a page in which one browses every image. The report and the live page share it."""

import base64
import os
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

import numpy as np
from PIL import Image

from datamodules.files.preview import Preview
from uvl.links import write_or_link
from uvl.records import Fit, Outcome

THUMBNAILS = "thumbnails"
MOST_INLINE, FILES_IN_A_FOLDER = 5000, 1000
SCRIPTS = [
    Path(__file__).parent / f"assets/browser-{part}.js"
    for part in ("images", "grid", "large", "shelves", "map")
]
FIRST_COLOURS = (
    "#3f7fdb", "#f08a24", "#2fa866", "#e0494f", "#9467d8",
    "#1fb5c4", "#e873b8", "#a5b324", "#a5714f", "#8794a6",
)  # fmt: skip
_GREY = Preview.of(Image.new("L", (8, 8), "grey"))


class Browser(NamedTuple):
    """What a report's browser shows."""

    outcome: Outcome
    given: dict[int, str]  # the labels that came with the pictures, by their rows
    cluster_words: list[list[str]]
    note: str  # why these features
    out: Path  # the folder that the page will lie in
    earlier: Path | None  # a result that may have the same thumbnails; it is `out` in a renewal


def folder_data(outcome: Outcome, cluster_words: list[list[str]]) -> dict[str, Any]:
    """What no answer changes, as JSON for the page's script. Each list has an entry by image."""
    fit, found, copies = outcome.fit, outcome.findings, outcome.copies
    images, rows, verdict = fit.images, fit.images.pictures, fit.verdict
    scaled = (found.places - found.places.min(0)) / np.ptp(found.places, axis=0).clip(1e-6)
    return {
        "names": images.names,
        "pictures": rows.tolist(),
        "clusters": verdict.clusters[rows].tolist(),
        "colours": list(map(colour, range(verdict.clusters.max() + 1))),
        "confidence": verdict.confidence[rows].astype(float).round(3).tolist(),
        "typicality": verdict.typicality[rows]
        .argsort(kind="stable")
        .argsort()
        .tolist(),  # as ranks
        "places": np.rint(scaled[rows] * 100_000).astype(int).tolist(),
        "neighbours": images.firsts[found.neighbours[rows]].tolist(),
        "levels": [level[rows].tolist() for level in outcome.hierarchy.values()],
        "words": cluster_words,
        "duplicateGroups": copies.groups.tolist(),
        "flaws": found.flaws[rows].tolist(),
        "outlierScores": found.outlier_scores[rows].astype(float).round(2).tolist(),
        "outliers": np.flatnonzero(found.outliers[rows]).tolist(),
        "kept": np.flatnonzero(copies.kept & (copies.groups >= 0)).tolist(),
    }


def report_data(browser: Browser, beside: Path) -> dict[str, Any]:
    """Add the labels and the thumbnails. Many thumbnails go into files, in `beside`."""
    fit, classes, given = browser.outcome.fit, browser.outcome.classes, browser.given
    answered = [identity in fit.answers.given for identity in fit.images.identities]
    guessed = np.isfinite(classes.confidence)
    labels = {
        "names": classes.labels.tolist(),
        "sources": "".join(np.where(answered, "a", np.where(guessed, "i", "g"))),
        "confidence": np.nan_to_num(classes.confidence, nan=-1).astype(float).round(3).tolist(),
        "given": list(given.items()),
    }
    return folder_data(browser.outcome, browser.cluster_words) | {
        "labels": labels,
        "originals": fit.images.root and _relative_address(fit.images.root, browser.out),
        "thumbnails": _thumbnail_addresses(browser, beside),
    }


def colour(cluster: int) -> str:
    if cluster < len(FIRST_COLOURS):
        return FIRST_COLOURS[cluster]
    return f"hsl({cluster * 137.5 % 360:.0f} 62% {(42, 56, 68)[cluster % 3]}%)"  # the golden angle


def kind_of(thumbnail: bytes) -> str:
    return "png" if thumbnail.startswith(b"\x89PNG") else "jpeg"


def preview_of(fit: Fit, image: int) -> Preview:
    """An image's preview. Bare features have none, so they show as grey."""
    return fit.images.previews[fit.images.pictures[image]] if fit.images.previews else _GREY


def _thumbnail_addresses(browser: Browser, beside: Path) -> list[str]:
    fit, earlier = browser.outcome.fit, browser.earlier
    addresses, count = [], len(fit.images.names)
    for image in range(count):
        content = preview_of(fit, image).thumbnail
        kind = kind_of(content)
        if count <= MOST_INLINE:
            addresses.append(f"data:image/{kind};base64,{base64.b64encode(content).decode()}")
            continue
        addresses.append(name := f"{THUMBNAILS}/{image // FILES_IN_A_FOLDER}/{image}.{kind}")
        if earlier != browser.out:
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
