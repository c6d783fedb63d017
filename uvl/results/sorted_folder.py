"""The files of a sorted folder. Together they are a run folder too, so prediction opens them."""

import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

from datamodules.files.labels import as_cell
from uvl.labelling import exports
from uvl.labelling.dataset import Dataset, Wishes, leaks
from uvl.labelling.suspects import find_suspects
from uvl.progress import working
from uvl.report import workbench
from uvl.report.text import counted
from uvl.results import store
from uvl.results.fit import Fit, scored
from uvl.results.model import Model
from uvl.results.placing import Placing, choose_placer, place_clusters
from uvl.results.scoring import Scoring
from uvl.results.sorted_report import facts_of, write_page
from uvl.results.staging import staged
from uvl.tables import as_text, write_columns, write_table
from uvl.training.runs.folder import RunFolder
from uvl.training.runs.titles import method_title

CLUSTERS, QUESTIONS, FLAWS, SKIPPED = "clusters.csv", "questions.csv", "flaws.csv", "skipped.csv"
DUPLICATES, BY_CLUSTER, BY_CLASS, EXPORTS = "duplicates.csv", "clusters", "classes", "exports"
LEVELS, LEAKS, SUSPECTS, LABELLER = "levels.csv", "leaks.csv", "suspect_labels.csv", "labeller.onnx"
_RUN = RunFolder(Path())
NAMES = (
    *(
        CLUSTERS,
        LEVELS,
        LEAKS,
        SUSPECTS,
        QUESTIONS,
        FLAWS,
        SKIPPED,
        DUPLICATES,
        BY_CLUSTER,
        BY_CLASS,
        EXPORTS,
    ),
    *(store.INDEX, store.ARRAYS, store.THUMBNAILS, store.EMBEDDINGS, workbench.THUMBNAILS),
    *map(str, (_RUN.report, _RUN.config, _RUN.clusterer, _RUN.novelty, _RUN.namer)),
    *map(str, (_RUN.checkpoint.parent, _RUN.results)),
)


def write_sorted_folder(
    out: Path,
    model: Model,
    fit: Fit | None,
    files: Placing | None,
    labels: str | None,
    wishes: Wishes,
    cluster_words: list[list[str]],
    write_labeller: Callable[[Path], None] | None,
) -> dict[str, str]:
    """It gives the facts at the top of the report. With no `fit`, it writes the model alone."""
    started = time.monotonic()
    with staged(out, NAMES, fit.images.root if fit else None) as folder:
        if fit is None:
            model.write(RunFolder(folder), model.record)
            return {}
        images, count = fit.images, model.clusterer.clusters
        if files and not images.paths:
            raise ValueError("the images were not files, so none can be linked or copied")
        placer = files and choose_placer(files, images.file(0), folder)
        scoring = fit.scoring(labels, count)
        record = model.record | scored(model.clusterer, fit, scoring)
        record["method_title"] = method_title(record)
        record["cluster_words"] = cluster_words or None
        facts = facts_of(fit, record) | scoring.facts
        exported = fit.classes.names or wishes.split or wishes.select
        dataset = Dataset.of(fit, wishes) if exported else None
        facts |= {"Exports": dataset.summary} if dataset else {}
        facts |= _write_leaks(folder / LEAKS, fit)
        suspects = []
        if scoring.labelled:
            suspects = _write_suspects(folder / SUSPECTS, fit, scoring)
            facts["Suspects"] = f"{counted(len(suspects), 'given label')} may be wrong"

        _write_tables(folder, fit)
        store.write_fit(folder, fit)
        with working("Writing the report", fit.progress):
            write_page(RunFolder(folder).report, out, fit, record, facts, scoring, suspects)
        with working("Exporting", fit.progress):
            if dataset:
                exports.write_exports(folder / EXPORTS, fit, dataset)
            if write_labeller:
                write_labeller(folder / EXPORTS / LABELLER)
            if placer:
                originals = list(map(images.file, range(len(images.names))))
                place_clusters(folder / BY_CLUSTER, originals, images.names, scoring, placer)
            if placer and dataset:
                exports.place_classes(folder / BY_CLASS, fit, dataset, placer)
        record["wall_seconds"] = round(record["wall_seconds"] + time.monotonic() - started, 1)
        model.write(RunFolder(folder), record)
    return facts


def _write_leaks(path: Path, fit: Fit) -> dict[str, str]:
    if (found := leaks(fit)) is None:
        return {}
    rows = ((group, as_text(name), as_cell(split)) for group, name, split in found)
    write_table(path, ["group", "path", "split"], rows)
    return {"Leaks": f"{counted(len(found), 'image')} with a copy in another split"}


def _write_suspects(path: Path, fit: Fit, scoring: Scoring) -> list[tuple[int, str, str]]:
    """It gives each one's image, label and suggestion."""
    found, names = (
        find_suspects(fit.graph, fit.images.pictures, scoring.labels),
        scoring.label_names,
    )
    pairs = zip(found.images.tolist(), found.suggested, strict=True)
    suspects = [(image, names[scoring.labels[image]], names[other]) for image, other in pairs]
    columns = {
        "path": [as_text(fit.images.names[image]) for image, _, _ in suspects],
        "label": [as_cell(label) for _, label, _ in suspects],
        "suggested": [as_cell(suggested) for _, _, suggested in suspects],
    }
    write_columns(path, columns | {"score": found.scores})
    return suspects


def _write_tables(folder: Path, fit: Fit) -> None:
    images, copies, found = fit.images, fit.copies, fit.findings
    paths, rows = list(map(as_text, images.names)), images.pictures
    columns = {
        "path": paths,
        "cluster": fit.verdict.clusters[rows],
        "confidence": fit.verdict.confidence[rows],
        "label": list(map(as_cell, fit.classes.of_each()[rows])),
        "duplicate_group": ["" if each < 0 else each for each in copies.groups.tolist()],
        "outlier_score": found.outlier_scores[rows],
        "label_confidence": fit.classes.confidence[rows],
    }
    write_columns(folder / CLUSTERS, columns)
    levels = {str(count): each[rows] for count, each in fit.hierarchy.items()}
    write_columns(folder / LEVELS, {"path": paths} | levels)
    asked = [paths[image] for image in images.firsts[fit.questions]]
    write_columns(folder / QUESTIONS, {"path": asked})
    flawed = zip(paths, found.flaws[rows].tolist(), strict=True)
    write_table(folder / FLAWS, ["path", "flaw"], (row for row in flawed if row[1]))
    order = np.lexsort((~copies.kept, copies.groups))
    grouped = order[copies.groups[order] >= 0]
    columns = {
        "group": copies.groups[grouped],
        "path": [paths[each] for each in grouped],
        "kind": np.where(copies.exact[grouped], "exact", "edited"),
        "keep": np.where(copies.kept[grouped], "true", "false"),
    }
    write_columns(folder / DUPLICATES, columns)
    skipped = ((as_text(name), reason) for name, reason in images.skipped.items())
    write_table(folder / SKIPPED, ["path", "reason"], skipped)
