"""From class names and a few answers to a class for every picture.

One classifier learns what the answers add to a prior. That prior comes from class names in words,
from the names of whole clusters, and from the most typical of the answers that a person picked.
"""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.sparse import coo_array
from scipy.special import chdtrc, softmax

from clustering.feature_graph import FeatureGraph
from clustering.neighbours.search import Indices, Points
from clustering.space import unit
from uvl.labelling.answers import present_answers
from uvl.labelling.classifier import Classifier, Examples, Mask, calibrated, classes_of
from uvl.labelling.given import present_labels
from uvl.records import NO_CLASS, Answers, Classes, Fit, NameScores

GROUP_WEIGHT = 0.8  # of a cluster's name, against words
TYPICAL = 0.7  # an answer this central in its cluster is no mere correction
HOLD, PULL, ROUNDS = 0.2, 1.5, 25
CLUSTER_WEIGHT = 0.5  # of the name that picked answers give their cluster
PART_CHANCE, PART_ROUNDS, APART = 0.03, 3, 0.15
VOTES = 3  # of one class in one cluster, so that many corrections do not add up
BASE_VOTE = 0.2  # to which the centrality of the answered image is added
SHARED_NAME = 0.25  # a class's vote counts this much in each further cluster
CORRECTIONS_ONLY, CENTRAL, CHANCE = 0.3, 0.7, 0.02
CELLS_AT_ONCE = 2**22

# Some words suit every image better than others do. A class's logit loses a share of its mean,
# and is then moved towards even classes, but so little that an absent class stays small.
CENTRING, LARGEST_MOVE, EVENING_ROUNDS = 0.5, 1.0, 20
NEIGHBOURS_SHARE = 0.7
# In logits: an image fits no class if its best is low, and far below the best of all words.
LOW, FAR_BELOW = 10.0, 4.0


def classify(fit: Fit, graph: FeatureGraph) -> Classes:
    """Spread the answers and names, and the given labels if answers correct them."""
    answers, clusters = present_answers(fit), fit.verdict.clusters
    if not fit.given_labels.are_classes:
        return spread(graph, clusters, answers, fit.name_scores)
    labels = present_labels(fit)
    examples = Answers({**labels, **answers.given}, answers.asked.union(labels), answers.grouped)
    classes = spread(graph, clusters, examples, fit.name_scores)
    # A given label is taken on trust, so nothing can be said of how right it is.
    classes.confidence[list(labels.keys() - answers.given.keys())] = np.nan
    return classes._replace(estimate=None)


def given_classes(fit: Fit) -> Classes:
    """The given labels alone as classes, which have no probabilities."""
    labels = present_labels(fit)
    names, numbers = np.unique(list(labels.values()), return_inverse=True)
    of_pictures = np.full(len(fit.features), NO_CLASS)
    of_pictures[list(labels)] = numbers
    return classes_of(names.tolist(), of_pictures, np.zeros((len(of_pictures), 0), np.float32))


def spread(
    graph: FeatureGraph, clusters: Indices, answers: Answers[int], words: NameScores | None = None
) -> Classes:
    """Give each picture a class, from the answers and from the scores of names in words."""
    in_words = words.names if words else ()
    names = sorted({*answers.given.values(), *answers.grouped.values(), *in_words})
    prior = np.zeros((len(graph), len(names)), np.float32)
    told = np.full(len(graph), NO_CLASS)  # each image's class before any answer
    if not names:
        return classes_of(names, told, prior)
    if words:
        prior = _name_probabilities(words, graph, names)
        told = np.where(_fits_a_name(words, graph), prior.argmax(1), NO_CLASS)
    grouped, of_groups = _as_arrays(answers.grouped, names)
    told[grouped] = of_groups
    prior[grouped] *= 1 - GROUP_WEIGHT
    prior[grouped, of_groups] += GROUP_WEIGHT
    if len(grouped):  # at a group's edge, its name is less sure
        prior[grouped] = (prior[grouped] + graph.diffuse(prior, GROUP_WEIGHT)[grouped]) / 2
    images, classes = _as_arrays(answers.given, names)
    examples = Examples(images, classes, np.isin(images, list(answers.asked)))
    numbers = _follow(graph, clusters, told, prior, examples) if len(images) else told
    overruled = Counter(told[images[told[images] != classes]].tolist())
    holds = [row for row in grouped if overruled[told[row]] <= VOTES and row not in answers.given]
    numbers[holds] = told[holds]  # a few answers do not take a cluster's name away
    return calibrated(names, numbers, Classifier(graph, prior, examples), words is not None)


def _as_arrays(given: Mapping[int, str], names: list[str]) -> tuple[Indices, Indices]:
    number_of, places = {name: number for number, name in enumerate(names)}, sorted(given)
    return np.array(places, int), np.array([number_of[given[place]] for place in places], int)


def _follow(
    graph: FeatureGraph, clusters: Indices, told: Indices, prior: Points, examples: Examples
) -> Indices:
    """Each image's class, once the answers are heard. `told` is what it was before."""
    answered, classes, asked = examples
    centrality, sizes, known = _centrality(graph, clusters), np.bincount(clusters), told != NO_CLASS
    answers_in = np.bincount(clusters[answered], minlength=len(sizes))
    sampled = np.isin(np.arange(len(sizes)), clusters[answered[asked]])
    settled = np.bincount(clusters, known) > sizes / 2

    named = _name_clusters(centrality, clusters, examples)
    named[sampled | settled] = NO_CLASS
    by_cluster = (named[clusters, None] == np.arange(prior.shape[1])).astype(np.float32)
    prior = prior + CLUSTER_WEIGHT * graph.diffuse(by_cluster, 0.5)
    # A person picks mistakes, so a correction is no fair example, and reaches only its like.
    # But a class that has no images yet must learn from all that it has.
    before = np.where(prior.max(1) > CLUSTER_WEIGHT / 4, prior.argmax(1), NO_CLASS)
    corrects = ~asked & (before[answered] != classes) & np.isin(classes, before)
    corrects &= (before[answered] != NO_CLASS) & (
        settled[clusters[answered]] | (centrality[answered] < TYPICAL)
    )
    guessed = Classifier(graph, prior, examples.take(~corrects)).probabilities().argmax(1)
    guessed = _pull(graph, guessed, answered, classes)

    numbers = np.where(known | ((answers_in > 0) & ~settled)[clusters], guessed, NO_CLASS)
    for cluster in np.flatnonzero((answers_in > VOTES) & ~sampled):
        inside, given = np.flatnonzero(clusters == cluster), classes[clusters[answered] == cluster]
        meant = _part_meant(graph, inside, np.isin(inside, answered)) if not np.ptp(given) else None
        if meant is not None:
            numbers[inside] = np.where(meant, given[0], told[inside])
    numbers[answered] = classes
    return numbers


def _part_meant(graph: FeatureGraph, cluster: Indices, answered: Mask) -> Mask | None:
    """Find the distinct part of a cluster that holds all its answers, if that is no chance."""
    if answered.sum() >= len(cluster) / 2:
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
        own, rest = (np.square(points - points[side].mean(0)).sum(1) for side in (part, ~part))
        if (part := (own < rest) | answered).all():
            return None
    links = graph.graph[cluster][:, cluster]
    between = part @ links @ ~part
    return part if between < APART * min(links.sum(1) @ part, links.sum(1) @ ~part) else None


def _centrality(graph: FeatureGraph, clusters: Indices) -> Points:
    """How central each image is: the share of its cluster that is less clearly in it."""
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


def _name_clusters(centrality: Points, clusters: Indices, examples: Examples) -> Indices:
    """Give each cluster a class by its answers' votes, preferring one that no other has."""
    answered, classes, asked = examples
    central, count = centrality[answered], clusters.max() + 1
    # By Fisher's method, answers that are less central than chance allows are corrections.
    chance = chdtrc(2 * len(central), -2 * np.log(central).sum())
    biased = np.quantile(central, 0.75) < CORRECTIONS_ONLY and chance < CHANCE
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
    return np.where(votes.any(1), np.where(own, taken, votes.argmax(1)), NO_CLASS)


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


def _name_probabilities(scores: NameScores, graph: FeatureGraph, names: Sequence[str]) -> Points:
    """Each picture's probabilities, (N, names). A class that has no name in words gets 0."""
    logits = scores.logits[:, :-1] - CENTRING * scores.logits[:, :-1].mean(0)
    moves = np.zeros(len(scores.given), np.float32)
    for _ in range(EVENING_ROUNDS):
        shares = softmax(logits + moves, 1).mean(0) * len(moves)
        moves = (moves - np.log(shares + 1e-4) / 2).clip(-LARGEST_MOVE, LARGEST_MOVE)
    merging = (np.array(scores.names, object)[:, None] == np.array(names, object)).astype("f")
    return graph.diffuse(softmax(logits + moves, 1) @ merging, NEIGHBOURS_SHARE)


def _fits_a_name(scores: NameScores, graph: FeatureGraph) -> Mask:
    """Whether each picture suits some class, and not only some other everyday word."""
    own = np.c_[scores.logits[:, :-1].max(1), scores.logits[:, -1]]
    best, other = ((own + graph.step @ own) / 2).T
    return (best >= LOW) | (best >= other - FAR_BELOW)
