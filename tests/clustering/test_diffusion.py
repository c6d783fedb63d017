"""The diffusion clusterer finds what K-means cannot, and its fast paths equal the plain ones."""

import numpy as np
import pytest
from scipy.sparse.csgraph import laplacian
from sklearn.metrics import adjusted_rand_score, silhouette_score

from clustering.count import choose_count, silhouette
from clustering.diffusion import Diffusion
from clustering.feature_graph import FeatureGraph
from clustering.kmeans import KMeans
from clustering.neighbours.graph import NeighbourGraph, slowest_modes
from clustering.protocol import NamedClusters
from clustering.space import unit
from clustering.storage import load_clusters, save_clusters
from uvl.pipeline.fitting import keep_numbers


def drawn_out(sizes, seed=0, width=24):
    """Each class is a long arc, and the larger classes are longer."""
    generator = np.random.default_rng(seed)
    parts = []
    for size in sizes:
        centre, first, second = generator.normal(size=(3, width))
        turn = generator.uniform(0, 3, (size, 1))
        parts.append(centre + (size / 100) * (np.cos(turn) * first + np.sin(turn) * second))
    points = np.concatenate(parts) + generator.normal(0, 0.2, (sum(sizes), width))
    return points.astype(np.float32), np.repeat(np.arange(len(sizes)), sizes)


def agreement(clusterer, features, classes):
    clusterer.fit(features)
    return adjusted_rand_score(classes, clusterer.predict(features))


@pytest.mark.parametrize("seed", range(3))
def test_classes_may_be_uneven_and_drawn_out(seed):
    features, classes = drawn_out([300, 100, 50, 30], seed)
    assert agreement(Diffusion(4), features, classes) > 0.95
    assert agreement(KMeans(4), features, classes) < 0.7


def many_views(seed):
    """Four classes of eight objects, whose views fill each other's neighbourhoods."""
    generator = np.random.default_rng(seed)
    objects = generator.normal(size=(4, 1, 48)) + generator.normal(0, 0.5, (4, 8, 48))
    views = objects[:, :, None] + generator.normal(0, 0.15, (4, 8, 35, 48))
    return views.reshape(-1, 48).astype(np.float32), np.repeat(np.arange(4), 8 * 35)


@pytest.mark.parametrize("seed", range(2))
def test_it_finds_classes_and_not_objects_if_it_is_told_their_number(seed):
    features, classes = many_views(seed)
    assert adjusted_rand_score(classes, FeatureGraph(features).cut(4, 0)) < 0.9
    assert agreement(Diffusion(4), features, classes) == 1
    choice = choose_count(Diffusion(), features, seed)
    assert (choice.clusters, 4 in choice.levels) == (32, True)  # too many cost less than too few


def test_new_images_join_their_class_also_after_renumbering_and_saving(tmp_path):
    features, classes = drawn_out([120, 80, 60])
    clusterer = Diffusion(3)
    clusterer.fit(features[::2])
    assert clusterer.predict(features[1::2]).tolist() == classes[1::2].tolist()
    clusterer.renumber([2, 0, 1])
    save_clusters(NamedClusters(clusterer, {}), tmp_path / "saved.npz")
    loaded = load_clusters(tmp_path / "saved.npz").clusterer
    assert loaded.predict(features).tolist() == ((classes + 1) % 3).tolist()


def test_copies_do_not_become_a_cluster():
    features, classes = drawn_out([80, 80])
    features, classes = np.vstack([features, features[[0] * 100]]), np.r_[classes, [0] * 100]
    assert agreement(Diffusion(2), features, classes) == 1


def test_the_iterated_modes_are_the_laplacians_even_if_the_graph_is_in_pieces():
    graph = NeighbourGraph.among(drawn_out([300, 250, 200])[0], 10).by_rank()
    rates, modes = slowest_modes(graph, 8)
    dense = laplacian(graph.toarray(), normed=True)
    np.testing.assert_allclose(rates, np.linalg.eigvalsh(dense)[:8], atol=2e-3)
    np.testing.assert_allclose(dense @ modes, modes * rates, atol=5e-3)


@pytest.mark.parametrize("seed", range(5))
def test_the_silhouette_is_scikit_learns(seed):
    generator = np.random.default_rng(seed)
    points = unit(generator.normal(size=(40, 5)).astype(np.float32))
    members = generator.integers(12, size=40)
    expected = silhouette_score(points, members, metric="cosine")
    assert silhouette(points, members) == pytest.approx(expected, abs=1e-5)


def test_a_split_cluster_leaves_its_number_to_its_larger_part():
    points = np.float32([[0], [1], [10], [20], [21]])
    for seed in range(3):
        clusterer = KMeans(3).fit(points, seed=seed)
        keep_numbers(clusterer, points, before=np.array([0, 0, 0, 1, 1]))
        assert clusterer.predict(points).tolist() == [0, 0, 2, 1, 1]
