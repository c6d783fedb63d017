"""Kernel least squares by Richardson iteration, which scikit-learn lacks. It has no ridge."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np
from numpy.typing import NDArray
from scipy.sparse.linalg import eigsh

from studies.sevens_nines import article
from studies.sevens_nines.digits import Floats, Pair, accuracy
from studies.sevens_nines.kernels import Kernel
from studies.sevens_nines.scoring import Result

STEPS = 500


@dataclass
class Course:
    """Item i of each list is the state after i + 1 steps."""

    sigma_squared: float
    step_size: float
    residuals: list[float]  # |K a - y| / |y|
    test_accuracies: list[float]


def iterates(
    matrix: Floats, targets: NDArray[np.int64], step_size: float
) -> Iterator[tuple[Floats, Floats]]:
    """Ever better solutions of `matrix @ weights = targets`, each with its residual."""
    weights = np.zeros(len(targets))
    residual = weights - targets
    while True:
        weights = weights - step_size * residual
        residual = matrix @ weights - targets
        yield weights, residual


def follow(
    kernel: Kernel, sigma_squared: float, pair: Pair, step_size: float | None = None
) -> Course:
    """The default step is half of the largest that converges: 1 over the largest eigenvalue."""
    (train, test), signs = kernel(sigma_squared), pair.train.signs
    if step_size is None:
        (largest,), _ = eigsh(train, k=1, v0=np.ones(len(train)), tol=1e-3)
        step_size = 1 / float(largest)
    weights, residuals = zip(*islice(iterates(train, signs, step_size), STEPS), strict=True)
    return Course(
        sigma_squared,
        step_size,
        (np.linalg.norm(residuals, axis=1) / np.linalg.norm(signs)).tolist(),
        [accuracy(pair.test.signs, outputs) for outputs in np.array(weights) @ test.T],
    )


def richardson_results(course: Course) -> Iterator[Result]:
    settings = {"sigma_squared": course.sigma_squared, "step": course.step_size}
    for steps in article.RICHARDSON_STEPS:
        yield Result(f"richardson_{steps}", course.test_accuracies[steps - 1], settings=settings)
