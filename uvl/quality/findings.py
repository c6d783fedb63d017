"""The step that looks for flaws and outliers, and lays the pictures out on a map."""

import numpy as np

from clustering.feature_graph import FeatureGraph
from clustering.layout import tsne_of_many
from uvl.messages import working
from uvl.quality.flaws import find_flaws
from uvl.quality.outliers import find_outliers
from uvl.records import Findings, Fit

NEIGHBOURS_SHOWN = 8


def inspect_pictures(fit: Fit, graph: FeatureGraph, progress: bool) -> Findings:
    features, previews = fit.features, fit.images.previews
    flaws = np.full(len(features), "") if previews is None else find_flaws(previews)
    with working("Finding outliers", progress):
        scores, outliers = find_outliers(features, previews)
    with working("Mapping", progress):
        places = tsne_of_many(graph.points)
    return Findings(flaws, scores, outliers, places, graph.neighbours[:, :NEIGHBOURS_SHOWN])
