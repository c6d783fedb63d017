"""Classes from their names alone (zero-shot), and words for clusters that have no name."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from clustering.feature_graph import FeatureGraph
from clustering.neighbours.search import Indices, Points
from clustering.space import by_blocks
from uvl.words.model import CAPTIONS, WordModel

SCALE = 112.0  # SigLIP2's own factor from cosines to logits
# Some words suit every image better than others do. A class's logit loses a share of its mean,
# and is then moved towards even classes, but so little that an absent class stays small.
CENTRING, LARGEST_MOVE, ROUNDS = 0.5, 1.0, 20
NEIGHBOURS_SHARE = 0.7
# In logits: an image fits no class if its best is low, and far below the best of all words.
LOW, FAR_BELOW = 10.0, 4.0
SUGGESTED, SUGGESTION_CENTRING = 3, 0.3


@dataclass(frozen=True)
class Words:
    """How well each picture suits each class name that a person gave."""

    given: list[str]
    names: list[str]  # of their classes now, since one may be renamed, or two merged
    logits: Points  # (N, given + 1); the last is that of the vocabulary's best word

    @classmethod
    def match(cls, given: Sequence[str], vectors: Points, model: WordModel) -> Self:
        names, others = model.of_names(given), model.of_names(vocabulary(), CAPTIONS[:1])

        def cosines(rows: slice) -> Points:
            return np.c_[vectors[rows] @ names.T, (vectors[rows] @ others.T).max(1)]

        return cls(list(given), list(given), SCALE * by_blocks(len(vectors), cosines))

    def renamed(self, new: Mapping[str, str]) -> Self:
        return replace(self, names=[new.get(each, each) for each in self.names])

    def probabilities(self, graph: FeatureGraph, names: Sequence[str]) -> Points:
        """A column for each of `names`. The folder's neighbours mend the model's slips."""
        logits = self.logits[:, :-1] - CENTRING * self.logits[:, :-1].mean(0)
        moves = np.zeros(len(self.given), np.float32)
        for _ in range(ROUNDS):
            shares = softmax(logits + moves, 1).mean(0) * len(moves)
            moves = (moves - np.log(shares + 1e-4) / 2).clip(-LARGEST_MOVE, LARGEST_MOVE)
        merging = (np.array(self.names, object)[:, None] == np.array(names, object)).astype("f")
        return graph.diffuse(softmax(logits + moves, 1) @ merging, NEIGHBOURS_SHARE)

    def fits(self, graph: FeatureGraph) -> NDArray[np.bool_]:
        own = np.c_[self.logits[:, :-1].max(1), self.logits[:, -1]]
        best, other = ((own + graph.step @ own) / 2).T
        return (best >= LOW) | (best >= other - FAR_BELOW)


def suggest_words(
    vectors: Points, clusters: Indices, count: int, model: WordModel
) -> list[list[str]]:
    """For each cluster, those that suit it well, and better than they suit the whole folder."""
    words, sizes = vocabulary(), np.bincount(clusters, minlength=count)
    means = [vectors[clusters == each].sum(0) / max(size, 1) for each, size in enumerate(sizes)]
    centres = np.stack(means) - SUGGESTION_CENTRING * vectors.mean(0)
    best = np.argsort(-centres @ model.of_names(words, CAPTIONS[:1]).T)[:, :SUGGESTED]
    return [[words[each] for each in row if size] for row, size in zip(best, sizes, strict=True)]


def vocabulary() -> list[str]:
    return re.split(r", |\n", Path(__file__).with_name("vocabulary.txt").read_text("utf-8").strip())
