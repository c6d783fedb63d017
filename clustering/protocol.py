"""The evaluation protocol: fit and name clusters on training images, then score held-out ones."""

from dataclasses import dataclass

import torch
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer, StandardScaler
from torch import Tensor

from clustering.assignment import contingency, majority, matched
from clustering.clusterer import Clusterer

PROBE_NEIGHBOURS = 10


@dataclass
class Embedded:
    features: Tensor  # (N, D), on the training device
    labels: Tensor  # (N,), -1 for an image that has none

    def labelled(self) -> "Embedded":
        known = self.labels >= 0
        return self if known.all() else Embedded(self.features[known], self.labels[known])


@dataclass
class Scored:
    clusters: Tensor  # (N,)
    scores: dict[str, float]


@dataclass
class NamedClusters:
    """A fitted clusterer, and each cluster's class under both assignments if there are labels."""

    clusterer: Clusterer
    names: dict[str, Tensor]

    @classmethod
    def fit(cls, clusterer: Clusterer, train: Embedded, seed: int) -> "NamedClusters":
        clusterer.fit(train.features, seed=seed)
        known = train.labels >= 0
        if not known.any():
            return cls(clusterer, {})
        clusters, labels = clusterer.labels_.cpu()[known], train.labels[known]
        table = contingency(clusters, labels, clusterer.clusters, int(labels.max()) + 1)
        return cls(clusterer, {"matched": matched(table), "majority": majority(table)})

    def score(self, held_out: Embedded) -> Scored:
        # Here, since torchmetrics takes seconds to import, and stored clusters load without it.
        from clustering.scores import label_free_scores, labelled_scores

        clusters = self.clusterer.predict(held_out.features).cpu()
        known, scores = held_out.labels >= 0, {}
        if self.names and known.any():
            scores = labelled_scores(clusters[known], held_out.labels[known], self.names)
        scores |= label_free_scores(held_out.features.cpu(), clusters, self.clusterer.clusters)
        return Scored(clusters, scores)


def supervised_probes(train: Embedded, held_out: list[Embedded]) -> list[dict[str, float]]:
    """Each held-out set's accuracy under cosine neighbours and under logistic regression."""
    neighbours = KNeighborsClassifier(min(PROBE_NEIGHBOURS, len(train.labels)))
    probes = {"supervised_knn_accuracy": make_pipeline(Normalizer(), neighbours)}
    if len(torch.unique(train.labels)) > 1:
        linear = LogisticRegression(max_iter=1000, tol=1e-3)
        probes["supervised_linear_accuracy"] = make_pipeline(StandardScaler(), linear)
    for probe in probes.values():
        probe.fit(train.features.cpu().numpy(), train.labels.numpy())
    return [
        {
            name: float(probe.score(each.features.cpu().numpy(), each.labels.numpy()))
            for name, probe in probes.items()
        }
        for each in held_out
    ]
