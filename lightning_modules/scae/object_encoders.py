"""The two object encoders, which turn M parts into the codes of K objects (eq. 9)."""

import torch
from torch import Tensor, nn

from lightning_modules.scae.layers import Codes, mlp
from lightning_modules.scae.settings import ObjectSettings

# Added to each input's variance, so that a part that never moves is not magnified into noise.
LEAST_VARIANCE = 1e-3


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
        codes = nn.functional.linear(pooled, weight, bias)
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
