"""Writing a sorted folder. Its files are a run folder too, so prediction opens it."""

import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from datamodules.files.labels import as_cell
from uvl.exports import tools
from uvl.exports.dataset import CLUSTER, Dataset, describe_dataset, dropped_images
from uvl.exports.tools import copy_function, write_class_folders, write_cluster_folders
from uvl.labelling.given import scoring_of
from uvl.labelling.suspects import suspect_labels
from uvl.links import link_if_same
from uvl.messages import counted, working
from uvl.model import Model
from uvl.quality.copies import find_leaks
from uvl.records import Fit, Outcome
from uvl.report import browser
from uvl.report.page import write_report
from uvl.store import fit as fit_files
from uvl.store.model import write_labeller, write_model
from uvl.store.renewal import MANIFEST, renewing, write_manifest
from uvl.store.report import facts_of, page_of, results_of
from uvl.store.staging import staged
from uvl.tables import as_text, write_columns, write_table
from uvl.training.run_files import record as results
from uvl.training.run_files.folder import RunFolder
from uvl.training.run_files.titles import method_title

CLUSTERS, LEVELS, QUESTIONS = "clusters.csv", "levels.csv", "questions.csv"
DUPLICATES, FLAWS, SKIPPED = "duplicates.csv", "flaws.csv", "skipped.csv"
LEAKS, SUSPECTS, AUDIT, CHANGES = "leaks.csv", "suspect_labels.csv", "audit.csv", "changes.csv"
BY_CLUSTER, BY_CLASS, EXPORTS, LABELLER = "clusters", "classes", "exports", "labeller.onnx"
Words = list[list[str]]
_RUN = RunFolder(Path())
LOG_STEPS = "log_steps"  # in the record: so many steps of the log are in the folder's other files
TABLES = CLUSTERS, LEVELS, QUESTIONS, AUDIT, DUPLICATES, FLAWS, SKIPPED
RENEWED = *TABLES, LEAKS, SUSPECTS, CHANGES, BY_CLUSTER, BY_CLASS, EXPORTS, str(_RUN.report)
NAMES = (
    *(*RENEWED, MANIFEST, *fit_files.NAMES, browser.THUMBNAILS),
    *map(str, (_RUN.config, _RUN.clusterer, _RUN.novelty, _RUN.classifier)),
    *map(str, (_RUN.checkpoint.parent, _RUN.results)),
)


class Contents(NamedTuple):
    """All that a sorted folder is written from."""

    model: Model
    outcome: Outcome
    dataset: Dataset | None  # for the exports
    labels: dict[int, str]  # the given ones by image, which score the result
    before: Mapping[str, str] | None  # the labels of the last result by identity, if any
    words: Words  # those that are suggested for each cluster, if any


def write_sorted_folder(out: Path, contents: Contents, progress: bool) -> dict[str, str]:
    """Write all the files, and return the facts at the top of the report."""
    started, model, fit = time.monotonic(), contents.model, contents.outcome.fit
    earlier = model.folder.path if model.folder else None
    if fit.options.files and not fit.images.paths:
        raise ValueError("the images were not files, so none can be linked or copied")
    with staged(out, NAMES, fit.images.root) as folder:
        record, facts = _write_what_follows(folder, out, contents, progress)
        write_manifest(folder, RENEWED)
        fit_files.write_fit(folder, contents.outcome, earlier)
        record["wall_seconds"] = round(record["wall_seconds"] + time.monotonic() - started, 1)
        record.pop(LOG_STEPS, None)
        write_model(RunFolder(folder), model, record)
        for name in _RUN.novelty, _RUN.clusterer, fit_files.GRAPH:  # they are large
            if earlier and (folder / name).exists():
                link_if_same(folder / name, earlier / name)
    return facts


def renew_sorted_folder(
    out: Path, contents: Contents, steps: int, progress: bool
) -> dict[str, str]:
    """Write anew all that follows from the labels, after so many `steps` of the folder's log."""
    with renewing(out, RENEWED) as folder:
        record, facts = _write_what_follows(folder, out, contents, progress)
    results.write(RunFolder(out), record | {LOG_STEPS: steps})
    return facts


def renew_tables(out: Path, outcome: Outcome) -> None:
    """Write anew the tables that every sorted folder has, which is quick."""
    with renewing(out, TABLES) as folder:
        write_tables(folder, outcome)


def _write_what_follows(
    folder: Path, out: Path, contents: Contents, progress: bool
) -> tuple[dict[str, Any], dict[str, str]]:
    """Write the tables, the report and the exports. Returns the record and the facts."""
    model, outcome, dataset, labels, before, words = contents
    fit, earlier = outcome.fit, model.folder.path if model.folder else None
    scoring = scoring_of(fit, outcome.classes, labels, model.clusterer.clusters)
    record = results_of(model, fit, outcome.estimate, scoring)
    record |= {"method_title": method_title(record), "cluster_words": words or None}
    facts = facts_of(outcome, record) | scoring.facts
    if before is not None and (changed := write_changes(folder, outcome, before)):
        facts["Changes"] = f"{counted(changed, 'label')} changed; {CHANGES} lists them"
    if dataset:
        facts["Exports"] = describe_dataset(dataset)
    if (leaks := find_leaks(fit)) is not None:
        rows = ((group, as_text(name), as_cell(split)) for group, name, split in leaks)
        write_table(folder / LEAKS, ["group", "path", "split"], rows)
        facts["Leaks"] = f"{counted(len(leaks), 'image')} with a copy in another split"
    suspects = suspect_labels(fit, outcome.graph)
    if scoring.labelled:
        doubted = (
            (as_text(fit.images.names[image]), as_cell(label), as_cell(other), round(score, 4))
            for image, label, other, score in suspects
        )
        write_table(folder / SUSPECTS, ["path", "label", "suggested", "score"], doubted)
        facts["Suspects"] = f"{counted(len(suspects), 'given label')} may be wrong"

    write_tables(folder, outcome)
    with working("Writing the report", progress):
        page = page_of(out, earlier, outcome, record, facts)
        scoring.show_in(page)
        write_report(page, folder / _RUN.report)
    with working("Exporting", progress):
        if dataset:
            _write_exports(folder, out, model, fit, dataset)
        if fit.options.onnx:
            write_labeller(folder / EXPORTS / LABELLER, model)
        if fit.options.files:
            _write_folders(folder, model, outcome, dataset)
    return record, facts


def write_tables(folder: Path, outcome: Outcome) -> None:
    """Write the tables that every sorted folder has."""
    fit, _, findings, hierarchy, classes, questions, audit, _, copies = outcome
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
    for name, asked in (QUESTIONS, questions), (AUDIT, audit):
        write_table(folder / name, ["path"], ([paths[i]] for i in fit.images.firsts[asked]))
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


def write_changes(folder: Path, outcome: Outcome, before: Mapping[str, str]) -> int:
    """List the images that had another label before, and count them."""
    images, labels = outcome.fit.images, outcome.classes.labels
    rows = [
        (as_text(name), as_cell(was), as_cell(labels[row]))
        for name, row in zip(images.names, images.pictures.tolist(), strict=True)
        if (was := before.get(images.identities[row], labels[row])) != labels[row]
    ]
    write_table(folder / CHANGES, ["path", "was", "label"], rows)
    return len(rows)


def write_skipped(folder: Path, reasons: dict[str, str]) -> None:
    rows = ((as_text(name), reason) for name, reason in reasons.items())
    write_table(folder / SKIPPED, ["path", "reason"], rows)


def _write_exports(folder: Path, out: Path, model: Model, fit: Fit, dataset: Dataset) -> None:
    exports, images, examples = folder / EXPORTS, fit.images, dataset.examples
    exports.mkdir()
    tools.write_tables(exports, images, dataset)
    if images.paths and any(example.label.source != CLUSTER for example in examples):
        tools.write_for_fiftyone(exports, images, examples)
        tools.write_for_label_studio(exports, out.resolve() / EXPORTS, images, examples)
        for image, name in tools.stand_ins_of(images, examples).items():
            earlier = model.folder.path / EXPORTS / name if model.folder else None
            tools.write_stand_in(images.file(image), exports / name, earlier, model.levels)


def _write_folders(folder: Path, model: Model, outcome: Outcome, dataset: Dataset | None) -> None:
    fit, images = outcome.fit, outcome.fit.images
    assert fit.options.files
    copy = copy_function(fit.options.files, images.file(0), folder)
    dropped = dropped_images(outcome, dataset) if dataset else set()
    clusters = enumerate(fit.verdict.clusters[images.pictures].tolist())
    files = ((images.file(i), images.names[i], n) for i, n in clusters if i not in dropped)
    write_cluster_folders(folder / BY_CLUSTER, files, model.clusterer.clusters, copy)
    if dataset:
        write_class_folders(folder / BY_CLASS, images, dataset.examples, model.levels, copy)
