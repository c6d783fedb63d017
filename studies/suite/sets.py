"""Finds the labelled image sets in a folder, and scores clusters against their labels."""

import zipfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment
from sklearn.metrics.cluster import contingency_matrix

from datamodules.files.labels import read_labels
from datamodules.files.listing import list_images

IMAGES, LABELS = "images", "labels.csv"


@dataclass
class LabelledSet:
    """A folder of images whose classes are known."""

    name: str
    images: Path
    truth: dict[str, str]  # each labelled image's class, by its path

    @property
    def classes(self) -> int:
        return len(set(self.truth.values()))

    def accuracy(self, clusters: Mapping[str, Any]) -> float:
        """Return the matched accuracy of clusters by path. An image that has none is wrong."""
        names = matched_names(clusters, self.truth)
        return sum(names.get(path) == name for path, name in self.truth.items()) / len(self.truth)


def matched_names(clusters: Mapping[Any, Any], truth: Mapping[Any, str]) -> dict[Any, str]:
    """Return each image's class, once clusters and classes are paired one to one."""
    paths = [path for path in truth if path in clusters]
    found, true = [clusters[path] for path in paths], [truth[path] for path in paths]
    rows, columns = linear_sum_assignment(contingency_matrix(found, true), maximize=True)
    name_of = dict(zip(np.unique(found)[rows], np.unique(true)[columns].tolist(), strict=True))
    return {path: name_of.get(cluster, "") for path, cluster in clusters.items()}


def find_sets(folder: Path, unpacked: Path) -> list[LabelledSet]:
    """Find the folders that hold `images` and `labels.csv`, and unpack zips of such."""
    if not folder.is_dir():
        raise FileNotFoundError(f"there is no folder {folder}; give one that holds the sets")
    packed = (file for file in folder.glob("*.zip") if not (folder / file.stem).is_dir())
    homes = {file.stem: _unpacked(file, unpacked) for file in packed}
    homes |= {file.parent.name: file.parent for file in folder.glob(f"*/{LABELS}")}
    if not homes:
        raise ValueError(f"{folder} holds no set; each needs NAME/{IMAGES}/ and NAME/{LABELS}")
    return [_read(name, home) for name, home in sorted(homes.items())]


def _read(name: str, folder: Path) -> LabelledSet:
    names = list_images(folder / IMAGES).names
    labels, classes = read_labels(str(folder / LABELS), folder / IMAGES, names)
    pairs = zip(names, labels.tolist(), strict=True)
    truth = {path: classes[label] for path, label in pairs if label >= 0}
    return LabelledSet(name, folder / IMAGES, truth)


def _unpacked(archive: Path, parent: Path) -> Path:
    folder = parent / archive.stem
    if not folder.exists():
        parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=parent) as scratch:
            try:
                with zipfile.ZipFile(archive) as packed:
                    packed.extractall(Path(scratch, "set"))
            except zipfile.BadZipFile as error:
                raise ValueError(f"{archive} is damaged, or no zip file") from error
            if not (labels := next(Path(scratch).rglob(LABELS), None)):
                raise ValueError(f"{archive} holds no {LABELS}; move it out of the sets")
            labels.parent.rename(folder)
    return folder
