"""What a folder's pictures show whatever their clusters are. Each array has a row for each."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from clustering.feature_graph import FeatureGraph
from clustering.layout import tsne_of_many
from clustering.neighbours.search import Indices, Points
from datamodules.files.preview import Preview
from uvl.progress import working
from uvl.quality.flaws import find_flaws
from uvl.quality.outliers import find_outliers

NEIGHBOURS_SHOWN = 8


@dataclass
class Findings:
    flaws: NDArray[np.str_]  # empty for none
    outlier_scores: Points
    outliers: NDArray[np.bool_]
    places: Points  # (N, 2), on the map
    neighbours: Indices

    @classmethod
    def among(
        cls,
        features: Points,
        previews: Sequence[Preview] | None,
        graph: FeatureGraph,
        progress: bool,
    ) -> "Findings":
        flaws = np.full(len(features), "") if previews is None else find_flaws(previews)
        with working("Finding outliers", progress):
            scores, outliers = find_outliers(features, previews)
        with working("Mapping", progress):
            places = tsne_of_many(graph.points)
        return cls(flaws, scores, outliers, places, graph.neighbours[:, :NEIGHBOURS_SHOWN])
