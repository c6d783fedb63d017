"""Scores each method: K-means, linear models, trees and kernel least squares.

Free settings are chosen on the training images, and the test images are scored once.
"""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse.linalg import eigsh
from sklearn.base import BaseEstimator
from sklearn.cluster import KMeans
from sklearn.ensemble import AdaBoostClassifier, BaggingClassifier
from sklearn.kernel_approximation import RBFSampler
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.metrics import make_scorer
from sklearn.metrics.pairwise import laplacian_kernel, rbf_kernel
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier

from studies.sevens_nines.article import FOLDS, FOURIER_FEATURES, SIGMA_SQUARED
from studies.sevens_nines.digits import Floats, Pair, accuracy

RESTARTS = 10  # of K-means
SIGMAS_SQUARED = tuple(SIGMA_SQUARED * factor for factor in (1, 10, 100))
LAPLACIAN_SIGMAS = 10_000, 30_000, 100_000
RIDGES = {"alpha": (1e-3, 1e-1)}
STEPS = 500  # of Richardson iteration


class Result(NamedTuple):
    """A method's accuracies, and the settings that it ended with."""

    method: str
    test_accuracy: float
    cv_accuracy: float | None = None
    settings: Mapping[str, float] = {}
    supervised: bool = True


class Clusters(NamedTuple):
    """The clusters that K-means found, and how well they classify."""

    centroids: NDArray[np.float32]  # (K, H * W)
    signs: NDArray[np.int64]  # (K,), the sign of most of each cluster's images
    result: Result


def cluster(pair: Pair, count: int, seed: int) -> Clusters:
    """Score K-means as a classifier. Labels name its clusters, and take no part in finding them."""
    train, test = (part.pixels.astype(np.float32) for part in (pair.train, pair.test))  # for speed
    kmeans = KMeans(count, n_init=RESTARTS, random_state=seed).fit(train)
    signs = np.where(np.bincount(kmeans.labels_, pair.train.signs, count) > 0, 1, -1)
    score = accuracy(pair.test.signs, signs[kmeans.predict(test)])
    result = Result(f"kmeans_{count}", score, supervised=False)
    return Clusters(kmeans.cluster_centers_, signs, result)


def classifier_results(pair: Pair, seed: int) -> Iterator[Result]:
    """Score the linear models, the tree and the ensembles of trees."""
    # The article boosts a fully grown tree, which makes no training error and so ends the boosting
    # after one round. Shallow trees do not; trying few pixels at a split keeps their search quick.
    shallow = AdaBoostClassifier(DecisionTreeClassifier(max_features="sqrt"), random_state=seed)
    models: dict[str, tuple[BaseEstimator, dict[str, Sequence[float]]]] = {
        "linear_svm": (LinearSVC(dual=False), {"C": (1e-8, 1e-7, 1e-6, 1e-5)}),
        "least_squares": (LinearRegression(), {}),
        "decision_tree": (DecisionTreeClassifier(random_state=seed), {}),
        "bagging": (BaggingClassifier(random_state=seed), {}),
        "adaboost": (AdaBoostClassifier(DecisionTreeClassifier(), random_state=seed), {}),
        "adaboost_tuned": (shallow, {"estimator__max_depth": (3, 6)}),
    }
    for method, (model, grid) in models.items():
        search = cross_validated(model, grid, pair.train.pixels, pair, seed)
        yield tested(method, search, pair.test.pixels, pair)


def kernel_results(pair: Pair, seed: int) -> Iterator[Result]:
    """Score each kernel, with the width and the ridge that cross-validation chooses."""

    def laplacian(pixels: Floats, sigma: float) -> Floats:
        return laplacian_kernel(pixels, pair.train.pixels, gamma=1 / sigma)

    def fourier(pixels: Floats, sigma_squared: float) -> Floats:
        gamma = 1 / (2 * sigma_squared)
        sampler = RBFSampler(gamma=gamma, n_components=FOURIER_FEATURES, random_state=seed)
        return sampler.fit(pair.train.pixels).transform(pixels)

    gaussian, on_kernel = partial(gaussian_kernel, pair), KernelRidge(kernel="precomputed")
    for method, model, inputs, width_name, widths in (
        ("gaussian_kernel", on_kernel, gaussian, "sigma_squared", [SIGMA_SQUARED]),
        ("gaussian_kernel_tuned", on_kernel, gaussian, "sigma_squared", SIGMAS_SQUARED),
        ("laplacian_kernel", on_kernel, laplacian, "sigma", LAPLACIAN_SIGMAS),
        ("random_fourier_features", Ridge(), fourier, "sigma_squared", SIGMAS_SQUARED),
    ):
        searches = {
            width: cross_validated(model, RIDGES, inputs(pair.train.pixels, width), pair, seed)
            for width in widths
        }
        width, search = max(searches.items(), key=lambda item: item[1].best_score_)
        yield tested(method, search, inputs(pair.test.pixels, width), pair, **{width_name: width})


def gaussian_kernel(pair: Pair, pixels: Floats, sigma_squared: float) -> Floats:
    """Return the kernel between `pixels` and the training images."""
    return rbf_kernel(pixels, pair.train.pixels, gamma=1 / (2 * sigma_squared))


class Convergence(NamedTuple):
    """The course of a Richardson iteration. Item i of each list is the state after i + 1 steps."""

    sigma_squared: float
    step_size: float
    residuals: list[float]  # |K a - y| / |y|
    test_accuracies: list[float]


def richardson(pair: Pair, sigma_squared: float, step_size: float | None = None) -> Convergence:
    """Solve least squares with the Gaussian kernel and no ridge, and score every step.

    The default step is half of the largest that converges: 1 over the largest eigenvalue.
    """
    train, test = (gaussian_kernel(pair, s.pixels, sigma_squared) for s in (pair.train, pair.test))
    if step_size is None:
        (largest,), _ = eigsh(train, k=1, v0=np.ones(len(train)), tol=1e-3)
        step_size = 1 / float(largest)
    course, signs = Convergence(sigma_squared, step_size, [], []), pair.train.signs
    weights, residual = np.zeros(len(signs)), -signs.astype(float)
    for _ in range(STEPS):
        weights -= step_size * residual
        residual = train @ weights - signs
        course.residuals.append(float(np.linalg.norm(residual) / np.linalg.norm(signs)))
        course.test_accuracies.append(accuracy(pair.test.signs, test @ weights))
    return course


def cross_validated(
    model: BaseEstimator, grid: Mapping[str, Sequence[float]], inputs: Floats, pair: Pair, seed: int
) -> GridSearchCV:
    """Choose the best of `grid`, and fit it on `inputs`: the training pixels, or their kernel."""
    folds = StratifiedKFold(FOLDS, shuffle=True, random_state=seed)
    search = GridSearchCV(model, grid, scoring=make_scorer(accuracy), cv=folds, error_score="raise")
    return search.fit(inputs, pair.train.signs)


def tested(method: str, search: GridSearchCV, inputs: Floats, pair: Pair, **fixed: float) -> Result:
    """Score a search's best model on `inputs`: the test pixels, or their kernel."""
    chosen = {name.rpartition("__")[2]: value for name, value in search.best_params_.items()}
    score = accuracy(pair.test.signs, search.predict(inputs))
    return Result(method, score, float(search.best_score_), fixed | chosen)
