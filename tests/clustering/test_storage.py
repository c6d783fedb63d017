"""Saving and loading clusterers, also those of a user's own kind."""

import json
import sys

import numpy as np
import pytest

from clustering.kmeans import KMeans
from clustering.protocol import NamedClusters
from clustering.storage import load_clusters, save_clusters
from tests.clustering.test_clusterer import POINTS, Exemplars


class Farthest(KMeans):
    """It has its base's `kind`."""

    def _affinities(self, features):
        return -super()._affinities(features)


def saved(clusterer, folder, **header):
    """Fitted, in a file whose header is changed; None removes a key."""
    clusterer.fit(POINTS)
    save_clusters(NamedClusters(clusterer, {}), path := folder / "clusterer.npz")
    arrays = dict(np.load(path))
    header = json.loads(arrays["header"].item()) | header
    np.savez(path, **arrays | {"header": json.dumps({k: v for k, v in header.items() if v})})
    return path


@pytest.mark.parametrize("own", [Exemplars(every=np.int64(7), clusters=3, pca=2), Farthest(4)])
def test_a_users_own_kind_is_saved_and_loaded(own, tmp_path):
    loaded = load_clusters(saved(own, tmp_path)).clusterer
    assert type(loaded) is type(own)
    assert (loaded.predict(POINTS) == own.predict(POINTS)).all()


def test_a_file_imports_nothing_but_its_class_can_be_passed(tmp_path, monkeypatch):
    (tmp_path / "elsewhere.py").write_text("from tests.clustering.test_clusterer import Exemplars")
    monkeypatch.syspath_prepend(tmp_path)
    path = saved(Exemplars(every=5), tmp_path, **{"class": "elsewhere.Exemplars"})
    with pytest.raises(ValueError, match=r"elsewhere\.Exemplars, which is not imported"):
        load_clusters(path)
    assert load_clusters(path, kinds=[Farthest, Exemplars]).clusterer.every == 5
    assert "elsewhere" not in sys.modules


def test_a_file_of_the_first_release_names_only_the_kind(tmp_path):
    path = saved(Exemplars(), tmp_path, **{"class": None})
    assert type(load_clusters(path).clusterer) is Exemplars


def test_a_setting_that_cannot_be_saved_is_named_before_anything_is_written(tmp_path):
    own = Exemplars(every=range(2))
    with pytest.raises(ValueError, match="cannot be a range"):
        save_clusters(NamedClusters(own, {}), tmp_path / "clusterer.npz")
    del own.every
    with pytest.raises(ValueError, match=r"as self\.every"):
        save_clusters(NamedClusters(own, {}), tmp_path / "clusterer.npz")
    assert not list(tmp_path.iterdir())
