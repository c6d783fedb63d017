"""The CSV files of a sorted folder."""

from pathlib import Path

import numpy as np

from datamodules.files.labels import as_cell
from uvl.quality.clips import Leak
from uvl.records import Outcome, Suspect
from uvl.tables import as_text, write_columns, write_table

CLUSTERS, LEVELS, QUESTIONS = "clusters.csv", "levels.csv", "questions.csv"
DUPLICATES, FLAWS, SKIPPED = "duplicates.csv", "flaws.csv", "skipped.csv"
LEAKS, SUSPECTS = "leaks.csv", "suspect_labels.csv"
NAMES = CLUSTERS, LEVELS, QUESTIONS, DUPLICATES, FLAWS, SKIPPED, LEAKS, SUSPECTS


def write_tables(folder: Path, outcome: Outcome) -> None:
    """Write the tables that every sorted folder has."""
    fit, _, findings, hierarchy, classes, questions, copies = outcome
    paths, rows = list(map(as_text, fit.images.names)), fit.images.pictures
    columns = {
        "path": paths,
        "cluster": fit.verdict.clusters[rows],
        "confidence": fit.verdict.confidence[rows],
        "label": list(map(as_cell, classes.labels[rows])),
        "duplicate_group": ["" if group < 0 else group for group in copies.groups.tolist()],
        "outlier_score": findings.outlier_scores[rows],
        "label_confidence": classes.confidence[rows],
    }
    write_columns(folder / CLUSTERS, columns)
    levels = {str(count): clusters[rows] for count, clusters in hierarchy.items()}
    write_columns(folder / LEVELS, {"path": paths} | levels)
    write_table(folder / QUESTIONS, ["path"], ([paths[i]] for i in fit.images.firsts[questions]))
    flaws = zip(paths, findings.flaws[rows].tolist(), strict=True)
    write_table(folder / FLAWS, ["path", "flaw"], ((path, flaw) for path, flaw in flaws if flaw))
    order = np.lexsort((~copies.kept, copies.groups))
    grouped = order[copies.groups[order] >= 0]
    columns = {
        "group": copies.groups[grouped],
        "path": [paths[image] for image in grouped],
        "kind": np.where(copies.exact[grouped], "exact", "edited"),
        "keep": np.where(copies.kept[grouped], "true", "false"),
    }
    write_columns(folder / DUPLICATES, columns)
    write_skipped(folder, fit.images.skipped)


def write_skipped(folder: Path, reasons: dict[str, str]) -> None:
    rows = ((as_text(name), reason) for name, reason in reasons.items())
    write_table(folder / SKIPPED, ["path", "reason"], rows)


def write_leaks(folder: Path, leaks: list[Leak]) -> None:
    rows = ((group, as_text(name), as_cell(split)) for group, name, split in leaks)
    write_table(folder / LEAKS, ["group", "path", "split"], rows)


def write_suspects(folder: Path, names: list[str], suspects: list[Suspect]) -> None:
    rows = (
        (as_text(names[image]), as_cell(label), as_cell(suggested), round(score, 4))
        for image, label, suggested, score in suspects
    )
    write_table(folder / SUSPECTS, ["path", "label", "suggested", "score"], rows)
