"""Our EM against scikit-learn's, and on features that break naive ones."""

import numpy as np
import pytest
import torch
from sklearn.metrics import adjusted_rand_score
from sklearn.mixture import GaussianMixture

from clustering import em
from clustering.gmm import GMM
from tests.clustering.neighbours.test_pairing import circling_spots, purity

RIDGE = 1e-3


def blobs(width=6, spread=2.0, count=5, size=1500):
    labels = torch.randint(count, (size,))
    shapes = torch.randn(count, width, width) / width**0.5
    noise = (torch.randn(size, 1, width) @ shapes[labels])[:, 0]
    return spread * torch.randn(count, width)[labels] + noise, labels


def start_at(means, full):
    count, width = means.shape
    covariances = torch.eye(width).repeat(count, 1, 1) if full else torch.ones(count, width)
    return em.Mixture(torch.ones(count).double() / count, means.double(), covariances.double())


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("full", [True, False])
@pytest.mark.parametrize(
    ("width", "spread", "offset"), [(1, 2, 0), (6, 0.5, 0), (7, 5, 0), (20, 1, 0), (6, 2, 300)]
)
def test_from_one_start_it_agrees_with_scikit_learn(full, width, spread, offset):
    x = blobs(width, spread)[0] + offset
    mixture = start_at(x[:5], full)
    peer = GaussianMixture(
        5,
        covariance_type="full" if full else "diag",
        reg_covar=RIDGE,
        max_iter=8,
        tol=0,
        weights_init=mixture.weights.numpy(),
        means_init=mixture.means.numpy(),
        precisions_init=mixture.covariances.numpy(),
    ).fit(x.double().numpy())
    for _ in range(8):
        mixture, likelihood = em.step(x, mixture, RIDGE)
    assert likelihood == pytest.approx(peer.lower_bound_, abs=1e-3)
    for name, ours in vars(mixture).items():
        np.testing.assert_allclose(ours, getattr(peer, f"{name}_"), atol=2e-3)
    responsibilities = em.log_joint_of(mixture)(x).softmax(1)
    np.testing.assert_allclose(responsibilities, peer.predict_proba(x.double().numpy()), atol=5e-3)


@pytest.mark.parametrize("full", [True, False])
def test_the_size_of_a_chunk_changes_nothing(full, monkeypatch):
    x = blobs()[0]
    whole = em.step(x, start_at(x[:5], full), RIDGE)[0]
    monkeypatch.setattr(em, "PAIRS_AT_ONCE", 1000)
    monkeypatch.setattr(em, "PRODUCTS_AT_ONCE", 1)
    torch.testing.assert_close(vars(em.step(x, start_at(x[:5], full), RIDGE)[0]), vars(whole))


@pytest.mark.parametrize("covariance", ["full", "diagonal"])
@pytest.mark.parametrize("scale", [1e-4, 1, 1e4])
def test_rank_deficient_features_at_any_scale(covariance, scale):
    x, labels = blobs(width=3, spread=20)
    x = scale * torch.cat([x, x, torch.zeros(len(x), 2), torch.ones(len(x), 1)], dim=1)
    gmm = GMM(5, covariance=covariance, regularisation=1e-6)
    gmm.fit(x, seed=0)
    assert adjusted_rand_score(labels, gmm.predict(x)) > 0.99


@pytest.mark.parametrize("full", [True, False])
def test_an_empty_component_stays_harmless(full):
    x = blobs()[0]
    with_empty, without = start_at(torch.cat([x[:5], x[:1] + 1e3]), full), start_at(x[:5], full)
    for _ in range(4):
        with_empty, without = (em.step(x, mixture, RIDGE)[0] for mixture in (with_empty, without))
    assert with_empty.weights[5] < 1e-9
    assert with_empty.covariances.isfinite().all()
    torch.testing.assert_close(with_empty.means[:5], without.means, atol=1e-3, rtol=0)


@pytest.mark.parametrize("covariance", ["full", "diagonal"])
@pytest.mark.parametrize("distinct", [1, 3])
def test_fewer_distinct_points_than_components(covariance, distinct):
    x = torch.randn(distinct, 4).repeat(30, 1)
    gmm = GMM(10, covariance=covariance)
    gmm.fit(x, seed=0)
    assert len(gmm.predict(x).unique()) == distinct


def test_covariances_past_the_memory_limit_are_refused_unless_pca_comes_first():
    with pytest.raises(ValueError, match="set pca"):
        GMM(130).check(60_000, 784)
    x, labels = blobs(width=3, spread=20)
    x = x @ torch.randn(3, 600)
    GMM(130, pca=50).check(60_000, 784)
    gmm = GMM(5, pca=3)
    gmm.fit(x, seed=0)
    assert adjusted_rand_score(labels, gmm.predict(x)) > 0.99


def test_a_gmm_started_from_patches_keeps_close_sheets_apart():
    images, labels = circling_spots()
    by_start = {
        start: purity(GMM(6, pca=16, start=start), images.flatten(1), labels)
        for start in ("kmeans", "patches")
    }
    assert by_start["kmeans"] < 0.85 < 0.95 < by_start["patches"]
