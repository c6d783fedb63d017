"""The part capsule autoencoder: an image to parts (eq. 3), and parts to a scene (eq. 4, 5)."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from lightning_modules.backbones import Backbone, build_feature_maps
from lightning_modules.scae import cpu_convolutions, poses
from lightning_modules.scae.layers import StackedLinear, add_noise, mlp
from lightning_modules.scae.scene import Scene
from lightning_modules.scae.settings import PartSettings


@dataclass
class Parts:
    """The pose, presence and features of each of M parts in a batch."""

    pose: Tensor  # (6, B, M)
    presence: Tensor  # (B, M)
    features: Tensor  # (B, M, F)

    def first(self, images: int) -> "Parts":
        return Parts(self.pose[:, :images], self.presence[:images], self.features[:images])

    @property
    def middle(self) -> Tensor:
        """The mean place of the parts that are present, (2, B, 1)."""
        shares = self.presence / self.presence.sum(-1, keepdim=True).clamp_min(1e-6)
        return (self.pose[2::3] * shares).sum(-1, keepdim=True)


class PartEncoder(nn.Module):
    """Finds an image's parts by convolutions, and attention pooling for each part."""

    spots: Tensor  # (positions, 2)

    def __init__(
        self,
        image_shape: Sequence[int],
        parts: int,
        settings: PartSettings,
        backbone: Backbone | None = None,
        fused: bool = False,
    ) -> None:
        """Build the layers. With `fused`, a CPU runs the published ones by `cpu_convolutions`."""
        super().__init__()
        self.pose_gain, self.window = settings.pose_gain, settings.window
        self.fused = fused and backbone is None and not (settings.padding or settings.batch_norm)
        self.convolutions, (depth, height, width) = (
            _convolutions(image_shape, settings)
            if backbone is None
            else build_feature_maps(backbone, image_shape, settings.channels)
        )
        if self.window:
            strides = [math.prod(settings.strides)] * 2 if backbone is None else None
            spots = _spots(image_shape[1:], (height, width), strides)
            self.register_buffer("spots", spots, persistent=False)
        else:
            self.position_bias = nn.Parameter(torch.zeros(height * width, depth))
        self.attention = nn.Linear(depth, parts, bias=False)  # a softmax would cancel a bias
        self.outputs = StackedLinear(parts, depth, 6 + 1 + settings.features)

    def forward(self, images: Tensor, noise: float) -> Parts:
        maps = self._maps(images).permute(0, 2, 3, 1).flatten(1, 2)
        maps = maps if self.window else maps + self.position_bias
        attention = self.attention(maps).softmax(1)  # (B, positions, M)
        # Pooling commutes with the published 1x1 convolution, and is far cheaper before it.
        pooled = attention.transpose(1, 2) @ maps
        outputs = self.outputs(pooled.transpose(0, 1)).transpose(0, 1)  # (B, M, 7 + F)
        raw_pose, logit, features = outputs.to(images.dtype).tensor_split([6, 7], dim=-1)
        pose = poses.from_raw(self.pose_gain * raw_pose.permute(2, 0, 1).contiguous())
        if self.window:
            x, y = (attention.to(pose.dtype).unsqueeze(-1) * self.spots[:, None]).sum(1).unbind(-1)
            pose = poses.shifted(self.window * pose, x, y)
        return Parts(pose, add_noise(logit.squeeze(-1), noise).sigmoid(), features)

    def _maps(self, images: Tensor) -> Tensor:
        if not self.fused or images.device.type != "cpu" or images.requires_grad:
            return self.convolutions(images)
        layers = [layer for layer in self.convolutions.children() if isinstance(layer, nn.Conv2d)]
        return cpu_convolutions.convolve(layers, images)


def _spots(image: Sequence[int], maps: Sequence[int], strides: Sequence[int] | None) -> Tensor:
    """Give the x and y, in [-1, 1], of each position of the maps. With no strides they tile it."""
    steps = [2 * strides[axis] / image[axis] if strides else 2 / maps[axis] for axis in (0, 1)]
    y, x = ((torch.arange(n) - (n - 1) / 2) * step for n, step in zip(maps, steps, strict=True))
    return torch.cartesian_prod(y, x).flip(1)


def _convolutions(
    image_shape: Sequence[int], settings: PartSettings
) -> tuple[nn.Module, tuple[int, ...]]:
    """Build the published convolutions, and return them with the shape of their output."""
    depth, height, width = image_shape
    padding, batch_norm = settings.padding, settings.batch_norm
    layers = nn.Sequential()
    for out, stride in zip(settings.channels, settings.strides, strict=True):
        layers.append(nn.Conv2d(depth, out, 3, stride, padding, bias=not batch_norm))
        if batch_norm:
            layers.append(nn.BatchNorm2d(out))
        layers.append(nn.ReLU(inplace=True))
        depth = out
        height, width = ((side + 2 * padding - 3) // stride + 1 for side in (height, width))
        if min(height, width) < 1:
            raise ValueError(
                f"images of {image_shape[1]}x{image_shape[2]} are too small for "
                f"model.part_capsules.strides {list(settings.strides)}; "
                "lower them, or add padding"
            )
    return layers.to(memory_format=torch.channels_last), (depth, height, width)


class PartDecoder(nn.Module):
    """Gives each part a template, a mask and a colour."""

    def __init__(self, image_channels: int, parts: int, settings: PartSettings) -> None:
        super().__init__()
        self.sigma, self.alpha_masks = settings.sigma, settings.alpha_masks
        self.mask_limit = settings.mask_limit
        features, size = settings.features, settings.template_size
        logits = nn.init.orthogonal_(torch.empty(parts, image_channels, size, size))
        self.template_logits = nn.Parameter((logits - logits.min()) / (logits.max() - logits.min()))
        self.mask_logits = nn.Parameter(torch.zeros(parts, size, size))
        self.colour = mlp(features, 32, image_channels)
        changes = (image_channels + 1) * size * size  # of a template's channels, and of its mask
        self.template_change = mlp(features, 32, changes) if settings.predict_templates else None
        self.background_level = nn.Parameter(torch.zeros(image_channels))
        self.background_logit = nn.Parameter(torch.zeros(()))

    def forward(self, parts: Parts) -> Scene:
        templates, masks = self.template_logits[None], self.mask_logits[None]
        if self.template_change is not None:
            change = self.template_change(parts.features).unflatten(-1, (-1, *masks.shape[-2:]))
            templates, masks = templates + change[:, :, :-1], masks + change[:, :, -1]
        if self.mask_limit:
            masks = masks.clamp(-self.mask_limit, self.mask_limit)
        return Scene(
            templates=templates.sigmoid(),
            masks=masks.sigmoid() if self.alpha_masks else masks,
            masks_are_alpha=self.alpha_masks,
            colours=self.colour(parts.features).to(templates.dtype).sigmoid(),
            pose=parts.pose,
            presence=parts.presence,
            background=self.background_level.sigmoid(),
            background_logit=F.softplus(self.background_logit),
            sigma=self.sigma,
        )
