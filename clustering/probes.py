"""The two probes that self-supervised work reports. They train on labels: never a headline."""

import torch
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer, StandardScaler

from clustering.protocol import Embedded

NEIGHBOURS = 10


def supervised_probes(train: Embedded, held_out: list[Embedded]) -> list[dict[str, float]]:
    """Each held-out set's accuracy under cosine neighbours and under logistic regression."""
    neighbours = KNeighborsClassifier(min(NEIGHBOURS, len(train.labels)))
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
