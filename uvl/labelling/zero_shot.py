"""Class probabilities from names alone, mended by each picture's neighbours."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from clustering.feature_graph import FeatureGraph
from clustering.neighbours.search import Points
from uvl.records import NameScores

# Some words suit every image better than others do. A class's logit loses a share of its mean,
# and is then moved towards even classes, but so little that an absent class stays small.
CENTRING, LARGEST_MOVE, ROUNDS = 0.5, 1.0, 20
NEIGHBOURS_SHARE = 0.7
# In logits: an image fits no class if its best is low, and far below the best of all words.
LOW, FAR_BELOW = 10.0, 4.0


def name_probabilities(scores: NameScores, graph: FeatureGraph, names: Sequence[str]) -> Points:
    """Each picture's probabilities, (N, names). A class that has no name in words gets 0."""
    logits = scores.logits[:, :-1] - CENTRING * scores.logits[:, :-1].mean(0)
    moves = np.zeros(len(scores.given), np.float32)
    for _ in range(ROUNDS):
        shares = softmax(logits + moves, 1).mean(0) * len(moves)
        moves = (moves - np.log(shares + 1e-4) / 2).clip(-LARGEST_MOVE, LARGEST_MOVE)
    merging = (np.array(scores.names, object)[:, None] == np.array(names, object)).astype("f")
    return graph.diffuse(softmax(logits + moves, 1) @ merging, NEIGHBOURS_SHARE)


def fits_a_name(scores: NameScores, graph: FeatureGraph) -> NDArray[np.bool_]:
    """Whether each picture suits some class, and not only some other everyday word."""
    own = np.c_[scores.logits[:, :-1].max(1), scores.logits[:, -1]]
    best, other = ((own + graph.step @ own) / 2).T
    return (best >= LOW) | (best >= other - FAR_BELOW)
