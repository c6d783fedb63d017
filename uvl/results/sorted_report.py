"""What `report.html` is told of a sorted folder. It is for sharing, so it gets no absolute path."""

import os
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np
from PIL import Image

from datamodules.files.preview import Preview
from uvl.quality.flaws import BLANK, BLURRED
from uvl.report.page import write_report
from uvl.report.sorting import Sorting
from uvl.report.text import counted
from uvl.report.workbench import Workbench
from uvl.results.fit import Fit
from uvl.results.model import OWN_FEATURES
from uvl.results.scoring import Scoring
from uvl.training.runs.titles import describe_method

MOST_WORDS = 12


def facts_of(fit: Fit, record: dict[str, Any]) -> dict[str, str]:
    rows, found, new = fit.images.pictures, fit.findings, record.get("n_embedded", 0)
    sizes = np.bincount(fit.verdict.clusters[rows], minlength=record["clusters"])
    findings = [
        f"{counted(int(fit.copies.groups.max()) + 1, 'group')} of duplicates",
        *(
            counted(int((found.flaws[rows] == each).sum()), f"{each} image")
            for each in (BLANK, BLURRED)
        ),
        counted(int(found.outliers[rows].sum()), "outlier"),
    ]
    reused = new < len(fit.features) and record["method"] != OWN_FEATURES
    told = {
        "Features": describe_method(record),
        "Images": f"{len(rows):,}" + (f", of which {new:,} were embedded" if reused else ""),
        "Clusters": f"{len(sizes)}, of {sizes.min():,} to {sizes.max():,} images",
        "Found": ", ".join(findings),
    }
    if fit.choice:
        told["Number"] = fit.choice.reason
    if fit.classes.names:
        named, classes = int((fit.classes.numbers[rows] >= 0).sum()), len(fit.classes.names)
        sources = ["the names"] * bool(fit.words or fit.answers.grouped)
        sources += [counted(record["answers"], "answer")] * bool(record["answers"])
        told["Answers"] = (
            f"{' and '.join(sources)} put {counted(named, 'image')} "
            f"into {classes:,} class{'es' * (classes > 1)}"
        )
        told["Estimate"] = "too few answers tell how right the labels are; answer some questions"
        if estimate := fit.classes.estimate:
            told["Estimate"] = "{:.0%} of the labels are right, or {:.0%} to {:.0%}".format(
                *estimate
            )
    elif words := record.get("cluster_words"):
        firsts = [each[0] for each in words if each]
        told["Words"] = ", ".join(firsts[:MOST_WORDS]) + ", ..." * (len(firsts) > MOST_WORDS)
    return told


def write_page(
    path: Path,
    out: Path,
    fit: Fit,
    record: dict[str, Any],
    facts: dict[str, str],
    scoring: Scoring,
    suspects: list[tuple[int, str, str]],
) -> None:
    """`out` is the folder that the page will lie in."""
    images, found, choice, rows = fit.images, fit.findings, fit.choice, fit.images.pictures
    previews = images.previews or [Preview.of(Image.new("L", (8, 8), "grey"))] * len(fit.features)
    workbench = Workbench(
        originals=_relative_address(images.root, out) if images.root else None,
        identities=[images.identities[each] for each in rows],
        thumbnails=(previews[each].thumbnail for each in rows),
        places=found.places[rows],
        neighbours=images.firsts[found.neighbours[rows]],
        class_names=fit.classes.names,
        classes=fit.classes.numbers[rows],
        label_confidence=fit.classes.confidence[rows],
        said=fit.present_answers.moved(lambda picture: int(images.firsts[picture])),
        levels=[each[rows] for each in fit.hierarchy.values()],
        cluster_words=record["cluster_words"] or [],
        suspects=suspects,
        questions=images.firsts[fit.questions].tolist(),
        duplicate_groups=fit.copies.groups,
        kept=fit.copies.kept,
        flaws=found.flaws[rows].tolist(),
        outlier_scores=found.outlier_scores[rows],
        outliers=found.outliers[rows],
        of_a_folder=images.root is not None,
        note=record.get("features_choice", ""),
    )
    sorting = Sorting(
        title=(images.root or out).resolve().name,
        facts={name: fact for name, fact in facts.items() if name != "Number"},
        names=images.names,
        clusters=scoring.clusters,
        cluster_count=scoring.cluster_count,
        confidence=fit.verdict.confidence[rows],
        typicality=fit.verdict.typicality[rows],
        features=np.empty((len(rows), 0), np.float32),  # the workbench has its map already
        picture=lambda image: previews[rows[image]].picture(),
        skipped=list(images.skipped.items()),
        count_scores=choice.scores if choice else {},
        count_reason=choice.reason if choice else "",
        workbench=workbench,
    )
    scoring.show_in(sorting)
    write_report(sorting, path)


def _relative_address(root: Path, out: Path) -> str | None:
    """None if the way there would name a home folder, and so be as telling as an absolute one."""
    root, out = root.resolve(), out.resolve()
    shared = next((each for each in root.parents if out.is_relative_to(each)), None)
    if shared is None or shared == shared.parent or shared in Path.home().parents:
        return None
    return quote(Path(os.path.relpath(root, out)).as_posix(), errors="surrogateescape")
