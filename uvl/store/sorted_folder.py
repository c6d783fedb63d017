"""Writing a sorted folder. Its files are a run folder too, so prediction opens it."""

import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from uvl.exports import tools
from uvl.exports.dataset import Dataset, build_dataset, describe_dataset, dropped_images
from uvl.exports.folders import copy_function, write_class_folders, write_cluster_folders
from uvl.labelling.scoring import Scoring
from uvl.labelling.suspects import suspect_labels
from uvl.messages import working
from uvl.model import Model
from uvl.quality.clips import find_leaks
from uvl.records import Outcome, Split
from uvl.report import workbench
from uvl.report.text import counted
from uvl.store import fit as fit_files
from uvl.store import tables
from uvl.store.model import write_model
from uvl.store.report import facts_of, results_of, write_page
from uvl.store.staging import staged
from uvl.training.runs.folder import RunFolder
from uvl.training.runs.titles import method_title

BY_CLUSTER, BY_CLASS, EXPORTS, LABELLER = "clusters", "classes", "exports", "labeller.onnx"
_RUN = RunFolder(Path())
NAMES = (
    *(*tables.NAMES, *fit_files.NAMES, BY_CLUSTER, BY_CLASS, EXPORTS, workbench.THUMBNAILS),
    *map(str, (_RUN.report, _RUN.config, _RUN.clusterer, _RUN.novelty, _RUN.classifier)),
    *map(str, (_RUN.checkpoint.parent, _RUN.results)),
)


def write_model_folder(out: Path, model: Model) -> None:
    """Write a model that has no fitted images, as one from `train.py` has none."""
    with staged(out, NAMES, None) as folder:
        write_model(RunFolder(folder), model, model.record)


def write_sorted_folder(
    out: Path,
    model: Model,
    outcome: Outcome,
    scoring: Scoring,
    cluster_words: list[list[str]],
    write_labeller: Callable[[Path], None],
    progress: bool,
) -> tuple[dict[str, str], Split]:
    """Write all the files, with the exports that the fit's options ask for.

    Returns:
        The facts at the top of the report, and the sides that a later export must keep.
    """
    started, fit = time.monotonic(), outcome.fit
    if fit.options.files and not fit.images.paths:
        raise ValueError("the images were not files, so none can be linked or copied")
    with staged(out, NAMES, fit.images.root) as folder:
        record = model.record | results_of(model.clusterer, fit, outcome.classes, scoring)
        record |= {"method_title": method_title(record), "cluster_words": cluster_words or None}
        facts = facts_of(outcome, record) | scoring.facts
        if dataset := build_dataset(outcome, fit.options):
            facts["Exports"] = describe_dataset(dataset)
            outcome = outcome._replace(fit=replace(fit, split=dataset.split))
        if (leaks := find_leaks(fit)) is not None:
            tables.write_leaks(folder, leaks)
            facts["Leaks"] = f"{counted(len(leaks), 'image')} with a copy in another split"
        suspects = suspect_labels(fit, outcome.graph)
        if scoring.labelled:
            tables.write_suspects(folder, fit.images.names, suspects)
            facts["Suspects"] = f"{counted(len(suspects), 'given label')} may be wrong"

        tables.write_tables(folder, outcome)
        fit_files.write_fit(folder, outcome)
        with working("Writing the report", progress):
            write_page(RunFolder(folder).report, out, outcome, record, facts, scoring, suspects)
        with working("Exporting", progress):
            if dataset:
                _write_exports(folder, out, model, outcome, dataset)
            if fit.options.onnx:
                write_labeller(folder / EXPORTS / LABELLER)
            if fit.options.files:
                _write_folders(folder, model, outcome, dataset)
        record["wall_seconds"] = round(record["wall_seconds"] + time.monotonic() - started, 1)
        write_model(RunFolder(folder), model, record)
    return facts, outcome.fit.split


def _write_exports(
    folder: Path, out: Path, model: Model, outcome: Outcome, dataset: Dataset
) -> None:
    exports, images, examples = folder / EXPORTS, outcome.fit.images, dataset.examples
    exports.mkdir()
    tools.write_tables(exports, images, dataset)
    if images.paths and tools.has_classes(dataset):
        tools.write_for_fiftyone(exports, images, examples)
        earlier = model.folder.path / EXPORTS if model.folder else None
        stand_ins = tools.write_stand_ins(exports, earlier, images, examples, model.levels)
        final = {image: out.resolve() / EXPORTS / name for image, name in stand_ins.items()}
        tools.write_for_label_studio(exports, images, examples, final)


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
