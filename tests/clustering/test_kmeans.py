"""K-means against scikit-learn's."""

import numpy as np
from sklearn import cluster
from sklearn.datasets import make_blobs

from clustering.kmeans import KMeans


def test_a_small_fit_is_scikit_learns_and_a_large_one_nearly_as_tight(monkeypatch):
    points = make_blobs(4000, 8, centers=20, cluster_std=3, random_state=0)[0].astype(np.float32)
    peer, small, large = cluster.KMeans(20, n_init=10, random_state=3), KMeans(20), KMeans(20)
    small.fit(points, seed=3)
    assert (small.predict(points) == peer.fit_predict(points)).all()
    for name in "LARGE_ROWS", "LARGE_PAIRS", "SAMPLE_ROWS":
        monkeypatch.setattr(f"clustering.kmeans.{name}", 0)
    large.fit(points, seed=3)
    assert 1.0001 < -large.judge(points).typicality.sum() / peer.inertia_ < 1.02
