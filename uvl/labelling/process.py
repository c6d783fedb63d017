"""A Gaussian process on the logits of the classes, in which answers are the evidence.

Each picture's logits are the log of its prior, plus a smooth function of its features. The function
is the most probable one, given the answers (Rasmussen and Williams 2006, section 3.5).
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import cholesky, solve_triangular
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

from clustering.neighbours.search import Indices, Points
from clustering.space import by_blocks

MOST_FITTED, ITERATIONS = 1500, 100
WIDE, NARROW = 0.6, 0.1  # in cosines
FLOOR = 0.01  # the prior of a class that nothing speaks for


class Kernel(NamedTuple):
    """How far an answer reaches, as the variances of the changes that it brings to the logits."""

    wide: float  # a change of the rule, for all pictures of its kind
    narrow: float  # one for its close neighbours
    alone: float  # an exception, or a slip
    words: float  # of the weight of the classes' own names
    sharpness: float = 0  # of the prior, which answers may show to be too sure, or too unsure


class Evidence(NamedTuple):
    """The answered pictures, and their classes' numbers."""

    pictures: Indices
    classes: Indices

    def only(self, chosen: Indices | NDArray[np.bool_]) -> "Evidence":
        return Evidence(self.pictures[chosen], self.classes[chosen])


def posterior(
    points: Points,
    prior: Points,
    words: Points,
    evidence: Evidence,
    kernel: Kernel,
) -> Points:
    """Each picture's probabilities, (N, K), once the answers are heard.

    Args:
        points: The pictures' places, (N, D), of length 1.
        prior: Their probabilities before, (N, K).
        words: Logits, (N, K), that may or may not tell of the classes. The answers weigh them.
    """
    if not len(evidence.pictures):
        return prior
    means, (known, classes) = np.log(prior + np.float32(FLOOR)), _fitted(evidence, prior)

    def covariances(rows: slice | Indices) -> Points:
        cosines = points[rows] @ points[known].T - 1
        both = kernel.wide * np.exp(cosines / WIDE) + kernel.narrow * np.exp(cosines / NARROW)
        return both.astype(np.float32, copy=False)

    among = covariances(known) + kernel.alone * np.eye(len(known), dtype=np.float32)
    factor = cholesky(among, lower=True)
    trends = np.stack([words * kernel.words**0.5, means * kernel.sharpness**0.5], -1, dtype="f")
    whitened, slopes = _most_probable(factor, means[known], trends[known], classes)
    weights = solve_triangular(factor.T, whitened)
    changes = by_blocks(len(points), lambda rows: covariances(rows) @ weights)
    found = softmax(means + trends @ slopes + changes, 1)
    found = (found + prior - softmax(means, 1)).clip(0)  # so that the floor alone moves nothing
    return found / found.sum(1, keepdims=True)


def _fitted(evidence: Evidence, prior: Points) -> Evidence:
    """Thin out very many answers. Each class keeps as many, and first those that surprise."""
    pictures, classes = evidence
    order = np.lexsort((prior[pictures].argmax(1) == classes, classes))
    ranks = np.arange(len(order)) - np.searchsorted(classes[order], classes[order])
    kept = np.sort(order[np.argsort(ranks, kind="stable")[:MOST_FITTED]])
    return evidence.only(kept)


def _most_probable(
    factor: Points, means: Points, trends: Points, classes: Indices
) -> tuple[Points, Points]:
    """Minimise the cross-entropy, over the function's whitened values and the trends' slopes."""
    targets = np.eye(means.shape[1], dtype=np.float32)[classes]

    def parts(values: np.ndarray) -> tuple[Points, Points]:
        whitened, slopes = np.split(values.astype(np.float32), [means.size])
        return whitened.reshape(means.shape), slopes

    def loss(values: np.ndarray) -> tuple[float, np.ndarray]:
        whitened, slopes = parts(values)
        logs = log_softmax(means + trends @ slopes + factor @ whitened, 1)
        errors = np.exp(logs) - targets
        gradient = np.r_[(factor.T @ errors).ravel(), np.tensordot(errors, trends)] + values
        return values @ values / 2 - (logs * targets).sum(dtype=float), gradient

    options = {"maxiter": ITERATIONS, "ftol": 1e-5, "maxcor": 6}
    start = np.zeros(means.size + trends.shape[-1])
    return parts(minimize(loss, start, method="L-BFGS-B", jac=True, options=options).x)
