"""A model applied to new images, and the files that `predict.py` writes of that."""

import warnings
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from clustering.collapse import (
    COLLAPSED_SHARE,
    IMAGES_ALIKE,
    IMAGES_TO_JUDGE,
    CollapseWarning,
    crowding,
    look_alike,
)
from clustering.neighbours.search import Indices, Points
from datamodules.files.decoding import Unreadable, open_picture
from datamodules.files.labels import as_cell, read_labels
from datamodules.preparation import Preparation
from datamodules.sources import Source
from datamodules.sources.catalogue import names_of
from uvl.features.embedding import embed, gathered, suited_preparation
from uvl.labelling.answers import Classes
from uvl.progress import working
from uvl.report.page import write_report
from uvl.report.sorting import PICTURE_SIDE, Sorting
from uvl.report.text import counted
from uvl.results.model import Model
from uvl.results.placing import Placing, choose_placer, place_clusters
from uvl.results.scoring import Scoring
from uvl.results.staging import staged
from uvl.tables import as_text, write_columns

CLUSTERS, EMBEDDINGS, SKIPPED = "clusters.csv", "embeddings.npy", "skipped.csv"
REPORT, FILES, UNFAMILIAR = "report.html", "clusters", "unfamiliar.csv"
NAMES = EMBEDDINGS, SKIPPED, UNFAMILIAR, REPORT, FILES, CLUSTERS


@dataclass
class Sorted:
    """Each array has a row for each image."""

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
        """Images are streamed, so only their features are held."""
        if not isinstance(images, Source):
            return cls(*model.clusterer.judge(images), images, None, {}, None, model, None)
        network = model.require_network()
        preparation = suited_preparation(network, images)
        features = gathered(embed(network, images, preparation, progress))
        verdict = model.clusterer.judge(features)
        if warning := _crowding_warning(model, verdict.clusters, images, preparation):
            warnings.warn(warning, CollapseWarning, stacklevel=1)
        return cls(*verdict, features, images.paths, images.skipped_paths, warning, model, images)

    @cached_property
    def classes(self) -> Classes | None:
        """If the sorter was given answers or class names."""
        return self._model.namer.name(self.features) if self._model.namer else None

    @cached_property
    def names(self) -> NDArray[np.object_] | None:
        """Each image's class."""
        return self.classes.of_each() if self.classes else None

    @cached_property
    def unfamiliarity(self) -> Points:
        """Above 1 for an image that is unlike any that the sorter saw."""
        novelty = self._model.novelty
        return novelty.unfamiliarity(self.features) if novelty else np.zeros_like(self.confidence)

    def save(
        self, folder: str | Path, files: Placing | None = None, labels: str | None = None
    ) -> dict[str, str]:
        """Write what `predict.py` does. It gives the facts at the top of the report."""
        if self._source is None or self.paths is None:
            raise ValueError("only a prediction of image files can be saved")
        source, count = self._source, self._model.clusterer.clusters
        names = source.names if source.root else names_of(self.paths, len(self.paths))
        truth = read_labels(labels, source.root or Path(), names, source.skipped)
        scoring = Scoring(*truth, self.clusters, count, self.names)
        unfamiliar = np.argsort(-self.unfamiliarity)[: (self.unfamiliarity > 1).sum()]
        with staged(Path(folder).expanduser(), NAMES, source.root) as out:
            placer = files and choose_placer(files, self.paths[0], out)
            page = self._page(source, names, scoring, unfamiliar.tolist())
            with working("Writing the report", True):
                write_report(page, out / REPORT)
            self._write_tables(out, source, list(map(as_text, names)), unfamiliar)
            if placer:
                place_clusters(out / FILES, self.paths, names, scoring, placer)
        return {name: fact for name, fact in page.facts.items() if name != "Warning"}

    def _write_tables(
        self, out: Path, source: Source, paths: list[str], unfamiliar: Indices
    ) -> None:
        columns = {"path": paths, "cluster": self.clusters, "confidence": self.confidence}
        if self.classes:
            columns["label"] = list(map(as_cell, self.classes.of_each()))
            columns["label_confidence"] = self.classes.confidence
        write_columns(out / CLUSTERS, columns)
        unlike = [paths[row] for row in unfamiliar]
        write_columns(
            out / UNFAMILIAR, {"path": unlike, "unfamiliarity": self.unfamiliarity[unfamiliar]}
        )
        unread = dict(source.skipped)
        write_columns(out / SKIPPED, {"path": map(as_text, unread), "reason": unread.values()})
        np.save(out / EMBEDDINGS, self.features)

    def _page(
        self, source: Source, names: list[str], scoring: Scoring, unfamiliar: list[int]
    ) -> Sorting:
        from uvl.training.run_report import about_the_run  # it loads Lightning

        model, paths = self._model, self.paths or []
        sizes = np.bincount(self.clusters, minlength=scoring.cluster_count)
        facts = {"Run": model.folder.path.resolve().name} if model.folder else {}
        facts["Images"] = f"{len(names):,}"
        facts["Clusters"] = f"{len(sizes)}, of {sizes.min():,} to {sizes.max():,} images"
        if self.names is not None:
            facts["Classes"] = (
                f"{(self.names != '').sum():,} images have one, from the run's answers"
            )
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
    if not (symptom := crowding(np.bincount(clusters))):
        return None
    if model.record["evaluations"][model.clusterer.name]["largest_cluster"] > COLLAPSED_SHARE:
        return f"{symptom}. So it did in training, which collapsed; train again."
    sample = source.take(range(min(IMAGES_TO_JUDGE, len(clusters))))
    if look_alike(np.stack(list(sample.read(preparation, progress=False)))):
        return f"{symptom}. {IMAGES_ALIKE}"
    return (
        f"{symptom}. Unless they are all of one kind, they are unlike the training images, "
        "in brightness, background or subject; train on images like them."
    )
