"""Classes from their names alone (zero-shot), and words for clusters that have no name."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from clustering.neighbours.search import Indices, Points
from clustering.space import by_blocks
from uvl.records import NameScores
from uvl.words.model import CAPTIONS, WordModel

SCALE = 112.0  # SigLIP2's own factor from cosines to logits
SUGGESTED, SUGGESTION_CENTRING = 3, 0.3


def score_names(given: Sequence[str], vectors: Points, model: WordModel) -> NameScores:
    """Score each picture against each class name, and against the best word of the vocabulary."""
    names, others = model.of_names(given), model.of_names(vocabulary(), CAPTIONS[:1])

    def cosines(rows: slice) -> Points:
        return np.c_[vectors[rows] @ names.T, (vectors[rows] @ others.T).max(1)]

    return NameScores(list(given), list(given), SCALE * by_blocks(len(vectors), cosines))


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
