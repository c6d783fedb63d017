"""The object capsule autoencoder: parts to objects (eq. 9), and their votes (eq. 10 to 13)."""

import math
from dataclasses import dataclass
from typing import cast

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from lightning_modules.scae import poses
from lightning_modules.scae.layers import StackedLinear, add_noise, mlp
from lightning_modules.scae.settings import ObjectSettings
from lightning_modules.scae.vote_kernel import fused_distances

# The weight and the density of the component that takes the parts no object explains.
DUMMY = 0.01

# Added to each input's variance, so that a part that never moves is not magnified into noise.
LEAST_VARIANCE = 1e-3

TINY = 1e-8


@dataclass
class Codes:
    """The objects' codes, whose last affine map may be left for their reader to fold in."""

    values: Tensor  # (B, K, width)
    last_map: Tensor | None = None  # (width + 1, code_size): its weight, and then its bias

    def through(self, layer: StackedLinear) -> Tensor:
        """Apply each object's own linear layer to its code: (K, B, out)."""
        values = self.values.transpose(0, 1)
        if self.last_map is None:
            return layer(values)
        assert layer.bias is not None
        folded = torch.bmm(self.last_map.expand(len(values), -1, -1), layer.weight)
        return torch.baddbmm(folded[:, -1:] + layer.bias, values, folded[:, :-1])


class SelfAttentionBlock(nn.Module):
    """One head of attention and an MLP, each with a residual and layer norm."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.query_key_value = nn.Linear(width, 3 * width)
        self.output = nn.Linear(width, width)
        self.first_norm, self.second_norm = nn.LayerNorm(width), nn.LayerNorm(width)
        self.mlp = mlp(width, 2 * width, width)

    def forward(self, parts: Tensor, presence: Tensor, mask: Tensor) -> Tensor:
        queries, keys, values = self.query_key_value(parts).chunk(3, dim=-1)
        logits = torch.baddbmm(mask, queries, keys.mT, alpha=keys.shape[-1] ** -0.5)
        parts = parts + self.output(logits.softmax(-1) @ values)
        parts = self.first_norm(parts * presence.unsqueeze(-1))
        return self.second_norm(parts + self.mlp(parts))


class SetTransformer(nn.Module):
    """The published object encoder: a set transformer (Lee et al. 2019)."""

    def __init__(self, inputs: int, parts: int, objects: int, settings: ObjectSettings) -> None:
        super().__init__()
        self.hard_mask, width, outputs = settings.hard_mask, settings.width, settings.code_size
        self.input = nn.Linear(inputs, width)
        self.part_embeddings = (
            nn.Parameter(torch.randn(parts, width)) if settings.part_embeddings else None
        )
        self.blocks = nn.ModuleList(SelfAttentionBlock(width) for _ in range(settings.blocks))
        self.widen = nn.Linear(width, outputs)
        seeds = nn.init.xavier_uniform_(torch.empty(objects, outputs), gain=settings.query_scale)
        self.seeds = nn.Parameter(seeds)
        self.query, self.value, self.output = (nn.Linear(outputs, outputs) for _ in range(3))
        self.key = nn.Linear(outputs, outputs, bias=False)  # a softmax would cancel a bias
        self.norm = nn.BatchNorm1d(objects * outputs, affine=False) if settings.batch_norm else None

    def forward(self, parts: Tensor, presence: Tensor) -> Codes:
        """Encode parts, (B, M, inputs), of this presence, (B, M), as the objects' codes."""
        mask = self.attention_mask(presence)
        embeddings: Tensor | None = self.part_embeddings
        if self.hard_mask and parts.is_cpu:  # on a GPU, counting would wait for the device
            # Only the parts that tie as the most present are attended to, so no other matters.
            tied = mask.shape[-1] - int((mask < 0).sum(-1).min())
            mask, kept = mask.topk(tied)
            parts, presence = parts.take_along_dim(kept.mT, 1), presence.gather(1, kept[:, 0])
            embeddings = None if embeddings is None else embeddings[kept[:, 0]]
        parts = self.input(parts) if embeddings is None else self.input(parts) + embeddings
        for block in self.blocks:
            parts = block(parts, presence, mask)

        # Keys and values are linear in the narrow `parts`, so the wide layers fold, exactly,
        # into two small matrices that the whole batch shares.
        widen = self.widen.weight
        queries = self.query(self.seeds) @ self.key.weight @ widen * len(widen) ** -0.5
        pooled = (queries @ parts.mT + mask).softmax(-1) @ parts
        weight = self.output.weight @ (self.value.weight @ widen)
        bias = self.output(self.value(self.widen.bias))
        if self.norm is None:
            return Codes(pooled, torch.cat([weight.T, bias[None]]))
        codes = F.linear(pooled, weight, bias)
        return Codes(self.norm(codes.flatten(1)).view_as(codes))

    def attention_mask(self, presence: Tensor) -> Tensor:
        """Compute what is added to the logit of attending to each part, (B, 1, M)."""
        mask = (presence - 1) * 1e32 if self.hard_mask else presence.clamp_min(1e-16).log()
        # Measured from the most present part, so that half precision keeps one logit finite.
        return (mask - mask.amax(-1, keepdim=True)).unsqueeze(1)


class LinearEncoder(nn.Module):
    """An object encoder of one linear map, which is too plain to learn images by heart.

    A part keeps its place in the list, so one matrix can read them all.
    """

    def __init__(self, inputs: int, parts: int, objects: int, settings: ObjectSettings) -> None:
        super().__init__()
        self.objects, outputs = objects, settings.code_size
        self.layers = nn.Sequential(
            nn.Flatten(),
            nn.BatchNorm1d(parts * inputs, LEAST_VARIANCE, affine=False),
            nn.Linear(parts * inputs, outputs, bias=False),
            nn.BatchNorm1d(outputs, affine=False),
        )

    def forward(self, parts: Tensor, presence: Tensor) -> Codes:
        """Encode parts, (B, M, inputs), as one code for all objects. They hold `presence`."""
        return Codes(self.layers(parts).unsqueeze(1).expand(-1, self.objects, -1))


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
        joint = self.joint(normalise)
        per_part = joint.logsumexp(0)
        posterior_mass = (joint[:-1] - per_part).exp().mean(-1).T
        return (presence * per_part).sum(-1).mean(), posterior_mass

    def joint(self, normalise: bool) -> Tensor:
        """Compute the log of each vote's weighted density, and the dummy's: (K + 1, B, M)."""
        exponent = -0.5 * self.distance / self.scale.square()
        log_density = exponent - 6 * self.scale.log() - 3 * math.log(2 * math.pi)
        log_weight = self.log_presence
        if normalise:
            log_weight = log_weight - log_weight.logsumexp((0, 2), keepdim=True)
        joint = log_weight + log_density  # (K, B, M)
        return torch.cat([joint, torch.full_like(joint[:1], 2 * math.log(DUMMY))])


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

    def vote(self, objects: Objects, pose: Tensor, fused: bool = False) -> Votes:
        """Let each object vote for each part, and compare the votes with `pose`, (6, B, M)."""
        compare = self._fused_distances if fused else self._distances
        distance, deformation = compare(objects.hidden, pose)
        raw_scale = self.scales(objects.hidden).to(self.static_poses.dtype)
        scale = F.softplus(raw_scale + 0.5) + self.smallest_scale
        return Votes(distance, scale, objects.log_vote_presence, deformation.square().sum())

    def voted_poses(self, hidden: Tensor) -> tuple[Tensor, Tensor]:
        """Compute each vote's pose, (6, K, B, M), and the deformations."""
        raw_pose = self.object_pose(hidden).to(self.static_poses.dtype)
        deformation = self.deformations(hidden).to(self.static_poses.dtype)
        deformation = deformation.unflatten(-1, (6, -1)).permute(2, 0, 1, 3).contiguous()
        object_pose = poses.from_raw(raw_pose.permute(2, 0, 1).unsqueeze(-1).contiguous())
        voted = poses.compose(object_pose, poses.from_raw(self.static_poses + deformation))
        return voted, deformation

    def _distances(self, hidden: Tensor, pose: Tensor) -> tuple[Tensor, Tensor]:
        """Compute each vote's squared distance from its part's pose, and the deformations."""
        voted, deformation = self.voted_poses(hidden)
        return (voted - pose.unsqueeze(1)).square().sum(0), deformation

    def _fused_distances(self, hidden: Tensor, pose: Tensor) -> tuple[Tensor, Tensor]:
        """Compute `_distances` by the CPU kernel. `pose` gets no gradient."""
        deformation = (self.deformations.weight.mT @ hidden.mT).float().unflatten(1, (6, -1))
        object_pose = poses.from_raw(self.object_pose(hidden).float().permute(2, 0, 1).contiguous())
        raw = deformation + self.static_poses.permute(1, 0, 3, 2)
        distance = fused_distances(raw, object_pose.transpose(0, 1), pose.permute(2, 0, 1))
        return distance.mT.contiguous(), deformation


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
