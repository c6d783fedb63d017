"""The features of a frozen network that others trained. It learns nothing from your images."""

import math
from collections.abc import Sequence
from typing import Any, Literal

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from clustering.ranges import Positive
from lightning_modules.backbones import Backbone, backbone_name
from lightning_modules.backbones.foreign import adapt
from lightning_modules.backbones.loaded import IMAGENET_MEAN, IMAGENET_STD, Loaded, class_features
from lightning_modules.backbones.pretrained import library_of, load_network, trained_side
from lightning_modules.method import Method
from lightning_modules.shared.modes import half_precision_if_fast

PIXELS_FOR_A_THREAD = 4 * 224**2  # their activations stay in a processor's cache


class Pretrained(Method):
    mean: Tensor
    std: Tensor

    def __init__(
        self,
        image_shape: Sequence[int],
        backbone: Backbone = "facebook/dinov2-small",
        patches: bool = False,
        half_precision: bool = False,
        side: Positive[int | Literal["trained"] | None] = "trained",
        revision: str | None = None,
        integers: bool = False,
        normalise: bool = False,
    ) -> None:
        """A frozen, pretrained backbone.

        Args:
            image_shape: Channels, height and width; the data set gives them.
            backbone: A DINOv2, ViT, CLIP or SigLIP model's name on Hugging Face or its folder, or
                a timm model's name, such as `resnet18.a1_in1k`, or `torchvision/NAME`, or a module
                of your own that takes pixels in [0, 1].
            patches: Join a DINOv2 model's class token with the mean of its patch tokens, in which
                the middle of the image counts most.
            half_precision: Compute in 16 bits, on a device that has instructions for them.
            side: Resize images to this first, unless the network takes only one size. `trained`
                is the side that its weights were trained at; null leaves images as they are.
            revision: A commit, branch or tag of the backbone's repository on Hugging Face.
            integers: Compute a transformer's products in 8 bits, if it runs on the CPU.
            normalise: Scale the features to the length 1.
        """
        super().__init__()
        if isinstance(backbone, nn.Module):
            loaded = Loaded(backbone, "maps", mean=[0.0], std=[1.0])
        else:
            loaded, image_shape = load_network(backbone, revision), (3, *image_shape[1:])
            if side == "trained" and library_of(backbone) != "transformers":
                side = trained_side(backbone)
                image_shape = (3, side, side) if side else image_shape
            elif loaded.family == "maps":  # as stored runs have it, and nearly all weights too
                loaded.mean, loaded.std = IMAGENET_MEAN, IMAGENET_STD
        if loaded.family == "maps":
            loaded.network = adapt(loaded.network, image_shape)[0]
        self.pretrained_identity: dict[str, str] = loaded.identity()
        self.backbone, self.family = backbone_name(backbone), loaded.family
        self.patches, self.half_precision = patches and self.family == "dinov2", half_precision
        self.size = loaded.size or ((side, side) if isinstance(side, int) else None)
        self.resampling, self.integers, self.normalise = loaded.resampling, integers, normalise
        self.network = loaded.network.requires_grad_(False).eval()
        for name, values in ("mean", loaded.mean), ("std", loaded.std):
            self.register_buffer(name, torch.tensor(values).view(-1, 1, 1))

    def embed(self, images: Tensor) -> Tensor:
        features = self._in_fewer_bits(images)
        return F.normalize(features) if self.normalise else features

    def details(self) -> dict[str, object]:
        return {"pretrained": True, "backbone": self.backbone}

    def _in_fewer_bits(self, images: Tensor) -> Tensor:
        """Compute the features in 8 or 16 bits, if that is asked for and the device gains by it."""
        if torch.compiler.is_compiling() or torch.jit.is_tracing():  # it may run anywhere
            return self._features(images)
        few = math.ceil(PIXELS_FOR_A_THREAD / math.prod(self.size or images.shape[2:]))
        plain = images.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")
        if self.integers and plain and images.is_cpu and not torch.is_grad_enabled():
            from lightning_modules.backbones.integers import in_integers  # it is slow to load

            return in_integers(self._features, images.split(few))
        if not self.half_precision:
            return self._features(images)
        parts = images.split(few * torch.get_num_threads()) if images.is_cpu else [images]
        with half_precision_if_fast(images.device):
            return torch.cat([self._features(part).float() for part in parts])

    def _features(self, images: Tensor) -> Tensor:
        if self.size and tuple(self.size) != images.shape[2:]:
            images = F.interpolate(images, self.size, mode=self.resampling, antialias=True)
        outputs = self.network((images - self.mean) / self.std)  # grey becomes three channels
        features = class_features(self.family, outputs)
        if not self.patches:
            return features
        config: Any = self.network.config
        rows, columns = (_hump(side // config.patch_size, images) for side in images.shape[2:])
        weights = (rows[:, None] * columns).flatten()[:, None]
        middle = (weights * outputs.last_hidden_state[:, -len(weights) :]).sum(1)
        return torch.cat([F.normalize(features), F.normalize(middle)], 1) / math.sqrt(2)


def _hump(count: int, like: Tensor) -> Tensor:
    """A Hann window of `count` weights."""
    places = torch.arange(1, count + 1, device=like.device, dtype=like.dtype)
    return (math.pi * places / (count + 1)).sin().square()
