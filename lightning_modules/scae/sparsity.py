"""The terms that make objects specialise: few in an image, and all in use over a batch."""

import torch
from torch import Tensor

TINY = 1e-8


def prior_sparsity(
    presence: Tensor, classes: int, per_image: float | None = None
) -> dict[str, Tensor]:
    """`presence` is each object's prior presence, (B, K)."""
    images, objects = presence.shape
    return {
        "prior_within": (presence.sum(1) - (per_image or objects / classes)).square().mean(),
        "prior_between": (presence.sum(0) - images / classes).square().mean(),
    }


def posterior_sparsity(mass: Tensor) -> dict[str, Tensor]:
    """`mass` is each object's mean responsibility for the parts, (B, K)."""
    return {"posterior_within": _entropy(mass).mean(), "posterior_between": -_entropy(mass.sum(0))}


def squared_logits(logits: Tensor) -> Tensor:
    """(K, B, 1 + M). An object's M votes together count as much as its own presence."""
    squares = logits.square()
    return (squares[..., 0] + squares[..., 1:].mean(-1)).sum(0).mean()


def _entropy(mass: Tensor) -> Tensor:
    shares = mass / (mass.sum(-1, keepdim=True) + TINY)
    return -(shares * torch.log(shares + TINY)).sum(-1)
