"""The result of a run, and the writing of it as a finished run folder with its report."""

import re
import warnings
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from PIL.Image import Image
from torchvision.transforms.functional import to_pil_image

from clustering.clusterer import Clusterer
from clustering.novelty import Novelty
from datamodules.images import ImageDataModule, Split
from datamodules.preparation import Preparation
from lightning_modules.method import Method
from lightning_modules.shared.posed import COLUMNS, ROTATIONS, Poses
from uvl.callbacks import Evaluation
from uvl.report.page import write_report
from uvl.report.sorting import PICTURE_SIDE, Sorting
from uvl.tables import as_text, write_table
from uvl.training.checkpoints.files import save_weights
from uvl.training.run_files.folder import RunFolder, claim_unused_folder
from uvl.training.run_files.metrics_file import read_curves
from uvl.training.run_files.record import describe_accuracy, describe_test, finish_run
from uvl.training.run_files.titles import describe_method

CURVES = {
    "train/loss": "Training loss",
    "val/cluster_accuracy": "Validation accuracy",
    "/silhouette": "Validation silhouette",
    "/agreement_with_last": "Agreement with the previous validation",
}


@dataclass
class Result:
    """A trained method with its clusters and scores, as `run_method` returns them.

    Attributes:
        method: The trained method, with each layer in the mode that it came in.
        data: The data set that it was run on.
        val: The features, clusters and scores of the validation images.
        test: Those of the N test images: `features` is (N, D), and `scored[0].clusters` is (N,).
        record: What `results.json` holds.
        config: The text of `config.yaml`.
        folder: The run's folder, if it wrote one.
    """

    method: Method
    data: ImageDataModule
    val: Evaluation
    test: Evaluation
    record: dict[str, Any]
    config: str
    folder: RunFolder | None = None

    @property
    def accuracy(self) -> float | None:
        """The headline clusterer's accuracy on the test images, or None without labels."""
        return self.test.accuracy

    @property
    def clusterer(self) -> Clusterer:
        """The fitted headline clusterer, whose `predict` takes features of (N, D)."""
        return self.test.fitted[0].clusterer

    @property
    def preparation(self) -> Preparation:
        """How an image file is made to look like the training images."""
        return self.data.preparation

    @cached_property
    def poses(self) -> Poses | None:
        """The test images' rotations, if the method finds such."""
        return (
            self.method.estimate_poses(self.test.split.pixels) if self.method.finds_poses else None
        )

    def save(self, run_dir: str | Path) -> RunFolder:
        """Write a finished run folder, which `uvl.load` and `predict.py` open.

        It has no curves, and its checkpoint holds only the weights, so training cannot go on.

        Args:
            run_dir: The folder to write. One that holds a run already is refused.

        Returns:
            The paths of the folder and its files, such as `path`, `checkpoint` and `report`.
        """
        folder = claim_unused_folder(Path(run_dir).expanduser(), Path(), self.method.name)
        try:
            folder.write_config(self.config)
            steps, arguments = self.record["steps"], self.data.init_arguments
            save_weights(folder.checkpoint, self.method, steps, arguments)
            self.write_report(folder)
            self.finish(folder)
        finally:
            folder.release()
        return folder

    def write_report(self, folder: RunFolder) -> None:
        """Write `report.html`, which shows the test images, into a claimed folder."""
        test, data, results = self.test, self.data, self.record
        split, classes, verdict = test.split, test.classes, self.clusterer.judge(test.features)
        facts = {"Data": results["dataset"], "Images": describe_test(results)}
        sorting = Sorting(
            title=folder.path.resolve().name,
            names=[f"#{i}" for i in range(len(split))] if split.names is None else [*split.names],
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
        pictures = self.method.cluster_pictures() if self.clusterer.kind == "own" else None
        if pictures is not None:
            sorting.animations = [list(map(to_pil_image, frames)) for frames in pictures.cpu()]
        if posed := self.poses:
            sorting.rendering = partial(rendering_of, self.method, posed)
            sorting.facts |= posed.facts
        write_report(sorting, folder.report)

    def finish(self, folder: RunFolder) -> None:
        """Write the last files into a claimed folder: the method's own, clusters and scores."""
        splits, test = self.data.splits, self.test
        distinct = {"test": splits.test} if splits.test.is_all else splits._asdict()
        images = {name: (_names(split), split.pixels) for name, split in distinct.items()}
        self.method.write_files(folder.path, images)
        if self.poses:
            rows = []
            for split, (names, pixels) in images.items():
                posed = self.poses if split == "test" else self.method.estimate_poses(pixels)
                rows += [[split, *row] for row in posed.rows(names)]
            write_table(folder.path / ROTATIONS, ["split", "image", *COLUMNS], rows)
        _write_test_clusters(folder.test_clusters, test)
        novelty = Novelty.of(test.features.float().cpu().numpy())
        finish_run(folder, self.record, test.fitted[0], novelty)


def rendering_of(method: Method, posed: Poses, image: int) -> Image:
    """Draw the object that an image shows, at its pose."""
    return to_pil_image(method.draw(int(posed.clusters[image]), posed.rotations[image]))


def _names(split: Split) -> range | list[str]:
    return range(len(split)) if split.names is None else list(map(as_text, split.names))


def _write_test_clusters(path: Path, test: Evaluation) -> None:
    clusters, names = test.scored[0].clusters.tolist(), test.split.names
    if names is None:
        write_table(path, ["index", "cluster"], enumerate(clusters))
        return
    by_name = enumerate(sorted(zip(names, clusters, strict=True)))
    rows = ((index, cluster, as_text(name)) for index, (name, cluster) in by_name)
    write_table(path, ["index", "cluster", "path"], rows)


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
    # A method that finds its number of clusters changes the name of its own clusterer.
    headline = re.sub(r"^own\d+$", r"own\\d+", results["validation_clusterer"])
    curves = {
        title: sorted(
            point
            for name, points in logged.items()
            if re.fullmatch(f"(val_{headline})?{key}", name)
            for point in points
        )
        for key, title in CURVES.items()
    }
    return {
        "facts": {"Method": describe_method(results)} | facts,
        "cluster_count": results["clusters"],
        "curves": {title: points for title, points in curves.items() if points},
        "count_scores": {int(count): score for count, score in choice.get("scores", {}).items()},
        "count_reason": choice.get("reason", ""),
    }
