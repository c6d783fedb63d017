"""Scores of a clustering: against labels, as torchmetrics metrics, and without them."""

import torch
from sklearn import metrics
from torch import Tensor
from torchmetrics import Metric, MetricCollection
from torchmetrics.clustering import AdjustedRandScore, NormalizedMutualInfoScore
from torchmetrics.utilities import dim_zero_cat

SILHOUETTE_SAMPLE = 2000


class ClusterAccuracy(Metric):
    """The share of images whose cluster is named after their class."""

    higher_is_better = True
    full_state_update = False
    correct: Tensor
    total: Tensor

    def __init__(self, names: Tensor, sync_on_compute: bool = True) -> None:
        super().__init__(sync_on_compute=sync_on_compute)
        self.names = names
        self.add_state("correct", torch.tensor(0), dist_reduce_fx="sum")
        self.add_state("total", torch.tensor(0), dist_reduce_fx="sum")

    def update(self, clusters: Tensor, labels: Tensor) -> None:
        self.correct += (self.names.to(clusters.device)[clusters] == labels).sum()
        self.total += len(labels)

    def compute(self) -> Tensor:
        return self.correct.double() / self.total


class AdjustedRand(AdjustedRandScore):
    """torchmetrics' own sum overflows from about 80,000 images."""

    def compute(self) -> Tensor:
        labels, clusters = (dim_zero_cat(state).cpu() for state in (self.target, self.preds))
        return torch.tensor(metrics.adjusted_rand_score(labels, clusters), dtype=torch.float64)


def labelled_scores(clusters: Tensor, labels: Tensor, names: dict[str, Tensor]) -> dict[str, float]:
    """`names` holds each assignment's class for every cluster. One process scores all images."""
    scorers: dict[str, Metric | MetricCollection] = {
        f"{assignment}_accuracy": ClusterAccuracy(classes, sync_on_compute=False)
        for assignment, classes in names.items()
    }
    scorers["nmi"] = NormalizedMutualInfoScore(sync_on_compute=False)
    scorers["ari"] = AdjustedRand(sync_on_compute=False)
    collection = MetricCollection(scorers, compute_groups=False)
    collection.update(clusters, labels)
    return {name: float(score) for name, score in collection.compute().items()}


def label_free_scores(features: Tensor, clusters: Tensor, count: int) -> dict[str, float]:
    shares = torch.bincount(clusters, minlength=count) / len(clusters)
    return {
        "silhouette": _silhouette(features, clusters),
        "largest_cluster": float(shares.max()),
        "smallest_cluster": float(shares.min()),
        "empty_clusters": int((shares == 0).sum()),
    }


def agreement(clusters: Tensor, earlier: Tensor) -> float:
    """The adjusted Rand index of two clusterings of the same images: 1 if they are the same."""
    return float(metrics.adjusted_rand_score(earlier, clusters))


def _silhouette(features: Tensor, clusters: Tensor) -> float:
    """On a fixed sample, since the cost is quadratic; 0 where it is not defined."""
    generator = torch.Generator().manual_seed(0)
    sample = torch.randperm(len(clusters), generator=generator)[:SILHOUETTE_SAMPLE]
    if not 1 < len(clusters[sample].unique()) < len(sample):
        return 0.0
    return float(metrics.silhouette_score(features[sample].numpy(), clusters[sample].numpy()))
