"""Finds the blank, blurred and outlying pictures, and lays all out on a map.

Outliers often come together, so the distance to the nearest picture would miss them. It is taken
to a far neighbour instead (Ramaswamy, Rastogi and Shim 2000).
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from clustering.feature_graph import FeatureGraph
from clustering.layout import tsne_of_many
from clustering.neighbours.search import Points, nearest
from clustering.space import ROWS_AT_ONCE, distinct_sample
from datamodules.files.preview import Preview, pack_measures
from uvl.features.screening import measured
from uvl.messages import working
from uvl.records import Findings, Fit

NEIGHBOURS_SHOWN = 8

BLANK, BLURRED = "blank", "blurred"
MOST_BLANK_CONTRAST = 10  # grey levels
LEAST_SHARPNESS = 0.62  # of the folder's median, since subjects and sizes differ
SHARP_EDGE = 0.6  # a clean outline measures more; fine texture raises the median far above it

SAMPLE = 2000
SMALLEST_KIND = 0.04  # of the folder; a smaller group is outlying
# A network that is trained on the folder makes room for its outliers, but their look stays odd.
LOOK_WEIGHT = 0.4
LEAST_SPREAD = 0.03  # of a measure of the look, which runs from 0 to about 1
# Three deviations, were the scores normal. Their scale is less sure in a small folder.
CLEAN_REACH, SCALE_ERROR = 2.4, 4


def inspect_pictures(fit: Fit, graph: FeatureGraph, progress: bool) -> Findings:
    features, previews = measured(fit.features, fit.estimates), fit.images.previews
    flaws = np.full(len(features), "") if previews is None else find_flaws(previews)
    with working("Finding outliers", progress):
        scores, outliers = find_outliers(features, previews)
    with working("Mapping", progress):
        places = tsne_of_many(graph.points)
    return Findings(flaws, scores, outliers, places, graph.neighbours[:, :NEIGHBOURS_SHOWN])


def find_flaws(previews: Sequence[Preview]) -> NDArray[np.str_]:
    """Return `BLANK`, `BLURRED` or an empty string for each picture."""
    contrast, sharpness = np.array([(view.contrast, view.sharpness) for view in previews]).T
    blank = contrast <= MOST_BLANK_CONTRAST
    usual = 0 if blank.all() else np.median(sharpness[~blank])
    blurred = sharpness < min(LEAST_SHARPNESS * usual, SHARP_EDGE)
    return np.select([blank, blurred], [BLANK, BLURRED], "")


def find_outliers(
    features: Points, previews: Sequence[Preview] | None
) -> tuple[Points, NDArray[np.bool_]]:
    """Return each picture's outlier score, and whether it is beyond what a clean folder reaches.

    A usual picture scores about 0, and one in ten scores over 1.
    """
    by_look = 0 if previews is None else _remoteness(_looks(previews))
    scores = _scaled(_remoteness(features) + LOOK_WEIGHT * by_look)
    return scores, scores > CLEAN_REACH + SCALE_ERROR / np.sqrt(len(scores))


def _remoteness(points: Points) -> Points:
    """Return each point's scaled distance to a far neighbour in a sample of the points."""
    sample = points[distinct_sample(points, SAMPLE, seed=0)]
    rank = min(len(sample), max(5, round(SMALLEST_KIND * len(sample))))
    blocks = np.split(points, range(ROWS_AT_ONCE, len(points), ROWS_AT_ONCE))
    steps = (block - sample[nearest(sample, block, rank)[:, -1]] for block in blocks)
    return _scaled(np.concatenate([np.linalg.norm(step, axis=1) for step in steps]))


def _looks(previews: Sequence[Preview]) -> Points:
    """Measure brightness, its spread, colourfulness, contrast and sharpness, on like scales."""
    packed = pack_measures(previews)
    sketches = packed["sketches"].reshape(len(previews), -1, 3)
    greys, (contrast, sharpness, _) = sketches.mean(2, np.float32), packed["measures"].T
    levels = greys.mean(1), greys.std(1), np.ptp(sketches, axis=2).mean(1), contrast
    looks = np.stack([*(level / 255 for level in levels), sharpness], 1)
    looks -= np.median(looks, axis=0)
    return (looks / (np.quantile(np.abs(looks), 0.9, axis=0) + LEAST_SPREAD)).astype(np.float32)


def _scaled(values: Points) -> Points:
    """Scale values so that their median is 0, and a tenth of them lie above 1."""
    middle, high = np.quantile(values, [0.5, 0.9])
    return ((values - middle) / max(high - middle, 0.01 * high, 1e-6)).astype(np.float32)
