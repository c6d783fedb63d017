"""A Gaussian process on the logits of the classes, in which answers are the evidence.

Each picture's logits are the log of its prior, plus a smooth function of its features. The function
is the most probable one, given the answers (Rasmussen and Williams 2006, section 3.5).
"""

from typing import NamedTuple

import numpy as np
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


class Evidence(NamedTuple):
    """The answered pictures, and their classes' numbers."""

    pictures: Indices
    classes: Indices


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
    factor, words = cholesky(among, lower=True), words * np.float32(kernel.words**0.5)
    whitened, weight = _most_probable(factor, means[known], words[known], classes)
    weights = solve_triangular(factor.T, whitened)
    changes = by_blocks(len(points), lambda rows: covariances(rows) @ weights)
    found = softmax(means + weight * words + changes, 1)
    found = (found + prior - softmax(means, 1)).clip(0)  # so that the floor alone moves nothing
    return found / found.sum(1, keepdims=True)


def _fitted(evidence: Evidence, prior: Points) -> Evidence:
    """Thin out very many answers. Each class keeps as many, and first those that surprise."""
    pictures, classes = evidence
    order = np.lexsort((prior[pictures].argmax(1) == classes, classes))
    ranks = np.arange(len(order)) - np.searchsorted(classes[order], classes[order])
    kept = np.sort(order[np.argsort(ranks, kind="stable")[:MOST_FITTED]])
    return Evidence(pictures[kept], classes[kept])


def _most_probable(
    factor: Points, means: Points, words: Points, classes: Indices
) -> tuple[Points, float]:
    """Minimise the cross-entropy, over the function's whitened values and the words' weight."""
    targets = np.eye(means.shape[1], dtype=np.float32)[classes]

    def loss(values: np.ndarray) -> tuple[float, np.ndarray]:
        whitened = values[1:].reshape(means.shape).astype(np.float32)
        logs = log_softmax(means + float(values[0]) * words + factor @ whitened, 1)
        errors = np.exp(logs) - targets
        gradient = np.r_[(errors * words).sum(), (factor.T @ errors).ravel()] + values
        return values @ values / 2 - (logs * targets).sum(dtype=float), gradient

    options = {"maxiter": ITERATIONS, "ftol": 1e-5, "maxcor": 6}
    found = minimize(loss, np.zeros(1 + means.size), method="L-BFGS-B", jac=True, options=options).x
    return found[1:].reshape(means.shape).astype(np.float32), float(found[0])
