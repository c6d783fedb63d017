"""What every clusterer offers: arrays and tensors, chunks, and scikit-learn's interface."""

import numpy as np
import pytest
import torch
from sklearn.base import clone
from sklearn.datasets import make_blobs
from sklearn.decomposition import PCA
from sklearn.exceptions import NotFittedError
from sklearn.metrics import adjusted_rand_score
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

from clustering.clusterer import Clusterer
from clustering.count import choose_count
from clustering.diffusion import Diffusion
from clustering.gmm import GMM
from clustering.graph import GraphComponents
from clustering.kmeans import KMeans
from clustering.linear_head import LinearHead

POINTS, CLASSES = make_blobs(300, 5, centers=4, random_state=0)


class Exemplars(Clusterer):
    kind = "exemplars"

    def __init__(self, every=1, **others):
        super().__init__(**others)
        self.every = every

    def _fit(self, features, seed):
        return {"chosen.rows": features[:: self.every][: self.clusters]}

    def _affinities(self, features):
        return -torch.cdist(features, self.fitted["chosen.rows"])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", [KMeans, GMM])
def test_arrays_give_arrays_and_the_same_as_tensors(kind):
    array = POINTS[::-1]  # in float64, and as PyTorch cannot take it
    array.flags.writeable = False
    tensor = torch.tensor(array.copy()).float()
    of_array, of_tensor = kind(4, normalise=True, pca=3), kind(4, normalise=True, pca=3)
    of_array.fit(array)
    of_tensor.fit(tensor)
    ours, theirs = (
        [clusterer.predict(x), clusterer.affinities(x), *clusterer.judge(x)]
        for clusterer, x in [(of_array, array), (of_tensor, tensor)]
    )
    for got, expected in zip(ours, theirs, strict=True):
        assert isinstance(got, np.ndarray)
        np.testing.assert_array_equal(got, expected.numpy())
    assert adjusted_rand_score(CLASSES[::-1], ours[0]) > 0.95
    assert of_array.predict(array[:0]).shape == (0,)


@pytest.mark.parametrize("kind", [KMeans, GMM, Diffusion, GraphComponents, LinearHead])
def test_it_is_a_scikit_learn_estimator(kind, monkeypatch):
    monkeypatch.setattr("clustering.feature_graph.RESTARTED_CLUSTERS", 0)  # only for speed
    check_estimator(kind(3), on_skip=None)


def test_it_ends_a_pipeline():
    pipeline = make_pipeline(PCA(3), Diffusion(4)).fit(POINTS)
    assert adjusted_rand_score(CLASSES, pipeline.predict(POINTS)) > 0.95


@pytest.mark.parametrize("features", [POINTS, torch.tensor(POINTS)], ids=["array", "tensor"])
def test_its_labels_are_its_predictions_also_after_renumbering(features):
    kmeans = KMeans(4).fit(features)
    kmeans.renumber([2, 0, 3, 1])
    assert type(kmeans.labels_) is type(features)
    assert (kmeans.labels_ == kmeans.predict(features)).all()


def test_a_head_with_no_trained_weights_forgets_its_last_fit():
    head = LinearHead(4).fit(-POINTS).fit(POINTS)
    assert adjusted_rand_score(CLASSES, head.labels_) > 0.95


def test_a_clone_keeps_what_a_subclass_passes_on():
    assert clone(Exemplars(every=2, clusters=3)).name == "exemplars3"


@pytest.mark.parametrize(
    ("clusterer", "setting"),
    [
        (KMeans(1), "clusters"),
        (KMeans(pca=0), "pca"),
        (KMeans(restarts=0), "restarts"),
        (GMM(iterations=0), "iterations"),
        (GMM(regularisation=0), "regularisation"),
        (Diffusion(links=0), "links"),
        (GraphComponents(links=0), "links"),
    ],
)
def test_a_bad_setting_is_refused_before_any_work(clusterer, setting):
    with pytest.raises(ValueError, match=f"{setting} must be at least"):
        clusterer.check(1000, 5)


def test_the_number_of_clusters_is_chosen_from_an_array():
    assert choose_count(KMeans(), POINTS[:30], seed=0).clusters == 4


def test_assignment_holds_only_a_chunks_affinities(monkeypatch):
    kmeans, sizes = KMeans(4), []
    kmeans.fit(POINTS)
    whole, affinities = kmeans.judge(POINTS), kmeans._affinities
    monkeypatch.setattr("clustering.clusterer.AFFINITIES_AT_ONCE", 4 * 70)
    monkeypatch.setattr(kmeans, "_affinities", lambda x: sizes.append(len(x)) or affinities(x))
    np.testing.assert_allclose(kmeans.judge(POINTS), whole, atol=1e-4)
    assert (kmeans.predict(POINTS) == whole.clusters).all()
    assert sizes == 2 * [70, 70, 70, 70, 20]


def test_bad_features_are_named():
    kmeans = KMeans(4)
    with pytest.raises(NotFittedError, match="call its fit first"):
        kmeans.predict(POINTS)
    kmeans.fit(POINTS)
    for call in kmeans.fit, kmeans.predict:
        with pytest.raises(ValueError, match=r"\(images, D\), not \(300,\)"):
            call(torch.tensor(POINTS[:, 0]))
        with pytest.raises(ValueError, match="NaN"):
            call(np.where(POINTS > 5, np.nan, POINTS))
