"""A scene of placed templates, and the likelihood of images under it in plain PyTorch."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from lightning_modules.scae import poses

SMALLEST_WEIGHT = 1e-30


@dataclass
class Scene:
    """M templates placed over a background: a mixture of Gaussians for each pixel and channel.

    `templates` and `masks` have a first dimension of 1 when all images share them.
    """

    templates: Tensor  # (1 or B, M, C, h, w) in [0, 1]
    masks: Tensor  # (1 or B, M, h, w)
    masks_are_alpha: bool  # a part weighs presence * mask (eq. 7), or else presence * exp(mask)
    colours: Tensor  # (B, M, C) in [0, 1]
    pose: Tensor  # (6, B, M)
    presence: Tensor  # (B, M)
    background: Tensor  # (C,) in [0, 1]
    background_logit: Tensor  # (), at least 0
    sigma: float


def mixture(scene: Scene, height: int, width: int) -> tuple[Tensor, Tensor]:
    """Compute eq. 6 and 7: means, (B, M + 1, C, H, W), and log weights, (B, M + 1, 1, H, W)."""
    batch, parts, channels = scene.colours.shape
    maps = torch.cat([scene.templates, scene.masks.unsqueeze(2)], dim=2)
    maps = maps.expand(batch, -1, -1, -1, -1).flatten(0, 1)
    to_template = poses.invert(scene.pose).permute(1, 2, 0).reshape(-1, 2, 3)
    grid = F.affine_grid(to_template, [len(maps), 1, height, width], align_corners=False)
    placed = F.grid_sample(maps, grid, align_corners=False).unflatten(0, (batch, parts))
    templates, masks = placed.split([channels, 1], dim=2)

    means = scene.colours[..., None, None] * templates
    logits = safe_log(masks) if scene.masks_are_alpha else masks
    logits = logits + safe_log(scene.presence)[..., None, None, None]
    background = scene.background[:, None, None].expand(batch, 1, channels, height, width)
    background_logit = scene.background_logit.expand(batch, 1, 1, height, width)
    log_weights = torch.cat([logits, background_logit], 1).log_softmax(1)
    return torch.cat([means, background], 1), log_weights


def dense_log_likelihood(scene: Scene, images: Tensor) -> Tensor:
    """Compute eq. 8, summed over pixels and averaged over images, on any device."""
    means, log_weights = mixture(scene, *images.shape[-2:])
    log_densities = -0.5 * ((images.unsqueeze(1) - means) / scene.sigma).square()
    per_pixel = (log_weights + log_densities).logsumexp(1) - log_normaliser(scene.sigma)
    return per_pixel.sum() / len(images)


def reconstruct(scene: Scene, height: int, width: int) -> Tensor:
    """Compute each pixel's expected value, (B, C, H, W)."""
    means, log_weights = mixture(scene, height, width)
    return (log_weights.exp() * means).sum(1)


def log_normaliser(sigma: float) -> float:
    return math.log(sigma * math.sqrt(2 * math.pi))


def safe_log(weights: Tensor) -> Tensor:
    return weights.clamp_min(SMALLEST_WEIGHT).log()
