"""Each set's score under the settings that the other sets would choose."""

from itertools import product
from pathlib import Path
from statistics import mean

import numpy as np

from clustering.diffusion import usual_cut
from clustering.feature_graph import FeatureGraph
from clustering.neighbours.search import Points
from datamodules.sources import source_of
from datamodules.sources.catalogue import Catalogue
from studies.suite.scores import matched_accuracy
from studies.suite.sets import LabelledSet
from uvl.features.building import frozen_network
from uvl.features.choice import SAMPLE, weigh
from uvl.features.embedding import Embedder

SHARPNESSES = 0, 2, 4, 8  # of the networks' weights; with 0 they weigh alike
TOLERANCES = 0, 1, 1.25, 1.5, 2, np.inf  # of K-means against the graph's cut

Scores = dict[tuple[float, float], float]  # by sharpness and tolerance


def scores_by_setting(own: LabelledSet, trained: Points | None, caches: Path, seed: int) -> Scores:
    """Score a set under every setting. `trained` holds the features of a network trained on it."""
    source = source_of(own.images, progress=False)
    images = Catalogue.of(source, None, progress=False)
    if trained is None:
        embedder = Embedder(images, source.take(images.firsts.tolist()), caches, 1, False)
        network, pictures = frozen_network(embedder.source), range(len(images.firsts))
        first, second = (embedder.rows(network, pictures, m) for m, _ in network.method.members())
        factors = [weigh(first[:SAMPLE], second[:SAMPLE], power)[1] for power in SHARPNESSES]
        features = {
            factor: np.hstack([first, factor * second]) if factor else first for factor in factors
        }
    else:
        factors, features = [0] * len(SHARPNESSES), {0: trained[images.firsts]}
    found = {}
    for factor, rows in features.items():
        graph = FeatureGraph(rows)
        cuts = usual_cut(graph, own.classes, seed), graph.compact(own.classes, seed)
        for tolerance in TOLERANCES:
            clusters = graph.better(*cuts, tolerance)[images.pictures].tolist()
            by_name = dict(zip(images.names, clusters, strict=True))
            found[factor, tolerance] = matched_accuracy(by_name, own.truth)
    settings = product(zip(SHARPNESSES, factors, strict=True), TOLERANCES)
    return {
        (sharpness, tolerance): found[factor, tolerance]
        for (sharpness, factor), tolerance in settings
    }


def held_out(scores: dict[str, Scores], name: str) -> float:
    others = [scored for other, scored in scores.items() if other != name]
    best = max(scores[name], key=lambda setting: mean(scored[setting] for scored in others))
    return scores[name][best]
