"""How the benchmark of duplicates counts true and false pairs."""

from benchmarks.duplicates import count_pairs
from studies.suite.planting import plant_copies
from tests.folders import write_scenes


def test_only_pairs_of_different_pictures_are_false(tmp_path):
    images, folder = tmp_path / "images", tmp_path / "planted"
    originals = plant_copies(images, list(write_scenes(images, [3])), folder, seed=0)
    (copy, first), (_, second), (_, third) = originals.items()
    groups = [[copy, first, second], [second, third]]
    counts = count_pairs(groups, originals, folder, alike={frozenset([second, third])})
    assert +counts == {"false": 2, "resized": 1, "resized found": 1, "compressed": 1, "cropped": 1}
