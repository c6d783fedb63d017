"""The neighbour graph's components as clusters."""

from clustering.assignment import contingency
from clustering.graph import GraphComponents
from clustering.kmeans import KMeans
from tests.clustering.neighbours.test_pairing import circling_spots, purity


def test_the_graphs_components_are_the_objects_also_for_unseen_views():
    images, labels = circling_spots()
    points = images.flatten(1)
    graph = GraphComponents(2, links=60)  # with all 60, the two objects are joined
    graph.fit(points[::2])
    table = contingency(graph.predict(points[1::2]), labels[1::2], 2, 2)
    assert sorted(table.flatten().tolist()) == [0, 0, 120, 120]
    assert purity(KMeans(2), points, labels) < 0.6
