"""Choosing the number of clusters without labels."""

from dataclasses import dataclass

import torch
from sklearn.metrics import pairwise_distances, silhouette_score

from clustering.arrays import Array, as_tensor
from clustering.clusterer import Clusterer
from clustering.kmeans import KMeans

SAMPLE, MOST_CLUSTERS, FEWEST_MEMBERS = 4000, 40, 5
WEAK_SILHOUETTE = 0.25  # Kaufman and Rousseeuw's bound for any structure at all


@dataclass
class CountChoice:
    scores: dict[int, float]  # the silhouette of each number tried

    @property
    def clusters(self) -> int:
        return max(self.scores, key=self.scores.__getitem__)

    @property
    def reason(self) -> str:
        best, *others = sorted(self.scores, key=self.scores.__getitem__, reverse=True)
        text = (
            f"Of 2 to {max(self.scores)} clusters, {best} are set apart best: "
            f"their silhouette is {self.scores[best]:.3f}"
        )
        rivals = " and ".join(f"{self.scores[count]:.3f} for {count}" for count in others[:2])
        text += f", against {rivals}." if rivals else "."
        if self.scores[best] < WEAK_SILHOUETTE:
            text += " That is weak, so the images may have no clear number of kinds."
        elif best == MOST_CLUSTERS:
            text += " No more were tried; give --clusters a larger number to compare."
        return text


def choose_count(clusterer: Clusterer, features: Array, seed: int) -> CountChoice:
    """Compare K-means fits of a sample of `features`, scaled and projected as `clusterer` does."""
    order = torch.randperm(len(features), generator=torch.Generator().manual_seed(seed))
    points = clusterer.fit_preparation(as_tensor(features[order[:SAMPLE].tolist()])).cpu()
    distances, scores = pairwise_distances(points.numpy()), {}
    for count in range(2, max(2, min(MOST_CLUSTERS, len(points) // FEWEST_MEMBERS)) + 1):
        kmeans = KMeans(count)
        kmeans.fit(points, seed)
        clusters = kmeans.predict(points)
        defined = 1 < len(clusters.unique()) < len(points)
        score = silhouette_score(distances, clusters, metric="precomputed") if defined else 0
        scores[count] = float(score)
    return CountChoice(scores)
