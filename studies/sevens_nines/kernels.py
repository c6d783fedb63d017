"""Kernel least squares, solved directly, through random Fourier features, or by iteration."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse.linalg import eigsh
from sklearn.kernel_approximation import RBFSampler
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import Ridge
from sklearn.metrics import pairwise_distances

from studies.sevens_nines.article import FOURIER_FEATURES, SIGMA_SQUARED
from studies.sevens_nines.digits import Floats, Pair, accuracy
from studies.sevens_nines.methods import Result, cross_validated, tested

SIGMAS_SQUARED = tuple(SIGMA_SQUARED * factor for factor in (1, 10, 100))
LAPLACIAN_SIGMAS = 10_000, 30_000, 100_000
RIDGES = {"alpha": (1e-3, 1e-1)}
STEPS = 500  # of Richardson iteration


class Inputs(NamedTuple):
    """A row for each image: its distances or kernel to the training images, or its features."""

    train: Floats
    test: Floats


Kernel = Callable[[float], Inputs]  # from its width


def gaussian_kernel(pair: Pair) -> Kernel:
    """Return the Gaussian kernel for any sigma squared. All widths share the slow distances."""
    distances = _distances(pair, "euclidean")
    return lambda sigma_squared: Inputs(*(np.exp(-(d**2) / (2 * sigma_squared)) for d in distances))


def laplacian_kernel(pair: Pair) -> Kernel:
    """Return the Laplacian kernel for any sigma."""
    distances = _distances(pair, "manhattan")
    return lambda sigma: Inputs(*(np.exp(-d / sigma) for d in distances))


def _distances(pair: Pair, metric: str) -> Inputs:
    train, test = pair.train.pixels, pair.test.pixels
    return Inputs(*(pairwise_distances(pixels, train, metric=metric) for pixels in (train, test)))


def laplacian_result(pair: Pair, seed: int) -> Result:
    kernel = laplacian_kernel(pair)
    return best_result("laplacian_kernel", kernel, LAPLACIAN_SIGMAS, pair, seed, "sigma")


def fourier_result(pair: Pair, seed: int) -> Result:
    def features(sigma_squared: float) -> Inputs:
        gamma = 1 / (2 * sigma_squared)
        sampler = RBFSampler(gamma=gamma, n_components=FOURIER_FEATURES, random_state=seed)
        return Inputs(sampler.fit_transform(pair.train.pixels), sampler.transform(pair.test.pixels))

    method = "random_fourier_features"
    return best_result(method, features, SIGMAS_SQUARED, pair, seed, model=Ridge())


def best_result(
    method: str,
    kernel: Kernel,
    widths: Sequence[float],
    pair: Pair,
    seed: int,
    width_name: str = "sigma_squared",
    model: KernelRidge | Ridge = KernelRidge(kernel="precomputed"),
) -> Result:
    """Score least squares with the width and the ridge that cross-validation chooses."""
    searches = {w: cross_validated(model, RIDGES, kernel(w).train, pair, seed) for w in widths}
    width = max(widths, key=lambda width: searches[width].best_score_)
    return tested(method, searches[width], kernel(width).test, pair, **{width_name: width})


@dataclass
class Convergence:
    """The course of a Richardson iteration. Item i of each list is the state after i + 1 steps."""

    sigma_squared: float
    step_size: float
    residuals: list[float]  # |K a - y| / |y|
    test_accuracies: list[float]


def richardson_steps(
    matrix: Floats, targets: NDArray[np.int64], step_size: float
) -> Iterator[tuple[Floats, Floats]]:
    """Yield ever better solutions of `matrix @ weights = targets`, each with its residual."""
    weights = np.zeros(len(targets))
    residual = weights - targets
    while True:
        weights = weights - step_size * residual
        residual = matrix @ weights - targets
        yield weights, residual


def richardson(
    kernel: Kernel, sigma_squared: float, pair: Pair, step_size: float | None = None
) -> Convergence:
    """Solve kernel least squares by Richardson iteration, with no ridge, and score every step.

    The default step is half of the largest that converges: 1 over the largest eigenvalue.
    """
    (train, test), signs = kernel(sigma_squared), pair.train.signs
    if step_size is None:
        (largest,), _ = eigsh(train, k=1, v0=np.ones(len(train)), tol=1e-3)
        step_size = 1 / float(largest)
    steps = richardson_steps(train, signs, step_size)
    weights, residuals = zip(*islice(steps, STEPS), strict=True)
    return Convergence(
        sigma_squared,
        step_size,
        (np.linalg.norm(residuals, axis=1) / np.linalg.norm(signs)).tolist(),
        [accuracy(pair.test.signs, outputs) for outputs in np.array(weights) @ test.T],
    )
