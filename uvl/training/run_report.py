"""Writes the `report.html` of a training run."""

import warnings
from pathlib import Path
from typing import Any

from torchvision.transforms.functional import to_pil_image

from datamodules.images import ImageDataModule
from lightning_modules.method import Method
from uvl.callbacks import Evaluation
from uvl.report.page import write_report
from uvl.report.sorting import PICTURE_SIDE, Sorting
from uvl.training.runs.folder import RunFolder
from uvl.training.runs.metrics_file import read_curves
from uvl.training.runs.record import describe_accuracy, describe_test
from uvl.training.runs.titles import describe_method

CURVES = {
    "train/loss": "Training loss",
    "val/cluster_accuracy": "Validation accuracy",
    "/silhouette": "Validation silhouette",
    "/agreement_with_last": "Agreement with the validation before",
}


def report_run(
    folder: RunFolder,
    results: dict[str, Any],
    method: Method,
    data: ImageDataModule,
    test: Evaluation,
) -> None:
    split, classes = test.split, test.classes
    verdict = test.fitted[0].clusterer.judge(test.features)
    facts = {"Data": results["dataset"], "Images": describe_test(results)}
    sorting = Sorting(
        title=folder.path.resolve().name,
        names=[f"#{i}" for i in range(len(split))] if split.names is None else list(split.names),
        clusters=verdict.clusters.cpu().numpy(),
        confidence=verdict.confidence.cpu().numpy(),
        typicality=verdict.typicality.cpu().numpy(),
        features=test.features.cpu().numpy(),
        picture=lambda index: data.test_picture(index, PICTURE_SIDE),
        skipped=data.skipped,
        **about_the_run(folder.metrics, results, facts),
    )
    if test.accuracy is not None and classes is not None:
        count = max(int(part.labels.max()) for part in data.splits) + 1
        sorting.facts["Accuracy"] = describe_accuracy(results)
        sorting.labels, sorting.cluster_classes = split.labels, classes.numpy()
        sorting.class_names = data.class_names or [str(label) for label in range(count)]
    pictures = method.cluster_pictures() if test.fitted[0].clusterer.kind == "own" else None
    if pictures is not None:
        sorting.animations = [list(map(to_pil_image, frames)) for frames in pictures.cpu()]
    write_report(sorting, folder.report)


def about_the_run(
    metrics: Path | None, results: dict[str, Any], facts: dict[str, str]
) -> dict[str, Any]:
    """Return the fields of a report that come from the run, and not from the images."""
    try:
        logged = read_curves(metrics) if metrics else {}
    except ValueError as fault:
        warnings.warn(f"the report has no curves, since {fault}", stacklevel=1)
        logged = {}
    choice = results.get("cluster_choice") or {}
    headline = f"val_{results['validation_clusterer']}"
    curves = {title: logged.get(key, logged.get(headline + key)) for key, title in CURVES.items()}
    return {
        "facts": {"Method": describe_method(results)} | facts,
        "cluster_count": results["clusters"],
        "curves": {title: points for title, points in curves.items() if points},
        "count_scores": {int(count): score for count, score in choice.get("scores", {}).items()},
        "count_reason": choice.get("reason", ""),
    }
