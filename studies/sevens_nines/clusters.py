"""K-means as a classifier. Labels name its clusters, and take no part in finding them."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.cluster import KMeans

from clustering.assignment import UNNAMED, contingency, majority
from studies.sevens_nines.digits import Pair, accuracy
from studies.sevens_nines.scoring import Result

RESTARTS = 10


@dataclass
class Clusters:
    centroids: NDArray[np.float32]  # (K, H * W)
    signs: NDArray[np.int64]  # (K,), each cluster's vote; 0 if it is empty
    result: Result


def cluster(pair: Pair, count: int, seed: int) -> Clusters:
    train, test = (each.pixels.astype(np.float32) for each in (pair.train, pair.test))  # for speed
    kmeans = KMeans(count, n_init=RESTARTS, random_state=seed).fit(train)
    clusters, classes = torch.tensor(kmeans.labels_), torch.tensor(pair.train.signs > 0)
    names = majority(contingency(clusters, classes, count, 2)).numpy()
    signs = np.where(names == UNNAMED, 0, 2 * names - 1)
    score = accuracy(pair.test.signs, signs[kmeans.predict(test)])
    result = Result(f"kmeans_{count}", score, supervised=False)
    return Clusters(kmeans.cluster_centers_, signs, result)
