"""Which pictures the large network sees, and what is estimated for the rest."""

import shutil

import numpy as np
import pytest
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF

import uvl
from clustering.space import unit
from tests.folders import small_screening, write_scenes, write_tiny_pair
from tests.helpers import results_of, sort
from uvl.features import regression, screening
from uvl.words.model import WordModel


def test_the_regression_is_scikit_learns_and_its_errors_leave_one_out():
    inputs, targets = np.random.default_rng(0).normal(size=(2, 40, 6)).astype(np.float32)
    ours = regression.Regression(inputs[:30], targets[:30])
    points, centred = unit(inputs - ours.centre), targets - ours.mean

    def theirs(known, asked):
        kernel = RBF(regression.WIDTH**0.5)
        peer = GaussianProcessRegressor(kernel, alpha=regression.NOISE, optimizer=None)
        return peer.fit(points[known], centred[known]).predict(points[asked], return_std=True)

    means, deviations = theirs(slice(30), slice(30, None))
    features, variances = ours.predict(inputs[30:])
    np.testing.assert_allclose(features - ours.mean, means, atol=1e-4)
    np.testing.assert_allclose(variances - regression.NOISE, deviations[:, 0] ** 2, atol=1e-4)
    left_out = theirs(slice(1, 30), [0])[0][0]
    np.testing.assert_allclose(ours.errors().features[0], centred[0] - left_out, atol=1e-4)


def screened(classes, blur):
    """The large network parts all classes, and the small one blurs the first two by `blur`."""
    draw = np.random.default_rng(0)
    large, small = draw.normal(size=(2, classes.max() + 1, 32))
    small[1] = small[0] + (1 - blur) * (small[1] - small[0])
    true = np.hstack([large[classes], small[classes]]) + draw.normal(0, 0.3, (len(classes), 64))
    features, everything = true.astype(np.float32), np.ones(len(classes), bool)
    features[:, :32] = np.nan
    look, most = true[:, :32].__getitem__, screening.most_seen(len(classes))
    unseen = screening.screen(features, 32, ~everything, everything, look, most)
    np.testing.assert_allclose(features[~unseen], true[~unseen], rtol=1e-6)
    found = np.square(features[:, None, :32] - large).sum(2).argmin(1)
    return unseen, found


def test_the_large_network_goes_where_the_small_one_is_in_doubt():
    classes = np.random.default_rng(1).integers(24, size=4000)
    unseen, found = screened(classes, blur=0.8)
    later = np.arange(4000) >= screening.SAMPLE
    assert (~unseen).sum() <= screening.most_seen(4000)
    assert (~unseen)[later & (classes < 2)].mean() > 5 * (~unseen)[later & (classes >= 2)].mean()
    assert (found == classes).mean() > 0.98


def test_it_stops_early_if_more_would_change_little():
    classes = np.random.default_rng(1).integers(max(screening.LEVELS), size=4000)
    unseen, found = screened(classes, blur=0)
    assert (~unseen).sum() < 0.9 * screening.most_seen(4000)
    assert (found == classes).all()


def test_a_class_of_half_a_percent_that_the_sample_missed_is_found():
    classes = np.random.default_rng(1).integers(10, size=4000)
    classes[-20:] = 10
    assert (screened(classes, blur=0)[1][-20:] == 10).all()


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    home = tmp_path_factory.mktemp("screened")
    write_scenes(home / "images", [60, 50, 40])
    flags = f"--config={write_tiny_pair(home)}", f"--word_model={home}/large", "--clusters=3"
    with pytest.MonkeyPatch.context() as patch:
        small_screening(patch)
        sort(home / "images", home / "sorted", *flags)
        sort(home / "images", home / "whole", *flags, "--thorough")
    return home


@pytest.fixture
def home(results, monkeypatch):
    small_screening(monkeypatch)
    return results


def features_in(folder):
    return np.load(folder / "embeddings.npy")


def test_the_command_says_how_many_it_saw_and_thorough_sees_all(home, tmp_path):
    estimated = results_of(home / "sorted")["n_estimated"]
    differ = ~np.isclose(features_in(home / "sorted"), features_in(home / "whole")).all(1)
    assert differ.sum() == estimated >= 150 - screening.most_seen(150)
    assert f"saw {150 - estimated} images" in (home / "sorted/report.html").read_text()
    assert results_of(home / "whole")["n_estimated"] == 0
    rows = sort(home / "images", tmp_path, "--from", home / "sorted", "--thorough")
    np.testing.assert_array_equal(features_in(tmp_path), features_in(home / "whole"))
    assert len({(path[-5], row["cluster"]) for path, row in rows.items()}) == 3


def test_estimates_make_no_outliers_and_no_unfamiliar_images(home):
    screened, whole = (uvl.load(home / name) for name in ("sorted", "whole"))
    seen = ~screened._by_image(screened._fit.estimates.pictures)
    excess = screened.outlier_scores_ - whole.outlier_scores_
    assert abs(excess[seen].mean() - excess[~seen].mean()) < 0.3
    assert (screened.sort(home / "images").unfamiliarity > 1).mean() < 0.1


@pytest.mark.parametrize("added", [5, 100])
def test_old_images_keep_their_features_and_few_new_ones_are_all_seen(added, home, tmp_path):
    images = shutil.copytree(home / "images", tmp_path / "images")
    write_scenes(images, [added], first=100)
    sort(images, tmp_path / "out", "--from", home / "sorted")
    np.testing.assert_array_equal(features_in(tmp_path / "out")[:150], features_in(home / "sorted"))
    more = results_of(tmp_path / "out")["n_estimated"] - results_of(home / "sorted")["n_estimated"]
    assert more == 0 if added == 5 else 100 - screening.most_seen(100) <= more < 100


def test_a_part_of_the_folder_is_measured_to_be_split(home, tmp_path):
    write_scenes(tmp_path / "part", [0, 0, 40])
    sort(tmp_path / "part", tmp_path / "out", "--from", home / "sorted")
    assert results_of(tmp_path / "out")["n_estimated"] == 0


def test_a_search_measures_its_best_finds_and_works_without_the_files(home, monkeypatch):
    screened, whole = (uvl.load(home / name) for name in ("sorted", "whole"))
    monkeypatch.setattr("uvl.pipeline.search.most_seen", lambda count: 4 * count)
    monkeypatch.setattr("uvl.pipeline.search.FEWEST_AT_ONCE", 64)
    assert screened.search("a cat", 5) == whole.search("a cat", 5)
    (home / "images").rename(home / "moved")
    try:
        with pytest.warns(UserWarning, match="estimated features"):
            assert screened.search("a cat", 5) != whole.search("a cat", 5)
    finally:
        (home / "moved").rename(home / "images")


def test_names_are_measured_where_their_estimates_are_close(home, monkeypatch):
    names = unit(np.random.default_rng(0).normal(size=(2, 32)).astype(np.float32))
    names[1] = unit(names[:1] + 0.02 * names[1:])
    monkeypatch.setattr(WordModel, "of_names", lambda _, given, *__: names[: len(given)])
    sorters = (uvl.load(home / name).set_params(classes="a,b") for name in ("sorted", "whole"))
    screened, whole = (sorter.update()._fit for sorter in sorters)
    exact = np.isclose(screened.name_scores.logits, whole.name_scores.logits, atol=1e-3).all(1)
    assert exact[screened.estimates.pictures].sum() == screening.most_seen(150) // 4
