"""Expectation-maximisation for a mixture of Gaussians, on a CPU or CUDA and in bounded memory.

Images are taken a chunk at a time, and only sums are kept. With full covariances almost every
responsibility is negligible. One float32 matrix product finds the pairs of an image and a
component that may matter, and only those are computed, from differences, which stay accurate.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

PAIRS_AT_ONCE = 2**23
PRODUCTS_AT_ONCE = 2**20
# A component is passed over when an image's best one is more likely by exp of this.
NEGLIGIBLE = 14.0
# A generous multiple of float32's precision, for the rounding in the screening product.
ROUNDING = 1e-6
EMPTY = 1e-12


@dataclass
class Mixture:
    """The parameters of a mixture of K Gaussians, in float64."""

    weights: Tensor  # (K,)
    means: Tensor  # (K, D)
    covariances: Tensor  # (K, D, D), or (K, D) when diagonal


def from_clusters(
    x: Tensor, clusters: Tensor, centres: Tensor, full: bool, ridge: float
) -> Mixture:
    """Build the mixture whose responsibilities are these hard clusters."""
    moments, rows = _Moments(centres.double(), full), _rows(centres)
    for chunk, chosen in zip(x.split(rows), clusters.split(rows), strict=True):
        moments.add(chunk, F.one_hot(chosen, len(centres)).float())
    return moments.mixture(ridge)


def step(x: Tensor, mixture: Mixture, ridge: float) -> tuple[Mixture, float]:
    """Take one step of EM. Return the next mixture, and this one's mean log-likelihood."""
    densities = log_joint_of(mixture)
    moments = _Moments(mixture.means, mixture.covariances.ndim == 3)
    total = 0.0
    for chunk in x.split(_rows(mixture.means)):
        log_joint = densities(chunk)
        responsibilities = log_joint.softmax(1)
        total += float((log_joint.amax(1) - responsibilities.amax(1).log()).double().sum())
        moments.add(chunk, responsibilities)
    return moments.mixture(ridge), total / len(x)


def log_joint_of(mixture: Mixture) -> "_Full | _Diagonal":
    """Build the function from (N, D) to log(weight * density), (N, K).

    Its negligible entries may be -inf.
    """
    return _Full(mixture) if mixture.covariances.ndim == 3 else _Diagonal(mixture)


def _rows(means: Tensor) -> int:
    """Return how many images make one chunk."""
    return max(1, PAIRS_AT_ONCE // max(means.shape[0], 2 * means.shape[1]))


def _rows_by_component(chosen: Tensor) -> tuple[Tensor, ...]:
    """List, for each column of a boolean (N, K), the rows that are set."""
    rows, components = chosen.nonzero(as_tuple=True)
    counts = torch.bincount(components, minlength=chosen.shape[1])
    return rows[components.int().argsort(stable=True)].split(counts.tolist())


def _log_scale(mixture: Mixture, log_determinant: Tensor) -> Tensor:
    width = mixture.means.shape[1]
    return mixture.weights.log() - (log_determinant + width * math.log(2 * math.pi)) / 2


class _Diagonal:
    """The log joint under diagonal covariances, as one matrix product."""

    def __init__(self, mixture: Mixture) -> None:
        self.origin = mixture.weights @ mixture.means
        means, precisions = mixture.means - self.origin, 1 / mixture.covariances
        self.coefficients = torch.cat([means * precisions, -precisions / 2], dim=1).T
        self.constant = _log_scale(mixture, mixture.covariances.log().sum(1))
        self.constant -= (means.square() * precisions).sum(1) / 2

    def __call__(self, x: Tensor) -> Tensor:
        x = x - self.origin
        return torch.addmm(self.constant, torch.cat([x, x * x], dim=1), self.coefficients)


class _Full:
    """The log joint under full covariances, computed only for the pairs that may matter."""

    def __init__(self, mixture: Mixture) -> None:
        width = mixture.means.shape[1]
        factor = torch.linalg.cholesky(mixture.covariances)
        identity = torch.eye(width).to(factor)
        whiten = torch.linalg.solve_triangular(factor, identity, upper=False).mT  # (K, D, D)
        log_scale = _log_scale(mixture, 2 * factor.diagonal(dim1=1, dim2=2).log().sum(1))
        self.means = mixture.means.float()
        self.whiten, self.log_scale = whiten.float(), log_scale.float()

        # The log joint as a quadratic form in y = (x - origin, unit).
        origin = mixture.weights @ mixture.means
        offsets = mixture.means - origin
        variance = offsets.square().sum(1) + mixture.covariances.diagonal(dim1=1, dim2=2).sum(1)
        self.origin, self.unit = origin.float(), float(mixture.weights @ variance) ** 0.5
        affine = torch.cat([whiten, -offsets[:, None] @ whiten / self.unit], dim=1)
        form = -affine @ affine.mT / 2
        form[:, -1, -1] += log_scale / self.unit**2
        # Rounding errs by less than `slack` |y|^2; adding that makes the product an upper bound.
        slack = ROUNDING * form.flatten(1).norm(dim=1)
        form.diagonal(dim1=1, dim2=2).add_(slack[:, None])
        self.slack, self.coefficients = slack.float(), _fold_symmetric(form).float()

    def __call__(self, x: Tensor) -> Tensor:
        log_joint = x.new_full((len(x), len(self.means)), -math.inf)
        if not len(x):
            return log_joint
        for k, rows in enumerate(_rows_by_component(self._may_matter(x))):
            whitened = (x.index_select(0, rows) - self.means[k]) @ self.whiten[k]
            log_joint[rows, k] = self.log_scale[k] - whitened.square_().sum(1) / 2
        return log_joint

    def _may_matter(self, x: Tensor) -> Tensor:
        y = torch.cat([x - self.origin, x.new_full((len(x), 1), self.unit)], dim=1)
        upper = x.new_empty(len(x), len(self.means))
        size = max(64, PRODUCTS_AT_ONCE // self.coefficients.shape[1])
        for rows, out in zip(y.split(size), upper.split(size), strict=True):
            out.copy_(_linear(_distinct_products(rows), self.coefficients))
        highest, best = upper.max(1)
        at_least = highest - 2 * self.slack[best] * y.square().sum(1)
        return upper >= (at_least - NEGLIGIBLE)[:, None]


def _distinct_products(y: Tensor) -> Tensor:
    """Multiply each pair of a row's entries once, which is half the work of all products.

    The products are y_i y_(i+s) around a circle, for s up to half of it.
    """
    width = y.shape[1]
    shifted = torch.cat([y, y[:, : width // 2]], dim=1).unfold(1, width, 1)
    # Left to itself, the product would take the windows' strides, and need a copy.
    return torch.mul(shifted, y[:, None], out=y.new_empty(shifted.shape)).flatten(1)


def _linear(x: Tensor, weight: Tensor) -> Tensor:
    """Multiply `x` by the transpose of `weight`.

    A CPU takes it as a 1x1 convolution, since oneDNN is twice as fast as MKL on AMD's.
    """
    if x.device.type != "cpu":
        return F.linear(x, weight)
    return F.conv2d(x[None, :, None].permute(0, 3, 1, 2), weight[:, :, None, None])[0, :, :, 0].T


def _fold_symmetric(form: Tensor) -> Tensor:
    """Compute the coefficients of `_distinct_products` in y' form y, (K, products)."""
    width = form.shape[1]
    i = torch.arange(width, device=form.device)
    shift = i[: width // 2 + 1, None]
    listed_both_ways = (2 * shift) % width == 0
    return (form[:, i, (i + shift) % width] * torch.where(listed_both_ways, 1, 2)).flatten(1)


class _Moments:
    """Weighted sums of points and their squares, taken around the last means for accuracy."""

    def __init__(self, centres: Tensor, full: bool) -> None:
        components, width = centres.shape
        self.centres, self.full = centres, full
        if not full:  # one shared centre keeps the sums matrix products; float64 bears it
            self.centres = centres.mean(0).expand_as(centres)
        self.counts = centres.new_full((components,), EMPTY)
        self.first = centres.new_zeros(components, width)
        self.second = centres.new_zeros((components, width, width) if full else centres.shape)

    def add(self, x: Tensor, responsibilities: Tensor) -> None:
        if not self.full:
            x, shares = x - self.centres[0], responsibilities.T.double()
            self.counts += shares.sum(1)
            self.first.addmm_(shares, x)
            self.second.addmm_(shares, x * x)
            return
        for k, rows in enumerate(_rows_by_component(responsibilities > math.exp(-NEGLIGIBLE))):
            shares = responsibilities[rows, k].double()
            differences = x.index_select(0, rows).double().sub_(self.centres[k])
            weighted = differences * shares[:, None]
            self.counts[k] += shares.sum()
            self.first[k] += weighted.sum(0)
            self.second[k].addmm_(weighted.T, differences)

    def mixture(self, ridge: float) -> Mixture:
        """Turn the sums into a mixture. An empty component keeps a tiny weight and `ridge`."""
        shift = self.first / self.counts[:, None]
        if self.full:
            covariances = self.second / self.counts[:, None, None]
            covariances -= shift[:, :, None] * shift[:, None]
            covariances.diagonal(dim1=1, dim2=2).add_(ridge)
        else:
            covariances = (self.second / self.counts[:, None] - shift.square()).clamp_min(0) + ridge
        return Mixture(self.counts / self.counts.sum(), self.centres + shift, covariances)
