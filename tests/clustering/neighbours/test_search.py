"""Neighbour search, against every distance written out."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from clustering.neighbours import search
from clustering.neighbours.descriptors import describe
from clustering.neighbours.search import nearest_others
from tests.helpers import digit_batch


def true_neighbours(points, count):
    distances = cdist(points, points)
    np.fill_diagonal(distances, np.inf)
    return distances.argsort(1)[:, :count]


def recall(found, true):
    return (found[:, :, None] == true[:, None]).any(1).mean()


def noise(*shape):
    return np.random.default_rng(0).normal(size=shape).astype(np.float32)


@pytest.fixture(params=["exact", "approximate"])
def either_search(request, monkeypatch):
    if request.param == "approximate":
        monkeypatch.setattr(search, "EXACT_UP_TO", 0)


def test_few_points_get_their_exact_neighbours_even_far_from_the_origin():
    points = 1000 + noise(200, 8)
    assert (nearest_others(points, 5) == true_neighbours(points, 5)).all()


def test_many_points_get_nearly_all_and_always_the_same(monkeypatch):
    monkeypatch.setattr(search, "EXACT_UP_TO", 0)
    points = describe([digit_batch(2000).images / 255])
    found = nearest_others(points, 12)
    assert 0.99 < recall(found, true_neighbours(points, 12)) < 1
    assert (np.diff(np.linalg.norm(points[found] - points[:, None], axis=2)) > -1e-4).all()
    monkeypatch.setattr(search, "VISITS_AT_ONCE", 20_000)
    monkeypatch.setattr(search, "PAIRS_AT_ONCE", 2000)
    assert (np.sort(nearest_others(points, 12)) == np.sort(found)).all()


def test_a_search_that_is_cut_short_says_so_and_still_fills_every_row(monkeypatch):
    monkeypatch.setattr(search, "EXACT_UP_TO", 0)
    monkeypatch.setattr(search, "MOST_COMPARED", 20)
    points = noise(600, 50)
    with pytest.warns(UserWarning, match=r"only about \d+% of the nearest"):
        found = nearest_others(points, 12)
    assert found.min() >= 0
    assert all(len(set(row)) == 12 for row in found)


@pytest.mark.parametrize("kinds", [1, 10])
def test_copies_find_each_other_and_never_themselves(kinds, either_search):
    found, own = (
        nearest_others(np.tile(noise(kinds, 4), (30, 1)), 5),
        np.arange(30 * kinds)[:, None],
    )
    assert (found % kinds == own % kinds).all()
    assert (found != own).all()


def test_what_cannot_be_searched_is_refused():
    with pytest.raises(ValueError, match="3 points cannot each have 3 neighbours"):
        nearest_others(noise(3, 2), 3)
    with pytest.raises(ValueError, match="NaN"):
        nearest_others(np.float32([[0], [1], [np.nan]]), 1)
