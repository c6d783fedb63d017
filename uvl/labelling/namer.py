"""The classes that answers gave to some images, carried over to new ones."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from clustering.diffusion import nearest_voters
from clustering.feature_graph import FeatureGraph
from clustering.neighbours.search import Points
from clustering.space import Space, by_blocks
from uvl.labelling.answers import UNNAMED, Answers, Classes

MOST_IMAGES = 20_000  # besides the answered ones


@dataclass
class Namer:
    space: Space
    points: Points
    classes: Classes  # of the points

    @classmethod
    def taught(cls, graph: FeatureGraph, classes: Classes, answers: Answers[int]) -> "Namer":
        sample = np.random.default_rng(0).permutation(len(graph))[:MOST_IMAGES]
        kept = np.union1d(sample, np.fromiter(answers.given, np.int64))
        own = Classes(classes.names, classes.numbers[kept], classes.probabilities[kept])
        return cls(graph.space, graph.points[kept], own)

    @classmethod
    def of(cls, arrays: dict[str, Any]) -> "Namer":
        names, numbers = arrays["names"].tolist(), arrays["numbers"]
        certain = numbers[:, None] == np.arange(len(names))  # a format 1 result stored none
        classes = Classes(names, numbers, arrays.get("probabilities", certain.astype(np.float32)))
        return cls(Space.of(arrays), arrays["points"], classes)

    def arrays(self) -> dict[str, Any]:
        names, numbers, probabilities, _ = self.classes
        own = {"names": names, "numbers": numbers, "probabilities": probabilities}
        return vars(self.space) | {"points": self.points} | own

    def name(self, features: Points) -> Classes:
        """Each image takes the mean probabilities of its nearest points. If most of those have no
        class, it has none.
        """
        votes = np.c_[self.classes.probabilities, self.classes.numbers == UNNAMED]

        def mean_votes(rows: slice) -> Points:
            places = self.space.slowest(self.space.principal(features[rows]))
            voters, weights = nearest_voters(self.points, places)
            return np.einsum("nv,nvc->nc", weights, votes[voters])

        found = by_blocks(len(features), mean_votes).astype(np.float32)
        numbers = np.where(
            found.argmax(1) == len(self.classes.names), UNNAMED, found[:, :-1].argmax(1)
        )
        return Classes(self.classes.names, numbers, found[:, :-1])
