"""From a few answers to a class for every image.

Answers to questions are a fair sample, so a classifier is fitted to them. Answers that a person
picked are not, since many are corrections. The most typical of those name their clusters, and the
others move only the images that are closely linked to them. Class names in words, and the
names of whole clusters, are where both start from.
"""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment
from scipy.sparse import coo_array
from scipy.special import chdtrc

from clustering.feature_graph import FeatureGraph
from clustering.neighbours.search import Indices, Points
from clustering.space import unit
from uvl.labelling.answers import UNNAMED, Answers, Classes
from uvl.labelling.classifier import Classifier
from uvl.labelling.confidence import calibrated
from uvl.words.matching import Words

GROUP_WEIGHT = 0.8  # of a cluster's name, against words
PART_CHANCE, PART_ROUNDS, APART = 0.08, 3, 0.15
VOTES = 3  # of one class in one cluster, so that many corrections do not add up
BASE_VOTE = 0.2  # to which the centrality of the answered image is added
SHARED_NAME = 0.25  # a class's vote counts this much in each further cluster
CORRECTIONS_ONLY, CENTRAL, CHANCE = 0.3, 0.7, 0.02
HOLD, PULL, ROUNDS = 0.2, 1.5, 25
CELLS_AT_ONCE = 2**22


def spread(
    graph: FeatureGraph, clusters: Indices, answers: Answers[int], words: Words | None = None
) -> Classes:
    names = sorted(answers.names.union(words.names if words else ()))
    prior = np.zeros((len(graph), len(names)), np.float32)
    told = np.full(len(graph), UNNAMED)  # each image's class before any answer
    if not names:
        return Classes(names, told, prior)
    if words:
        prior = words.probabilities(graph, names)
        told = np.where(words.fits(graph), prior.argmax(1), UNNAMED)
    grouped, of_groups = _as_arrays(answers.grouped, names)
    told[grouped] = of_groups
    prior[grouped] *= 1 - GROUP_WEIGHT
    prior[grouped, of_groups] += GROUP_WEIGHT
    answered, classes = _as_arrays(answers.given, names)
    asked = np.isin(answered, list(answers.asked))
    numbers = (
        _follow(graph, clusters, told, prior, answered, classes, asked) if len(asked) else told
    )
    classifier = Classifier(graph, prior, answered, classes)
    if not len(answered):  # a named group's images are as sure as their neighbours make them
        shares = graph.diffuse(prior, GROUP_WEIGHT) + 1e-9 if len(grouped) else prior
        classifier.prior = shares / shares.sum(1, keepdims=True)
    return calibrated(names, numbers, classifier, asked, words is not None)


def _as_arrays(given: Mapping[int, str], names: list[str]) -> tuple[Indices, Indices]:
    number_of, places = {name: number for number, name in enumerate(names)}, sorted(given)
    return np.array(places, int), np.array([number_of[given[each]] for each in places], int)


def _follow(
    graph: FeatureGraph,
    clusters: Indices,
    told: Indices,
    prior: Points,
    answered: Indices,
    classes: Indices,
    asked: NDArray[np.bool_],
) -> Indices:
    """Each image's class, once the answers are heard."""

    def guess(images: Indices, their_classes: Indices) -> Indices:
        return Classifier(graph, prior, images, their_classes).probabilities().argmax(1)

    centrality, known = _centrality(graph, clusters), told != UNNAMED
    mostly_known = np.bincount(clusters, known) > np.bincount(clusters) / 2
    named = _name_clusters(centrality, clusters, answered, classes, asked)
    named[mostly_known] = UNNAMED
    numbers = np.where(known, told, named[clusters])
    # A class that has no images of its own splits the clusters that it was found in.
    homeless = np.zeros((len(named), prior.shape[1]), bool)
    homeless[clusters[answered], classes] = ~np.isin(classes, numbers)
    examples = np.setdiff1d(_typical(centrality, clusters, known), answered)
    guessed = guess(np.r_[answered, examples], np.r_[classes, told[examples]])
    numbers = np.where(homeless[clusters, guessed] & (numbers != UNNAMED), guessed, numbers)
    sampled = np.isin(clusters, clusters[answered[asked]])
    if asked.any():
        fair = asked | (numbers[answered] == classes)
        taken = known | (sampled & ~mostly_known[clusters])
        numbers[taken] = guess(answered[fair], classes[fair])[taken]
    for cluster in np.setdiff1d(clusters[answered], clusters[sampled | mostly_known[clusters]]):
        inside = np.flatnonzero(clusters == cluster)
        if (meant := _part_meant(graph, inside, np.isin(inside, answered))) is not None:
            found = inside[meant & homeless[cluster, guessed[inside]]]
            numbers[found], numbers[inside[~meant]] = guessed[found], told[inside[~meant]]
    numbers = _pull(graph, numbers, answered, classes)
    numbers[~known & ~np.isin(clusters, clusters[answered])] = UNNAMED
    numbers[answered] = classes
    return numbers


def _typical(centrality: Points, clusters: Indices, among: NDArray[np.bool_]) -> Indices:
    """The few most central of each cluster."""
    return np.flatnonzero(among & ((1 - centrality) * np.bincount(clusters)[clusters] < VOTES))


def _part_meant(
    graph: FeatureGraph, cluster: Indices, answered: NDArray[np.bool_]
) -> NDArray[np.bool_] | None:
    """If a cluster's answers all lie in one part of it, and that is no chance, then that part."""
    if not VOTES <= answered.sum() < len(cluster) / 2:
        return None
    points = graph.smoothed[cluster] - graph.smoothed[cluster].mean(0)
    scatter = points.T @ points / len(points)
    variance = np.trace(scatter) + 1e-12
    freedom = variance**2 / (np.square(scatter).sum() + 1e-24)
    lean = answered.sum() * np.square(points[answered].mean(0)).sum() / variance
    if chdtrc(freedom, freedom * lean) > PART_CHANCE:
        return None
    part = answered
    for _ in range(PART_ROUNDS):  # of 2-means
        own, rest = (np.square(points - points[each].mean(0)).sum(1) for each in (part, ~part))
        if (part := (own < rest) | answered).all():
            return None
    links = graph.graph[cluster][:, cluster]
    between = part @ links @ ~part
    return part if between < APART * min(links.sum(1) @ part, links.sum(1) @ ~part) else None


def _centrality(graph: FeatureGraph, clusters: Indices) -> Points:
    """From 0 to 1: the share of an image's cluster that is less clearly in it than that image."""
    places = np.arange(len(graph))
    membership = coo_array((np.ones(len(graph), np.float32), (clusters, places)))
    centres, margins = unit(membership @ graph.detailed), np.empty(len(graph))
    for rows in _blocks(len(graph), len(centres)):
        likeness, own = graph.detailed[rows] @ centres.T, (np.arange(len(rows)), clusters[rows])
        margins[rows], likeness[own] = likeness[own], -1
        margins[rows] -= likeness.max(1)
    sizes, order = np.bincount(clusters), np.lexsort((margins, clusters))
    ranks = order.argsort() - (sizes.cumsum() - sizes)[clusters]
    return ((ranks + 0.5) / sizes[clusters]).astype(np.float32)


def _name_clusters(
    centrality: Points,
    clusters: Indices,
    answered: Indices,
    classes: Indices,
    asked: NDArray[np.bool_],
) -> Indices:
    """Each cluster's class. One that is at home in another cluster is more likely a correction."""
    central, count = centrality[answered], clusters.max() + 1
    biased = _are_corrections(central)
    votes = np.zeros((count, classes.max() + 1))
    cast = np.zeros_like(votes)
    for place in np.argsort(-central).tolist():
        cell = clusters[answered[place]], classes[place]
        if cast[cell] < VOTES and (asked[place] or not biased or central[place] > CENTRAL):
            votes[cell] += BASE_VOTE + central[place]
            cast[cell] += 1
    offers = np.hstack([votes, np.diag(SHARED_NAME * votes.max(1))])
    taken = linear_sum_assignment(offers, maximize=True)[1]
    own = (taken < votes.shape[1]) & (offers[np.arange(count), taken] > 0)
    return np.where(votes.any(1), np.where(own, taken, votes.argmax(1)), UNNAMED)


def _are_corrections(centrality: Points) -> bool:
    """Hardly any answer is typical, and that is no chance (by Fisher's method)."""
    chance = chdtrc(2 * len(centrality), -2 * np.log(centrality).sum())
    return bool(np.quantile(centrality, 0.75) < CORRECTIONS_ONLY and chance < CHANCE)


def _pull(graph: FeatureGraph, before: Indices, answered: Indices, classes: Indices) -> Indices:
    """Label propagation (Zhu and Ghahramani 2002) of what the answers change.

    The change fades with each step, and ends at an answer that agrees with `before`.
    """
    changed = before[answered] != classes
    involved = np.unique([before[answered[changed]], classes[changed]])
    after, best = before.copy(), np.where(np.isin(before, involved), -np.inf, 1)
    for group in _blocks(len(involved), len(graph)) if len(involved) else []:
        held = (before[:, None] == involved[group]).astype(np.float32)
        wanted = PULL * ((classes[:, None] == involved[group]) - held[answered])
        change = np.zeros_like(held)
        for _ in range(ROUNDS):
            change[answered] = wanted
            change = (1 - HOLD) * (graph.step @ change)
        scores = held + change
        better = scores.max(1) > best
        after[better] = involved[group][scores.argmax(1)][better]
        best[better] = scores.max(1)[better]
    return after


def _blocks(count: int, width: int) -> list[Indices]:
    return np.array_split(np.arange(count), min(count, 1 + count * width // CELLS_AT_ONCE))
