"""A model applied to new images, and the files that `predict.py` writes of that."""

import warnings
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image

from clustering import collapse
from clustering.neighbours.search import Indices, Points
from datamodules.files.decoding import Unreadable, open_picture
from datamodules.files.labels import as_cell, read_labels
from datamodules.preparation import Preparation
from datamodules.sources import Source
from datamodules.sources.catalogue import names_of
from lightning_modules.shared.posed import COLUMNS, Poses
from uvl.exports.tools import copy_function, write_cluster_folders
from uvl.features.embedding import embed, gathered, suited_preparation
from uvl.labelling.given import Scoring
from uvl.messages import counted, working
from uvl.model import Model
from uvl.records import Classes, FileMode
from uvl.report.page import write_report
from uvl.report.sorting import PICTURE_SIDE, Sorting
from uvl.store.fit import EMBEDDINGS, write_rows
from uvl.store.sorted_folder import BY_CLUSTER, CLUSTERS, SKIPPED, write_skipped
from uvl.store.staging import staged
from uvl.tables import as_text, write_columns, write_table

REPORT, UNFAMILIAR, ROTATIONS = "report.html", "unfamiliar.csv", "rotations.csv"
POSED_AT_ONCE = 256
NAMES = EMBEDDINGS, ROTATIONS, SKIPPED, UNFAMILIAR, REPORT, BY_CLUSTER, CLUSTERS


@dataclass
class Sorted:
    """The clusters, features and classes of new images. Each array has a row for each image."""

    clusters: Indices
    confidence: Points  # in [0, 1]; it ranks images, and is no probability
    typicality: Points  # how well the image suits its cluster; higher is better
    features: Points
    paths: list[Path] | None  # if the images were given as files
    skipped: dict[Path, str]  # the files of a folder that have no row, and why
    warning: str | None  # if nearly all images fell into one cluster
    _model: Model = field(repr=False)
    _source: Source | None = field(repr=False)

    @classmethod
    def of(cls, model: Model, images: Source | Points, progress: bool) -> "Sorted":
        """Apply a model to features, or to images, of which only the features are held."""
        if not isinstance(images, Source):
            return cls(*model.clusterer.judge(images), images, None, {}, None, model, None)
        network = model.require_network()
        preparation = suited_preparation(network, images)
        features = gathered(embed(network, images, preparation, progress))
        verdict = model.clusterer.judge(features)
        if warning := _crowding_warning(model, verdict.clusters, images, preparation):
            warnings.warn(warning, collapse.CollapseWarning, stacklevel=1)
        return cls(*verdict, features, images.paths, images.skipped_paths, warning, model, images)

    @cached_property
    def classes(self) -> Classes | None:
        """The images' classes, if the sorter was given answers or class names."""
        classifier = self._model.classifier
        return classifier.predict(self.features) if classifier else None

    @cached_property
    def names(self) -> NDArray[np.object_] | None:
        """Each image's class."""
        return self.classes.labels if self.classes else None

    @cached_property
    def unfamiliarity(self) -> Points:
        """Each image's distance from those that the sorter saw; above 1, it is unlike them all."""
        novelty = self._model.novelty
        return novelty.unfamiliarity(self.features) if novelty else np.zeros_like(self.confidence)

    @cached_property
    def poses(self) -> Poses | None:
        """The images' rotations, if the method finds such. It reads the images again."""
        network = self._model.network
        if not (self._source and network and network.method.finds_poses):
            return None
        images = self._source.read(self._source.suit(network.preparation), progress=False)
        blocks = iter(lambda: list(islice(images, POSED_AT_ONCE)), [])
        found = [network.method.estimate_poses(np.stack(block)) for block in blocks]
        posed = Poses(*map(torch.cat, zip(*found, strict=True)))
        if posed.warning:
            warnings.warn(posed.warning, collapse.CollapseWarning, stacklevel=1)
        return posed

    def save(
        self, folder: str | Path, files: FileMode | None = None, labels: str | None = None
    ) -> dict[str, str]:
        """Write the files that `predict.py` does. Nothing is overwritten.

        Args:
            folder: Where the files go.
            files: `link` or `copy` also makes a folder for each cluster.
            labels: A labels file, or `folders`, to score with.

        Returns:
            The facts at the top of the report.
        """
        if self._source is None or self.paths is None:
            raise ValueError("only a prediction of image files can be saved")
        source, count = self._source, self._model.clusterer.clusters
        names = source.names if source.root else names_of(self.paths, len(self.paths))
        truth = read_labels(labels, source.root or Path(), names, source.skipped)
        scoring = Scoring(*truth, self.clusters, count, self.names)
        unfamiliar = np.argsort(-self.unfamiliarity)[: (self.unfamiliarity > 1).sum()]
        with staged(Path(folder).expanduser(), NAMES, source.root) as out:
            copy = files and copy_function(files, self.paths[0], out)
            page = self._page(source, names, scoring, unfamiliar.tolist())
            with working("Writing the report", True):
                write_report(page, out / REPORT)
            self._write_tables(out, list(map(as_text, names)), unfamiliar)
            write_skipped(out, dict(source.skipped))
            if copy:
                images = zip(self.paths, names, self.clusters.tolist(), strict=True)
                write_cluster_folders(out / BY_CLUSTER, images, count, copy)
        return {name: fact for name, fact in page.facts.items() if name != "Warning"}

    def _write_tables(self, out: Path, paths: list[str], unfamiliar: Indices) -> None:
        columns = {"path": paths, "cluster": self.clusters, "confidence": self.confidence}
        if self.classes:
            columns["label"] = list(map(as_cell, self.classes.labels))
            columns["label_confidence"] = self.classes.confidence
        write_columns(out / CLUSTERS, columns)
        if self.poses:
            write_table(out / ROTATIONS, ["path", *COLUMNS], self.poses.rows(paths))
        unlike = ((paths[row], round(float(self.unfamiliarity[row]), 4)) for row in unfamiliar)
        write_table(out / UNFAMILIAR, ["path", "unfamiliarity"], unlike)
        write_rows(out / EMBEDDINGS, self.features, np.arange(len(paths)))

    def _page(
        self, source: Source, names: list[str], scoring: Scoring, unfamiliar: list[int]
    ) -> Sorting:
        from uvl.training.result import about_the_run, rendering_of  # it loads Lightning

        model, paths = self._model, self.paths or []
        sizes = np.bincount(self.clusters, minlength=scoring.cluster_count)
        facts = {"Run": model.folder.path.resolve().name} if model.folder else {}
        facts["Images"] = f"{len(names):,}"
        facts["Clusters"] = f"{len(sizes)}, of {sizes.min():,} to {sizes.max():,} images"
        if self.names is not None:
            named = (self.names != "").sum()
            facts["Classes"] = f"{named:,} images have one, from the run's answers"
        if unfamiliar:
            facts["Found"] = f"{counted(len(unfamiliar), 'image')} unlike those that the run saw"
        facts |= ({"Warning": self.warning} if self.warning else {}) | scoring.facts
        page = Sorting(
            title=(source.root or paths[0].parent).resolve().name,
            names=names,
            clusters=self.clusters,
            confidence=self.confidence,
            typicality=self.typicality,
            features=self.features,
            picture=lambda image: _picture_or_blank(paths[image]),
            skipped=source.skipped,
            unfamiliar=unfamiliar,
            **about_the_run(model.folder.metrics if model.folder else None, model.record, facts),
        )
        if self.poses:
            page.rendering = partial(rendering_of, model.require_network().method, self.poses)
            page.facts |= self.poses.facts
        scoring.show_in(page)
        return page


def _picture_or_blank(path: Path) -> Image.Image:
    try:
        return open_picture(path, PICTURE_SIDE)
    except Unreadable:
        message = f"{path} was deleted or changed after it was sorted; the report shows it as grey"
        warnings.warn(message, stacklevel=1)
        return Image.new("L", (PICTURE_SIDE, PICTURE_SIDE), "grey")


def _crowding_warning(
    model: Model, clusters: Indices, source: Source, preparation: Preparation
) -> str | None:
    """If nearly all new images fell into one cluster, say so, with the likely cause."""
    if not (symptom := collapse.crowding(np.bincount(clusters))):
        return None
    in_training = model.record["evaluations"][model.clusterer.name]
    if in_training["largest_cluster"] > collapse.COLLAPSED_SHARE:
        return f"{symptom}. So it did in training, which collapsed; train again."
    sample = source.take(range(min(collapse.IMAGES_TO_JUDGE, len(clusters))))
    if collapse.look_alike(np.stack(list(sample.read(preparation, progress=False)))):
        return f"{symptom}. {collapse.IMAGES_ALIKE}"
    return (
        f"{symptom}. Unless they are all of one kind, they are unlike the training images, "
        "in brightness, background or subject; train on images like them."
    )
