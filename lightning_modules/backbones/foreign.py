"""Adapts the libraries' networks, and the user's own, to our images, and exports them again."""

import copy
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from lightning_modules.backbones import pretrained
from lightning_modules.backbones.loaded import class_features
from lightning_modules.backbones.pretrained import TIMM, TORCHVISION, load_to_train, names_weights
from lightning_modules.shared.modes import evaluation_mode

# Tried in turn for a network that cannot take the images as they are.
USUAL_SIDES = 32, 64, 96, 224, 256, 299
PROBES = 2  # images; a network that reshapes to a fixed width may give another number of rows


class FeatureMaps(nn.Module):
    """Any network as one from images, (B, C, H, W), to feature maps, (B, D, h, w).

    A vector becomes one cell, and tokens become a column.
    """

    library_name: str | None = None
    mean: Tensor | None  # of the images that pretrained weights were trained on
    std: Tensor | None

    def __init__(self, network: nn.Module, channels: int, size: Sequence[int]) -> None:
        super().__init__()
        self.network, self.channels, self.size = network, channels, tuple(size)
        self.register_buffer("mean", None)
        self.register_buffer("std", None)

    def forward(self, images: Tensor) -> Tensor:
        if images.shape[1] != self.channels:
            images = images.mean(1, keepdim=True).expand(-1, self.channels, -1, -1)
        if tuple(images.shape[2:]) != self.size:
            images = F.interpolate(images, self.size, mode="bilinear")
        if self.mean is not None and self.std is not None:
            if len(self.mean) == self.channels:
                images = (images - self.mean) / self.std
            else:
                images = (images - self.mean.mean()) / self.std.mean()
        outputs = self.network(images)
        if not isinstance(outputs, Tensor):  # Hugging Face's models, and those with several heads
            outputs = outputs[0]
        if outputs.ndim == 2:
            return outputs[:, :, None, None]
        return outputs.mT[..., None] if outputs.ndim == 3 else outputs

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *rest: Any) -> None:
        """Drop the normalisation for weights that were stored, and so trained, with none."""
        has_weights = any(key.startswith(f"{prefix}network.") for key in state_dict)
        if has_weights and f"{prefix}mean" not in state_dict:
            self.mean = self.std = None
        super()._load_from_state_dict(state_dict, prefix, *rest)


def adapt(
    backbone: str | nn.Module, image_shape: Sequence[int], own_names: Sequence[str] = ()
) -> tuple[FeatureMaps, tuple[int, ...]]:
    """Make a backbone give feature maps for images of this shape, and give the maps' shape too.

    A module is copied, so the caller's is not trained. `own_names` are listed in the error for a
    name that no library knows.
    """
    channels, *size = image_shape
    sizes = [size, *([side, side] for side in USUAL_SIDES)]
    if not isinstance(backbone, str):
        return _fit_to(image_shape, copy.deepcopy(backbone), sizes)
    name = _library_name(backbone, own_names)
    loaded = load_to_train(name, channels, names_weights(backbone))
    if loaded.size:  # timm's networks refuse another size, but SigLIP would take it and err
        sizes = [*sizes, list(loaded.size)] if loaded.family == "timm" else [list(loaded.size)]
    body = loaded.network if loaded.family == "maps" else _Body(loaded.network, loaded.family)
    maps, shape = _fit_to(image_shape, body.train(), sizes)
    maps.library_name = name
    if names_weights(backbone):
        maps.mean, maps.std = (torch.tensor(v).view(-1, 1, 1) for v in (loaded.mean, loaded.std))
    return maps, shape


def _fit_to(
    image_shape: Sequence[int], network: nn.Module, sizes: Sequence[Sequence[int]]
) -> tuple[FeatureMaps, tuple[int, ...]]:
    faults = []
    for size in sizes:
        for depth in dict.fromkeys([image_shape[0], 3, 1]):
            maps = FeatureMaps(network, depth, size)
            try:
                with evaluation_mode(maps), torch.no_grad():
                    count, *shape = maps(torch.zeros(PROBES, *image_shape)).shape
            except (RuntimeError, AssertionError, ValueError) as fault:
                faults.append(str(fault).partition("\n")[0])
            else:
                if count == PROBES:
                    return maps, tuple(shape)
                faults.append(f"it gives {count} outputs for {PROBES} images")
    raise ValueError(
        f"model.backbone cannot take images of shape {tuple(image_shape)}: {faults[0]}. "
        "Set data.size to the side that it was made for"
    )


def _library_name(name: str, own_names: Sequence[str]) -> str:
    """The name with its library: a bare one is torchvision's if that knows it, and else timm's."""
    from torchvision import models

    if name in models.list_models(models):
        return TORCHVISION + name
    if names_weights(name):
        return name
    try:
        import timm
    except ImportError:
        remedy = "timm's names need pip install 'unsupervised-visual-learning[pretrained]'"
    else:
        if timm.is_model(name.removeprefix(TIMM)):
            return name
        remedy = "or give a name of torchvision or timm"
    raise ValueError(f"model.backbone must be one of {', '.join(own_names)}, not {name} ({remedy})")


class _Body(nn.Module):
    """A timm model up to its feature maps, or a transformers model up to its class features."""

    def __init__(self, network: Any, family: str) -> None:
        super().__init__()
        self.network, self.family = network, family

    def forward(self, images: Tensor) -> Tensor:
        if self.family != "timm":
            return class_features(self.family, self.network(images))
        maps = self.network.forward_features(images)
        channels_last = maps.ndim == 4 and getattr(self.network, "output_fmt", None) == "NHWC"
        return maps.permute(0, 3, 1, 2) if channels_last else maps


def library_state_dict(method: nn.Module) -> dict[str, Tensor]:
    """Export a method's first backbone that trains as its library's own model has the weights."""
    for backbone in method.modules():
        name = getattr(backbone, "library_name", None)
        trains = name and any(weight.requires_grad for weight in backbone.parameters())
        if name and trains and pretrained.library_of(name) != "transformers":
            with torch.random.fork_rng([]):
                return _exported(backbone, name)
    raise ValueError(
        "only a backbone that was trained under a name of torchvision or timm can be exported, "
        "such as resnet18 or timm/convnext_atto; for any other, save the method's state_dict"
    )


def _exported(backbone: Any, name: str) -> dict[str, Tensor]:
    whole = pretrained.whole_model(name)
    exported = whole.state_dict(keep_vars=True)
    if not isinstance(backbone, FeatureMaps):  # a ResNet, whose last layer gives our features
        trained = {k: v for k, v in backbone.state_dict().items() if not k.startswith("fc.")}
    elif name.startswith(TORCHVISION):
        names = {id(tensor): key for key, tensor in exported.items()}
        body = pretrained.torchvision_body(whole).state_dict(keep_vars=True)
        trained = {names[id(body[k])]: v for k, v in backbone.network.state_dict().items()}
    else:
        trained = backbone.network.get_submodule("network").state_dict()
    # A grey stem is shared out so that it gives the same for a grey image in three channels.
    std = getattr(backbone, "std", None)
    shares = torch.full((3, 1, 1), 1 / 3) if std is None else (std / std.sum()).cpu()
    for key, tensor in trained.items():
        grey = tensor.ndim == 4 and (tensor.shape[1], exported[key].shape[1]) == (1, 3)
        exported[key] = tensor.cpu() * shares if grey else tensor.cpu()
    plain = torch.contiguous_format
    return {key: value.detach().clone(memory_format=plain) for key, value in exported.items()}
