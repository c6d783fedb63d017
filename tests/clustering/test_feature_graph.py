"""The one graph of neighbours, and the graph of features that is built on it."""

import numpy as np
import pytest
from sklearn.datasets import make_blobs
from sklearn.neighbors import kneighbors_graph

from clustering.count import choose_count
from clustering.feature_graph import FeatureGraph, PointGraph
from clustering.kmeans import KMeans
from clustering.neighbours.graph import NeighbourGraph

POINTS = make_blobs(120, 16, centers=3, random_state=0)[0].astype(np.float32)


def test_the_links_are_scikit_learns():
    graph, peer = NeighbourGraph.among(POINTS, 9).nearest(4), kneighbors_graph(POINTS, 4).toarray()
    assert (graph.matrix().toarray() == peer).all()
    mutual = graph.mutual().matrix().toarray()
    np.fill_diagonal(mutual, 0)
    assert (mutual == peer * peer.T).all()


def test_blocks_change_nothing(monkeypatch):
    whole = FeatureGraph(POINTS).detailed
    monkeypatch.setattr("clustering.space.ROWS_AT_ONCE", 50)
    np.testing.assert_allclose(FeatureGraph(POINTS).detailed, whole, atol=1e-5)


def test_the_same_points_with_other_links_give_the_graph_of_those_links():
    graph, fresh = FeatureGraph(POINTS), FeatureGraph(POINTS, links=4)
    assert not np.allclose(graph.rates(3), fresh.rates(3))
    assert not np.allclose(graph.smoothed, fresh.smoothed)
    sparser = PointGraph(graph.points, 4)
    np.testing.assert_array_equal(sparser.rates(3), fresh.rates(3))
    np.testing.assert_array_equal(sparser.smoothed, fresh.smoothed)


@pytest.mark.parametrize("progress", [False, True])
def test_long_phases_show_a_bar_if_asked(progress, monkeypatch, capsys):
    monkeypatch.setattr("clustering.neighbours.search.PROGRESS_DELAY", 0)
    choose_count(KMeans(), POINTS[:30], seed=0, progress=progress)
    assert ("Choosing the number" in capsys.readouterr().err) == progress
    monkeypatch.setattr("clustering.neighbours.search.EXACT_UP_TO", 0)
    assert len(FeatureGraph(POINTS, progress=progress).neighbours) == len(POINTS)
    assert ("Finding neighbours" in capsys.readouterr().err) == progress
