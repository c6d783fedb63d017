"""The evaluation protocol: fit and name clusters on training images, then score held-out ones."""

from dataclasses import dataclass

import torch
from sklearn import metrics
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer, StandardScaler
from torch import Tensor

from clustering.assignment import contingency, majority, matched
from clustering.clusterer import Clusterer

PROBE_NEIGHBOURS = 10
SILHOUETTE_SAMPLE = 2000


@dataclass
class Embedded:
    """The features of some images, with their labels."""

    features: Tensor  # (N, D), on the training device
    labels: Tensor  # (N,), -1 for an image that has none

    def labelled(self) -> "Embedded":
        """Return only the images that have a label."""
        known = self.labels >= 0
        return self if known.all() else Embedded(self.features[known], self.labels[known])


@dataclass
class Scored:
    """The clusters of held-out images, and the scores that they earn."""

    clusters: Tensor  # (N,)
    scores: dict[str, float]


@dataclass
class NamedClusters:
    """A fitted clusterer, and the class of each cluster.

    `names` maps `matched` and `majority` to a tensor of classes, (clusters,), in which -1 stands
    for none. It is empty if the training images had no labels.
    """

    clusterer: Clusterer
    names: dict[str, Tensor]

    @classmethod
    def fit(cls, clusterer: Clusterer, train: Embedded, seed: int) -> "NamedClusters":
        """Fit the clusterer, and name its clusters by the training labels."""
        clusterer.fit(train.features, seed=seed)
        known = train.labels >= 0
        if not known.any():
            return cls(clusterer, {})
        clusters, labels = clusterer.labels_.cpu()[known], train.labels[known]
        table = contingency(clusters, labels, clusterer.clusters, int(labels.max()) + 1)
        return cls(clusterer, {"matched": matched(table), "majority": majority(table)})

    def score(self, held_out: Embedded) -> Scored:
        """Cluster held-out images, and score the result with and without their labels."""
        clusters = self.clusterer.predict(held_out.features).cpu()
        known, scores = held_out.labels >= 0, {}
        if self.names and known.any():
            scores = labelled_scores(clusters[known], held_out.labels[known], self.names)
        scores |= label_free_scores(held_out.features.cpu(), clusters, self.clusterer.clusters)
        return Scored(clusters, scores)


def supervised_probes(train: Embedded, held_out: list[Embedded]) -> list[dict[str, float]]:
    """Score each held-out set under cosine k-NN and under logistic regression.

    Self-supervised work reports these two probes. They train on labels, so they are no headline.
    """
    neighbours = KNeighborsClassifier(min(PROBE_NEIGHBOURS, len(train.labels)))
    probes = {"supervised_knn_accuracy": make_pipeline(Normalizer(), neighbours)}
    if len(train.labels.unique()) > 1:
        linear = LogisticRegression(max_iter=1000, tol=1e-3)
        probes["supervised_linear_accuracy"] = make_pipeline(StandardScaler(), linear)
    for probe in probes.values():
        probe.fit(train.features.cpu().numpy(), train.labels.numpy())
    tests = [(split.features.cpu().numpy(), split.labels.numpy()) for split in held_out]
    return [{name: float(probe.score(*test)) for name, probe in probes.items()} for test in tests]


def labelled_scores(clusters: Tensor, labels: Tensor, names: dict[str, Tensor]) -> dict[str, float]:
    """Compute NMI, ARI and an accuracy for each way of naming the clusters.

    Args:
        clusters: Each image's cluster, (N,).
        labels: Each image's class, (N,).
        names: For each assignment, such as `matched`, the class of every cluster.
    """
    # torchmetrics takes seconds to import, and stored clusters load without it.
    from torchmetrics.functional.clustering import normalized_mutual_info_score

    scores = {"ari": agreement(clusters, labels)}  # torchmetrics' overflows from 80,000 images
    for assignment, classes in sorted(names.items()):
        scores[f"{assignment}_accuracy"] = float((classes[clusters] == labels).double().mean())
    return scores | {"nmi": float(normalized_mutual_info_score(clusters, labels))}


def label_free_scores(features: Tensor, clusters: Tensor, count: int) -> dict[str, float]:
    """Compute the silhouette, and the sizes of the largest, smallest and empty clusters."""
    shares = torch.bincount(clusters, minlength=count) / len(clusters)
    return {
        "silhouette": _silhouette(features, clusters),
        "largest_cluster": float(shares.max()),
        "smallest_cluster": float(shares.min()),
        "empty_clusters": int((shares == 0).sum()),
    }


def agreement(clusters: Tensor, earlier: Tensor) -> float:
    """Compute the adjusted Rand index of two clusterings, which is 1 if they are the same."""
    return float(metrics.adjusted_rand_score(earlier, clusters))


def _silhouette(features: Tensor, clusters: Tensor) -> float:
    """Compute the silhouette of a fixed sample, since the cost is quadratic; 0 if undefined."""
    generator = torch.Generator().manual_seed(0)
    sample = torch.randperm(len(clusters), generator=generator)[:SILHOUETTE_SAMPLE]
    if not 1 < len(clusters[sample].unique()) < len(sample):
        return 0.0
    return float(metrics.silhouette_score(features[sample].numpy(), clusters[sample].numpy()))
