"""The record that a report is made from."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray
from PIL.Image import Image

from uvl.records import NO_CLASS
from uvl.report.browser import Browser

PICTURE_SIDE = 96


@dataclass
class Sorting:
    """N images sorted into clusters, with all else that their report shows."""

    title: str
    facts: dict[str, str]  # shown at the top
    names: Sequence[str]  # (N,), any characters
    clusters: NDArray[np.int64]  # (N,)
    cluster_count: int  # some may be empty
    confidence: NDArray[np.float32]  # (N,) in [0, 1]; the lowest are the most doubtful
    typicality: NDArray[np.float32]  # (N,); the highest in a cluster are its most typical
    features: NDArray[np.float32]  # (N, D); only a sample is read, so it may be a memory map
    picture: Callable[[int], Image]  # mode L or RGB; called once for each image shown
    labels: NDArray[np.int64] | None = None  # (N,); NO_CLASS where an image has none
    class_names: Sequence[str] = ()
    cluster_classes: NDArray[np.int64] | None = None  # or NO_CLASS; needed with `labels`
    given_classes: NDArray[np.int64] | None = None  # each image's, if not that of its cluster
    curves: Mapping[str, Sequence[tuple[int, float]]] = field(default_factory=dict)  # step, value
    skipped: Sequence[tuple[str, str]] = ()  # name, reason
    count_scores: Mapping[int, float] = field(default_factory=dict)  # the highest was chosen
    count_reason: str = ""
    unfamiliar: Sequence[int] = ()  # images unlike any that the run saw, the least familiar first
    animations: Sequence[Sequence[Image]] = ()  # of what each cluster stands for
    rendering: Callable[[int], Image] | None = None  # of an image's object, at its pose
    browser: Browser | None = None  # it takes the place of the map and the galleries

    def members(self) -> list[NDArray[np.intp]]:
        """Return the places of each cluster's images."""
        sizes = np.bincount(self.clusters, minlength=self.cluster_count)
        return np.split(np.argsort(self.clusters, kind="stable"), sizes.cumsum()[:-1])

    def class_name(self, label: int) -> str:
        if label == NO_CLASS:
            return "no class"
        return self.class_names[label] if label < len(self.class_names) else str(label)
