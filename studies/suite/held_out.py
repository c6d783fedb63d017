"""Finds each set's score under the settings that the other sets would choose."""

from collections.abc import Hashable
from statistics import mean

import numpy as np

from clustering.count import middle_count
from clustering.diffusion import Diffusion, usual_cut
from clustering.feature_graph import FeatureGraph
from clustering.neighbours.search import Indices
from studies.suite.trial import Trial
from uvl.features.building import weigh
from uvl.features.screening import SAMPLE

SHARPNESSES = 0, 2, 4, 8  # of the networks' weights; with 0 they weigh alike
TOLERANCES = 0, 1, 1.25, 1.5, 2, np.inf  # of K-means against the graph's cut
LEANS = 0, 0.15, 0.3  # of `auto`, towards more clusters

Scores = dict[Hashable, float]  # by setting


def scores_given_the_number(trial: Trial) -> Scores:
    """Score a set under each sharpness, and each tolerance."""
    scores, count = Scores(), trial.set.classes
    first, second = trial.features_by_network()
    for sharpness in SHARPNESSES:
        factor = weigh(first[:SAMPLE], second[:SAMPLE], sharpness)[1] if second.size else 0
        if second.size or not scores:
            graph = FeatureGraph(np.hstack([first, factor * second]))
            cuts = usual_cut(graph, count, trial.seed), graph.compact(count, trial.seed)
            found = {limit: _accuracy(trial, graph.better(*cuts, limit)) for limit in TOLERANCES}
        scores |= {(sharpness, limit): accuracy for limit, accuracy in found.items()}
    return scores


def scores_of_auto(trial: Trial) -> Scores:
    """Score a set with the number of clusters that each lean chooses."""
    choice, features = trial.fit.choice, trial.fit.features
    assert choice is not None
    counts = {lean: middle_count(choice.scores, lean) for lean in LEANS}
    fitted = {
        count: Diffusion(count).fit(features, seed=trial.seed) for count in {*counts.values()}
    }
    return {lean: _accuracy(trial, fitted[counts[lean]].predict(features)) for lean in LEANS}


def _accuracy(trial: Trial, clusters: Indices) -> float:
    images = trial.fit.images
    by_path = zip(images.names, clusters[images.pictures].tolist(), strict=True)
    return trial.set.accuracy(dict(by_path))


def best_for_the_others(scores: dict[str, Scores], name: str) -> Hashable:
    """Return the setting that is best for all sets but one. A set that is alone chooses its own."""
    others = [scored for other, scored in scores.items() if other != name] or [scores[name]]
    return max(scores[name], key=lambda setting: mean(scored[setting] for scored in others))


def held_out(scores: dict[str, Scores], name: str) -> float:
    """Return a set's score under the setting that is best for the others."""
    return scores[name][best_for_the_others(scores, name)]
