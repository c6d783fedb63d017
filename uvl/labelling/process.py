"""A Gaussian process on the logits of the classes, in which answers are the evidence.

Each picture's logits are the log of its prior, plus a smooth function of its features. The function
is the most probable one, given the answers (Rasmussen and Williams 2006, section 3.5).
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import cholesky, solve_triangular
from scipy.optimize import minimize
from scipy.special import entr, log_softmax, softmax

from clustering.neighbours.search import Indices, Points
from clustering.space import by_blocks

MOST_FITTED, ITERATIONS = 1500, 100


class Kernel(NamedTuple):
    """How far an answer reaches. The first five are variances of the logits."""

    wide: float = 1.0  # a change of the rule, where the prior is sure
    unsure: float = 40.0  # the same, where the prior says nothing
    narrow: float = 4.0  # a change for a picture's close neighbours
    alone: float = 4.0  # an exception, or a slip
    words: float = 0.02  # of the weight of the classes' own names
    cluster: float = 0.1  # the share of the wide change that a whole cluster has in common
    wide_width: float = 1.0  # in cosines
    narrow_width: float = 0.15
    floor: float = 0.01  # the prior of a class that nothing speaks for


class Evidence(NamedTuple):
    """The answered pictures, and their classes' numbers."""

    pictures: Indices
    classes: Indices


def posterior(
    points: Points,
    clusters: Indices,
    prior: Points,
    words: Points,
    evidence: Evidence,
    kernel: Kernel,
) -> Points:
    """Each picture's probabilities, (N, K), once the answers are heard.

    Args:
        points: The pictures' places, (N, D), of length 1.
        clusters: Their clusters, (N,).
        prior: Their probabilities before, (N, K).
        words: Logits, (N, K), that may or may not tell of the classes. The answers weigh them.
    """
    means = np.log(prior + np.float32(kernel.floor))
    if not len(evidence.pictures):
        return prior
    known, classes = _fitted(evidence, prior)
    ignorance = entr(prior).sum(1) / np.log(max(prior.shape[1] - 1, 2))
    scales = np.sqrt(kernel.wide + kernel.unsure * ignorance.clip(max=1) ** 2).astype(np.float32)

    def covariances(rows: slice | Indices) -> Points:
        distances = points[rows] @ points[known].T - 1
        wide = np.exp(distances / kernel.wide_width)
        wide += np.float32(kernel.cluster) * (clusters[rows, None] == clusters[known])
        wide *= scales[rows, None] * scales[known]
        return wide + kernel.narrow * np.exp(distances / kernel.narrow_width)

    among = covariances(known) + kernel.alone * np.eye(len(known), dtype=np.float32)
    factor, words = cholesky(among, lower=True), words * np.float32(kernel.words**0.5)
    whitened, weight = _most_probable(factor, means[known], words[known], classes)
    weights = solve_triangular(factor.T, whitened)
    changes = by_blocks(len(points), lambda rows: covariances(rows) @ weights)
    return softmax(means + weight * words + changes, 1)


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
