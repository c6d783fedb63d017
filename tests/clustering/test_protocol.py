"""Naming clusters, scoring them, and storing them."""

import itertools
from collections import Counter

import numpy as np
import pytest
import torch
from sklearn import metrics
from torch import nn

from clustering.assignment import UNNAMED, contingency, majority, matched
from clustering.gmm import GMM
from clustering.kmeans import KMeans
from clustering.linear_head import LinearHead
from clustering.protocol import (
    Embedded,
    NamedClusters,
    label_free_scores,
    labelled_scores,
    supervised_probes,
)
from clustering.storage import load_clusters, save_clusters
from datamodules.images import ImageDataModule, Split
from lightning_modules.pixels import Pixels
from uvl.callbacks import EvaluationSettings, Evaluator


def scores_of(clusters, labels, count, classes):
    table = contingency(clusters, labels, count, classes)
    names = {"matched": matched(table), "majority": majority(table)}
    return labelled_scores(clusters, labels, names)


def three_blobs(size=90):
    labels = torch.arange(size) % 3
    return Embedded(10 * torch.eye(3)[labels] + torch.randn(size, 3), labels)


@pytest.mark.parametrize("seed", range(25))
def test_scores_equal_their_definitions_whatever_the_clusters_are_called(seed):
    torch.manual_seed(seed)
    count, classes = torch.randint(2, 6, (2,)).tolist()
    clusters, labels = torch.randint(count, (40,)), torch.randint(classes, (40,))
    pairs = Counter(zip(clusters.tolist(), labels.tolist(), strict=True))
    orders = itertools.permutations(range(max(count, classes)))
    most_frequent = (max(pairs[c, label] for label in range(classes)) for c in range(count))
    expected = {
        "matched_accuracy": max(sum(pairs[p] for p in enumerate(order)) for order in orders) / 40,
        "majority_accuracy": sum(most_frequent) / 40,
        "nmi": metrics.normalized_mutual_info_score(labels, clusters),
        "ari": metrics.adjusted_rand_score(labels, clusters),
    }
    for named in clusters, torch.randperm(count)[clusters]:
        assert scores_of(named, labels, count, classes) == pytest.approx(expected, abs=1e-5)


def test_the_rand_index_does_not_overflow_on_a_large_set():
    labels = torch.randint(10, (120_000,))
    clusters = labels.where(torch.rand(len(labels)) < 0.8, torch.randint_like(labels, 10))
    assert scores_of(clusters, labels, 10, 10)["ari"] == pytest.approx(0.64, abs=0.01)


def test_a_cluster_with_no_training_image_has_no_class():
    table = torch.tensor([[0, 0], [1, 5]])
    assert majority(table).tolist() == matched(table).tolist() == [UNNAMED, 1]


def test_held_out_labels_do_not_name_clusters():
    named, held_out = NamedClusters.fit(KMeans(3), three_blobs(), seed=0), three_blobs()
    assert named.score(held_out).scores["matched_accuracy"] == 1
    scores = named.score(Embedded(held_out.features, (held_out.labels + 1) % 3)).scores
    assert scores["matched_accuracy"] == scores["majority_accuracy"] == 0
    assert scores["ari"] == 1


def test_label_free_scores():
    blobs = three_blobs()
    scores = label_free_scores(blobs.features, blobs.labels, count=4)
    silhouette = metrics.silhouette_score(blobs.features.numpy(), blobs.labels.numpy())
    expected = {"largest_cluster": 1 / 3, "smallest_cluster": 0, "empty_clusters": 1}
    assert scores == pytest.approx(expected | {"silhouette": silhouette})
    assert label_free_scores(blobs.features, 0 * blobs.labels, count=4)["silhouette"] == 0


def test_probes_learn_from_training_labels_alone():
    held_out = three_blobs()
    wrong = Embedded(held_out.features, (held_out.labels + 1) % 3)
    right, misled = supervised_probes(three_blobs(), [held_out, wrong])
    assert right == {"supervised_knn_accuracy": 1, "supervised_linear_accuracy": 1}
    assert set(misled.values()) == {0}


@pytest.mark.parametrize(
    "clusterer",
    [
        KMeans(4, normalise=True, pca=2),
        GMM(4, pca=2),
        GMM(4, covariance="diagonal"),
        LinearHead.with_weights(*nn.Linear(3, 4).parameters()),
    ],
    ids=lambda clusterer: clusterer.name,
)
def test_a_stored_clusterer_scores_as_the_fitted_one(clusterer, tmp_path):
    named, held_out = NamedClusters.fit(clusterer, three_blobs(), seed=0), three_blobs()
    save_clusters(named, tmp_path / "clusterer.npz")
    fitted, loaded = (
        named.score(held_out),
        load_clusters(tmp_path / "clusterer.npz").score(held_out),
    )
    assert fitted.clusters.equal(loaded.clusters)
    assert fitted.scores == loaded.scores


class Memorable(ImageDataModule):
    """As a folder: all are test images. There are two kinds, and the last 18 are mislabelled."""

    stored_shuffled = True

    def load(self):
        kinds = np.arange(60) % 2
        images = (255 * np.eye(2, dtype=np.uint8))[kinds].reshape(60, 1, 1, 2)
        labels = np.where(np.arange(60) < 42, kinds, 1 - kinds)
        return Split(images, labels), Split(images, labels, is_all=True)


@pytest.mark.filterwarnings("ignore:Collapse")
def test_probes_on_a_folder_score_only_images_they_were_not_fitted_on():
    settings = EvaluationSettings(KMeans(2), supervised_probes=True)
    splits = Memorable(val_size=6, train_size=36).splits
    evaluation = Evaluator(settings, Pixels((1, 1, 2)), splits, seed=0)
    val, test = evaluation.final()
    assert set(val.supervised.values()) == {1}
    assert set(test.supervised.values()) == {6 / 24}
