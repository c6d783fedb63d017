"""What is believed of each picture's class before any answer: from words and from clusters' names.

A belief is a row of probabilities, with one for each class and a last one for none of them.
"""

import re
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, softmax

from clustering.feature_graph import FeatureGraph
from clustering.neighbours.search import Points
from uvl.records import NameScores

# Some words suit every image better than others do. A class's logit loses a share of its mean,
# and is then moved towards even classes, but so little that an absent class stays small.
CENTRING, LARGEST_MOVE, EVENING_ROUNDS = 0.5, 1.0, 20
NEIGHBOURS_SHARE, SURER = 0.7, 2  # the mean over neighbours is too unsure, and is raised to this
# In logits: an image fits no class if its best is low, and far below the best of all words.
LOW, FAR_BELOW = 10.0, 4.0
NEAR_BELOW = 3.0  # this is enough if there is a class for the rest
HANDICAP = (
    3.0  # of a name that came with a single answer, so that a near synonym takes nothing over
)
GROUP_WEIGHT = 0.95  # of a cluster's name, against words
# Such a name says what its images are not, so no word model can match it.
THE_REST = re.compile(
    r"(not|neither) .*|(the |all |any)?(others?|rest)|(every|any|some)thing else"
    r"|misc(ellaneous)?|none|unknown"
)
WITHOUT = "no", "non", "without"  # only before another class's name, since "no entry" is a sign


def belief_from_words(
    scores: NameScores,
    added: Mapping[str, tuple[Points, int]],
    graph: FeatureGraph,
    names: Sequence[str],
) -> Points:
    """Match the pictures to the listed names. Each `added` one has logits and so many answers."""
    rest = _names_for_the_rest(scores.given)
    listed = scores.logits[:, :-1][:, ~rest]
    logits = np.column_stack([listed, *(logits for logits, _ in added.values())])
    centred = logits - CENTRING * logits.mean(0)
    centred[:, listed.shape[1] :] -= [HANDICAP / max(count, 1) ** 2 for _, count in added.values()]
    centred[:, : listed.shape[1]] += _evening(centred[:, : listed.shape[1]])

    own = np.c_[logits.max(1), scores.logits[:, -1]]
    best, other = ((own + graph.step @ own) / 2).T
    unsuited = expit(2 * (other - best - NEAR_BELOW if rest.any() else misfit(best, other)))
    classes = np.array(scores.names, object)
    meant = np.array([*classes[~rest], *added], object)
    matched = graph.diffuse(softmax(centred, 1), NEIGHBOURS_SHARE) @ _merging(meant, names)
    matched = matched**SURER / (matched**SURER).sum(1, keepdims=True)
    belief = np.c_[matched * (1 - unsuited[:, None]), np.zeros(len(graph), np.float32)]
    belief[:, names.index(classes[rest][0]) if rest.any() else -1] += unsuited
    return belief


def misfit(best: Points, of_any_word: Points) -> Points:
    """By how many logits a picture fails to suit its best name. Below 0, it does suit it."""
    return np.minimum(of_any_word - FAR_BELOW, LOW) - best


def with_named_groups(
    belief: Points, grouped: Mapping[int, str], graph: FeatureGraph, names: Sequence[str]
) -> Points:
    """Add the names that a person gave to whole clusters. At their edges they are less sure."""
    rows, named = list(grouped), belief.copy()
    named[rows] *= 1 - GROUP_WEIGHT
    named[rows, np.searchsorted(names, list(grouped.values()))] += GROUP_WEIGHT
    named[rows] = 0.6 * named[rows] + 0.4 * (graph.step @ named)[rows]
    return named


def _names_for_the_rest(names: Sequence[str]) -> NDArray[np.bool_]:
    plain = [re.sub("[-_]", " ", name.lower()) for name in names]
    denials = {f"{word} {name}".removesuffix("s") for word in WITHOUT for name in plain}
    rest = np.array([bool(THE_REST.fullmatch(n)) or n.removesuffix("s") in denials for n in plain])
    return rest & (not rest.all())


def _evening(logits: Points) -> Points:
    moves, sample = np.zeros(logits.shape[1], np.float32), logits[:5000]  # their order is random
    for _ in range(EVENING_ROUNDS):
        shares = softmax(sample + moves, 1).mean(0) * len(moves)
        moves = (moves - np.log(shares + 1e-4) / 2).clip(-LARGEST_MOVE, LARGEST_MOVE)
    return moves


def _merging(meant: np.ndarray, names: Sequence[str]) -> Points:
    """The matrix that adds up the columns whose class has one name."""
    return (meant[:, None] == np.array(names, object)).astype(np.float32)
