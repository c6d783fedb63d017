"""The evaluation protocol: fit and name clusters on training images, then score held-out ones."""

from dataclasses import dataclass

from torch import Tensor

from clustering.assignment import contingency, majority, matched
from clustering.clusterer import Clusterer
from clustering.scores import label_free_scores, labelled_scores


@dataclass
class Embedded:
    features: Tensor  # (N, D), on the training device
    labels: Tensor  # (N,)


@dataclass
class Scored:
    clusters: Tensor  # (N,)
    scores: dict[str, float]


@dataclass
class NamedClusters:
    """A fitted clusterer, and each cluster's class under both assignments."""

    clusterer: Clusterer
    names: dict[str, Tensor]

    @classmethod
    def fit(cls, clusterer: Clusterer, train: Embedded, seed: int) -> "NamedClusters":
        clusterer.fit(train.features, seed)
        clusters = clusterer.predict(train.features).cpu()
        table = contingency(clusters, train.labels, clusterer.clusters, int(train.labels.max()) + 1)
        return cls(clusterer, {"matched": matched(table), "majority": majority(table)})

    def score(self, held_out: Embedded) -> Scored:
        clusters = self.clusterer.predict(held_out.features).cpu()
        scores = labelled_scores(clusters, held_out.labels, self.names)
        scores |= label_free_scores(held_out.features.cpu(), clusters, self.clusterer.clusters)
        return Scored(clusters, scores)
