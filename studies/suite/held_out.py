"""Finds each set's score under the settings that the other sets would choose."""

from statistics import mean

import numpy as np

from clustering.diffusion import usual_cut
from clustering.feature_graph import FeatureGraph
from datamodules.sources import source_of
from datamodules.sources.catalogue import Catalogue
from studies.suite.trial import Trial
from uvl.features.building import SAMPLE, frozen_network, weigh
from uvl.features.embedding import Embedder

SHARPNESSES = 0, 2, 4, 8  # of the networks' weights; with 0 they weigh alike
TOLERANCES = 0, 1, 1.25, 1.5, 2, np.inf  # of K-means against the graph's cut

Scores = dict[tuple[float, float], float]  # by sharpness and tolerance


def scores_by_setting(trial: Trial) -> Scores:
    """Score a set under every setting."""
    source, count = source_of(trial.set.images, progress=False), trial.set.classes
    images = Catalogue.of(source, None, progress=False)
    features = dict.fromkeys(SHARPNESSES, trial.features[images.firsts])
    if not trial.trained:
        embedder = Embedder(images, source.take(images.firsts.tolist()), trial.cache, False)
        network, pictures = frozen_network(embedder.source), range(len(images.firsts))
        first, second = (embedder.rows(network, pictures, m) for m, _ in network.method.members())
        for sharpness in SHARPNESSES:
            _, factor = weigh(first[:SAMPLE], second[:SAMPLE], sharpness)
            features[sharpness] = np.hstack([first, factor * second]) if factor else first
    scores: Scores = {}
    for sharpness, rows in features.items():
        graph = FeatureGraph(rows)
        cuts = usual_cut(graph, count, trial.seed), graph.compact(count, trial.seed)
        for tolerance in TOLERANCES:
            clusters = graph.better(*cuts, tolerance)[images.pictures].tolist()
            by_path = dict(zip(images.names, clusters, strict=True))
            scores[sharpness, tolerance] = trial.set.accuracy(by_path)
    return scores


def held_out(scores: dict[str, Scores], name: str) -> float:
    """Return a set's score under the setting that is best for the others."""
    others = [scored for other, scored in scores.items() if other != name]
    best = max(scores[name], key=lambda setting: mean(scored[setting] for scored in others))
    return scores[name][best]
