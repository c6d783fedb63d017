"""A trained run applied to images in any form. They are streamed, a block at a time."""

from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from datamodules.sources import source_of
from experiment.result import Result
from experiment.saved_run import IMAGES_AT_ONCE, PIXELS_AT_ONCE, SavedRun


@dataclass
class Sorted:
    clusters: NDArray[np.int64]
    confidence: NDArray[np.float32]  # in [0, 1]; it ranks images, and is no probability
    features: NDArray[np.float32]  # (N, D)
    paths: list[Path] | None  # of each row, if the images were given as files
    skipped: dict[Path, str]  # the files of a folder that have no row, and why


def sort_images(
    run: Result | SavedRun, images: Any, progress: bool, keep_features: bool = True
) -> Sorted:
    source = source_of(images)
    reads = source.read(source.suit(run.preparation), progress)
    _, height, width = run.preparation.shape
    size = max(1, min(IMAGES_AT_ONCE, PIXELS_AT_ONCE // (height * width)))
    blocks = []
    while block := list(islice(reads, size)):
        features = run.method.embed_all(np.stack(block))
        verdict = run.clusterer.judge(features)
        kept = features if keep_features else features.new_empty(len(block), 0)
        blocks.append([each.cpu().numpy() for each in (verdict.clusters, verdict.confidence, kept)])
    clusters, confidence, rows = map(np.concatenate, zip(*blocks, strict=True))
    return Sorted(clusters, confidence, rows, source.paths, source.skipped_paths)
