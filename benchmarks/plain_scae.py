"""The published SCAE as one would first write it in PyTorch, on the weights of ours.

It is the benchmark's peer, and the tests hold its loss and gradients equal to ours.
"""

import math

import torch
from torch import Tensor
from torch.distributions import Normal
from torch.nn import functional as F

from lightning_modules.scae import SCAE
from lightning_modules.scae.object_capsules import SetTransformer


def plain_losses(model: SCAE, images: Tensor) -> dict[str, Tensor]:
    """Return the published loss terms, weighted, for images that are already on the canvas."""
    noise = model.presence_noise
    pose, presence, features = _encode_parts(model, images, noise)
    templates, image_likelihood = _decode_parts(model, images, pose, presence, features)
    flat_pose, presence = pose[..., :2, :].flatten(-2).detach(), presence.detach()
    described = [flat_pose, 1 - presence[..., None], features, templates.detach().flatten(2)]
    codes = _encode_objects(model, torch.cat(described, -1), presence)
    votes, scales, vote_presence, deformations = _decode_objects(model, codes, noise)

    log_density = Normal(votes, scales[..., None]).log_prob(flat_pose[:, None]).sum(-1)  # (B, K, M)
    weights = vote_presence
    if model.object_settings.normalise_votes:
        weights = weights / weights.sum((1, 2), keepdim=True)
    dummy = torch.full_like(log_density[:, :1], math.log(0.01 * 0.01))
    joint = torch.cat([weights.log() + log_density, dummy], dim=1)
    mass, prior = joint.softmax(1)[:, :-1].mean(-1), vote_presence.amax(-1)
    within, between = mass / mass.sum(1, keepdim=True), mass.sum(0) / mass.sum()
    terms = {
        "image_likelihood": -image_likelihood,
        "part_likelihood": -(presence * joint.logsumexp(1)).sum(1).mean(),
        "deformation": deformations.square().sum() / 2 / len(images),
        "prior_within": (prior.sum(1) - prior.shape[1] / model.classes).square().mean(),
        "prior_between": (prior.sum(0) - len(prior) / model.classes).square().mean(),
        "posterior_within": -(within * (within + 1e-8).log()).sum(1).mean(),
        "posterior_between": (between * (between + 1e-8).log()).sum(),
    }
    return {name: getattr(model.weights, name) * term for name, term in terms.items()}


def _matrix(raw: Tensor) -> Tensor:
    """Turn raw pose outputs, (..., 6), into affine matrices, (..., 3, 3)."""
    scale_x, scale_y = (raw[..., :2].sigmoid() + 0.01).unbind(-1)
    angle = 2 * math.pi * raw[..., 2]
    shear, x, y = (5 * raw[..., 3:]).tanh().unbind(-1)
    one, zero, cos, sin = torch.ones_like(x), torch.zeros_like(x), angle.cos(), angle.sin()
    sheared, scaled, rotated = (
        torch.stack([*top_rows, zero, zero, one], -1).unflatten(-1, (3, 3))
        for top_rows in (
            (one, shear, x, zero, one, y),
            (scale_x, zero, zero, zero, scale_y, zero),
            (cos, -sin, zero, sin, cos, zero),
        )
    )
    return sheared @ scaled @ rotated


def _noisy_sigmoid(logits: Tensor, noise: float) -> Tensor:
    return (logits + noise * (2 * torch.rand_like(logits) - 1)).sigmoid()


def _encode_parts(model: SCAE, images: Tensor, noise: float) -> tuple[Tensor, Tensor, Tensor]:
    encoder = model.part_encoder
    maps = encoder.convolutions(images).flatten(2).mT + encoder.position_bias
    values = torch.einsum("bpc,mco->bpmo", maps, encoder.outputs.weight)
    values = values + encoder.outputs.get_parameter("bias")[:, 0]
    pooled = (encoder.attention(maps).softmax(1)[..., None] * values).sum(1)
    return _matrix(pooled[..., :6]), _noisy_sigmoid(pooled[..., 6], noise), pooled[..., 7:]


def _decode_parts(
    model: SCAE, images: Tensor, pose: Tensor, presence: Tensor, features: Tensor
) -> tuple[Tensor, Tensor]:
    decoder, (batch, channels, height, width) = model.part_decoder, images.shape
    templates = (
        decoder.colour(features).sigmoid()[..., None, None] * decoder.template_logits.sigmoid()
    )
    maps = torch.cat([templates, decoder.mask_logits[:, None].expand(batch, -1, -1, -1, -1)], 2)
    inverse = pose.inverse()[..., :2, :].flatten(0, 1)
    grid = F.affine_grid(inverse, [len(inverse), 1, height, width], align_corners=False)
    placed = F.grid_sample(maps.flatten(0, 1), grid, align_corners=False).unflatten(0, (batch, -1))

    level = decoder.background_level.sigmoid()[:, None, None].expand(batch, 1, -1, height, width)
    means = torch.cat([placed[:, :, :channels], level], 1)
    logits = placed[:, :, channels:] + presence.log()[..., None, None, None]
    logits = torch.cat([logits, F.softplus(decoder.background_logit).expand_as(logits[:, :1])], 1)
    log_density = Normal(means, decoder.sigma, validate_args=False).log_prob(images[:, None])
    return templates, (logits.log_softmax(1) + log_density).logsumexp(1).sum() / batch


def _encode_objects(model: SCAE, parts: Tensor, presence: Tensor) -> Tensor:
    encoder = model.object_encoder
    assert isinstance(encoder, SetTransformer)
    mask = (-(1 - presence) * 1e32 if encoder.hard_mask else presence.log())[:, None]

    def attend(queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        return (queries @ keys.mT / math.sqrt(keys.shape[-1]) + mask).softmax(-1) @ values

    parts = encoder.input(parts)
    for block in encoder.blocks:
        layers = dict(block.named_children())
        parts = parts + layers["output"](attend(*layers["query_key_value"](parts).chunk(3, -1)))
        parts = layers["first_norm"](parts * presence[..., None])
        parts = layers["second_norm"](parts + layers["mlp"](parts))
    wide = encoder.widen(parts)
    return encoder.output(
        attend(encoder.query(encoder.seeds), encoder.key(wide), encoder.value(wide))
    )


def _decode_objects(model: SCAE, codes: Tensor, noise: float) -> list[Tensor]:
    """Return votes (B, K, M, 6), their scales and presences (B, K, M), and the deformations."""
    stacked = dict(model.object_decoder.named_parameters())
    static_poses = stacked.pop("static_poses")[:, :, 0].permute(1, 2, 0)
    per_object = {name: weights.unbind() for name, weights in stacked.items()}

    def linear(name: str, k: int, inputs: Tensor) -> Tensor:
        bias = per_object[f"{name}.bias"][k] if f"{name}.bias" in per_object else 0
        return inputs @ per_object[f"{name}.weight"][k] + bias

    outputs = []
    for k, code in enumerate(codes.unbind(1)):
        hidden = linear("mlp.3", k, linear("mlp.2", k, linear("mlp.0", k, code).relu())).relu()
        heads = "presences", "object_pose", "scales", "deformations"
        outputs.append([linear(head, k, hidden) for head in heads])
    logits, raw_pose, scales, deformations = (
        torch.stack(head, 1) for head in zip(*outputs, strict=True)
    )

    deformations = deformations.unflatten(-1, (6, -1)).mT
    votes = _matrix(raw_pose)[:, :, None] @ _matrix(static_poses + deformations)
    presences = _noisy_sigmoid(logits, noise)
    return [
        votes[..., :2, :].flatten(-2),
        F.softplus(scales + 0.5) + 0.01,
        presences[..., :1] * presences[..., 1:],
        deformations,
    ]
