"""The object decoder (eq. 10, 11), the parts' likelihood (eq. 12, 13), and the sparsity terms."""

import math
from dataclasses import dataclass
from typing import cast

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from lightning_modules.scae import poses
from lightning_modules.scae.layers import Codes, StackedLinear, add_noise
from lightning_modules.scae.settings import ObjectSettings
from lightning_modules.scae.vote_kernel import fused_distances

# The weight and the density of the component that takes the parts no object explains.
DUMMY = 0.01

TINY = 1e-8


@dataclass
class Objects:
    """What the object capsules make of a batch, before they vote."""

    hidden: Tensor  # (K, B, hidden), from which the votes are decoded
    log_vote_presence: Tensor  # (K, B, M): log(a_k a_km)
    logits: Tensor  # (K, B, 1 + M): of a_k, then of each a_km, before the noise

    @property
    def prior_presence(self) -> Tensor:
        """Each object's largest vote presence, (B, K)."""
        return self.log_vote_presence.max(-1).values.exp().T

    def first(self, images: int) -> "Objects":
        return Objects(*(tensor[:, :images] for tensor in vars(self).values()))


@dataclass
class Votes:
    """What the loss needs of the objects' votes for the poses of the parts."""

    distance: Tensor  # (K, B, M): from each vote to its part's pose, squared
    scale: Tensor  # (K, B, M)
    log_presence: Tensor  # (K, B, M)
    deformation: Tensor  # the sum of all squares

    def log_likelihood(self, presence: Tensor, normalise: bool) -> tuple[Tensor, Tensor]:
        """Compute eq. 13, averaged over images, and each object's posterior mass, (B, K).

        `normalise` divides the weights by eq. 13's sum over all objects and parts.
        """
        exponent = -0.5 * self.distance / self.scale.square()
        log_density = exponent - 6 * self.scale.log() - 3 * math.log(2 * math.pi)
        log_weight = self.log_presence
        if normalise:
            log_weight = log_weight - log_weight.logsumexp((0, 2), keepdim=True)
        joint = log_weight + log_density  # (K, B, M)
        joint = torch.cat([joint, torch.full_like(joint[:1], 2 * math.log(DUMMY))])
        per_part = joint.logsumexp(0)
        posterior_mass = (joint[:-1] - per_part).exp().mean(-1).T
        return (presence * per_part).sum(-1).mean(), posterior_mass


class ObjectDecoder(nn.Module):
    """Decodes each object's code by its own MLPs. Voting is apart, as embedding needs none."""

    def __init__(self, objects: int, parts: int, settings: ObjectSettings) -> None:
        super().__init__()
        inputs, hidden, features = settings.code_size, settings.hidden, settings.features
        self.mlp = nn.Sequential(
            StackedLinear(objects, inputs, hidden),
            nn.ReLU(inplace=True),
            StackedLinear(objects, hidden, features),
            StackedLinear(objects, features, hidden),
            nn.ReLU(inplace=True),
        )
        self.presences = StackedLinear(objects, hidden, 1 + parts)
        self.object_pose = StackedLinear(objects, hidden, 6)
        self.scales = StackedLinear(objects, hidden, parts)
        self.deformations = StackedLinear(objects, hidden, 6 * parts, bias=False)
        self.static_poses = nn.Parameter(0.05 * torch.randn(6, objects, 1, parts))
        self.smallest_scale = settings.smallest_scale

    @torch.no_grad()
    def start_rigid(self) -> None:
        assert self.object_pose.bias is not None
        self.deformations.weight.mul_(0.1)
        self.object_pose.weight.mul_(0.1)
        self.object_pose.bias[..., :2] = 2  # scales of about 0.9

    def forward(self, codes: Codes, noise: float) -> Objects:
        hidden = self.mlp[1:](codes.through(cast(StackedLinear, self.mlp[0])))
        logits = self.presences(hidden).to(self.static_poses.dtype)
        log_presences = F.logsigmoid(add_noise(logits, noise))
        return Objects(hidden, log_presences[..., :1] + log_presences[..., 1:], logits)

    def vote(self, objects: Objects, pose: Tensor) -> Votes:
        """Let each object vote for each part, and compare the votes with `pose`, (6, B, M)."""
        raw_pose, scale, deformation = (
            layer(objects.hidden).to(self.static_poses.dtype)
            for layer in (self.object_pose, self.scales, self.deformations)
        )
        deformation = deformation.unflatten(-1, (6, -1)).permute(2, 0, 1, 3).contiguous()
        object_pose = poses.from_raw(raw_pose.permute(2, 0, 1).unsqueeze(-1).contiguous())
        voted = poses.compose(object_pose, poses.from_raw(self.static_poses + deformation))
        distance = (voted - pose.unsqueeze(1)).square().sum(0)
        return self._votes(objects, distance, scale, deformation)

    def fused_vote(self, objects: Objects, pose: Tensor) -> Votes:
        """Compute `vote` by the CPU kernel. `pose` gets no gradient."""
        hidden = objects.hidden
        deformation = (self.deformations.weight.mT @ hidden.mT).float().unflatten(1, (6, -1))
        object_pose = poses.from_raw(self.object_pose(hidden).float().permute(2, 0, 1).contiguous())
        raw = deformation + self.static_poses.permute(1, 0, 3, 2)
        distance = fused_distances(raw, object_pose.transpose(0, 1), pose.permute(2, 0, 1))
        return self._votes(
            objects, distance.mT.contiguous(), self.scales(hidden).float(), deformation
        )

    def _votes(
        self, objects: Objects, distance: Tensor, raw_scale: Tensor, deformation: Tensor
    ) -> Votes:
        scale = F.softplus(raw_scale + 0.5) + self.smallest_scale
        return Votes(distance, scale, objects.log_vote_presence, deformation.square().sum())


def prior_sparsity(
    presence: Tensor, classes: int, per_image: float | None = None
) -> dict[str, Tensor]:
    """Compute the terms that want few objects in an image, and each in a share of the images.

    `presence` is each object's prior presence, (B, K).
    """
    images, objects = presence.shape
    return {
        "prior_within": (presence.sum(1) - (per_image or objects / classes)).square().mean(),
        "prior_between": (presence.sum(0) - images / classes).square().mean(),
    }


def posterior_sparsity(mass: Tensor) -> dict[str, Tensor]:
    """Compute the terms that want an image's mass on few objects, and a batch's on all.

    `mass` is each object's mean responsibility for the parts, (B, K).
    """
    return {"posterior_within": _entropy(mass).mean(), "posterior_between": -_entropy(mass.sum(0))}


def squared_logits(logits: Tensor) -> Tensor:
    """Penalise presence logits, (K, B, 1 + M). An object's M votes count as one logit."""
    squares = logits.square()
    return (squares[..., 0] + squares[..., 1:].mean(-1)).sum(0).mean()


def _entropy(mass: Tensor) -> Tensor:
    shares = mass / (mass.sum(-1, keepdim=True) + TINY)
    return -(shares * torch.log(shares + TINY)).sum(-1)
