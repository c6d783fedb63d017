"""Kernel least squares, solved directly or through random Fourier features."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.kernel_approximation import RBFSampler
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import Ridge
from sklearn.metrics import pairwise_distances

from studies.sevens_nines import article
from studies.sevens_nines.digits import Floats, Pair
from studies.sevens_nines.scoring import Result, cross_validated, tested

SIGMAS_SQUARED = tuple(article.SIGMA_SQUARED * factor for factor in (1, 10, 100))
LAPLACIAN_SIGMAS = 10_000, 30_000, 100_000
RIDGES = 1e-3, 1e-1


class Inputs(NamedTuple):
    """A row for each image: its distances or kernel to the training images, or its features."""

    train: Floats
    test: Floats


Kernel = Callable[[float], Inputs]  # from its width


def gaussian_kernel(pair: Pair) -> Kernel:
    """The distances are the slow part, so all widths share them."""
    distances = _distances(pair, "euclidean")
    return lambda sigma_squared: Inputs(*(np.exp(-(d**2) / (2 * sigma_squared)) for d in distances))


def laplacian_kernel(pair: Pair) -> Kernel:
    distances = _distances(pair, "manhattan")
    return lambda sigma: Inputs(*(np.exp(-d / sigma) for d in distances))


def _distances(pair: Pair, metric: str) -> Inputs:
    train, test = pair.train.pixels, pair.test.pixels
    return Inputs(*(pairwise_distances(each, train, metric=metric) for each in (train, test)))


def gaussian_result(
    method: str, kernel: Kernel, widths: Sequence[float], pair: Pair, seed: int
) -> Result:
    model = KernelRidge(kernel="precomputed")
    return _best(method, model, kernel, "sigma_squared", widths, pair, seed)


def laplacian_result(pair: Pair, seed: int) -> Result:
    kernel, model = laplacian_kernel(pair), KernelRidge(kernel="precomputed")
    return _best("laplacian_kernel", model, kernel, "sigma", LAPLACIAN_SIGMAS, pair, seed)


def fourier_result(pair: Pair, seed: int) -> Result:
    def features(sigma_squared: float) -> Inputs:
        sampler = RBFSampler(
            gamma=1 / (2 * sigma_squared), n_components=article.FOURIER_FEATURES, random_state=seed
        )
        return Inputs(sampler.fit_transform(pair.train.pixels), sampler.transform(pair.test.pixels))

    method = "random_fourier_features"
    return _best(method, Ridge(), features, "sigma_squared", SIGMAS_SQUARED, pair, seed)


def _best(
    method: str,
    model: BaseEstimator,
    inputs_at: Callable[[float], Inputs],
    width_name: str,
    widths: Sequence[float],
    pair: Pair,
    seed: int,
) -> Result:
    """Cross-validation chooses the width and the ridge."""
    searches = (
        (width, cross_validated(model, {"alpha": RIDGES}, inputs_at(width).train, pair, seed))
        for width in widths
    )
    width, search = max(searches, key=lambda each: each[1].best_score_)
    return tested(method, search, inputs_at(width).test, pair, **{width_name: width})
