"""Exports a trained backbone as the state dict of torchvision's or timm's own model."""

from typing import Any

import torch
from torch import Tensor, nn

from lightning_modules.backbones.foreign import FeatureMaps
from lightning_modules.backbones.pretrained import (
    INCEPTIONS,
    TIMM,
    TORCHVISION,
    library_of,
    torchvision_body,
)


def library_state_dict(method: nn.Module) -> dict[str, Tensor]:
    """The weights of a method's first backbone that trains, and not of a copy such as MoCo's."""
    for backbone in method.modules():
        name = getattr(backbone, "library_name", None)
        trains = name and any(weight.requires_grad for weight in backbone.parameters())
        if name and trains and library_of(name) != "transformers":
            with torch.random.fork_rng([]):
                return _exported(backbone, name)
    raise ValueError(
        "only a backbone that was trained under a name of torchvision or timm can be exported, "
        "such as resnet18 or timm/convnext_atto; for any other, save the method's state_dict"
    )


def _exported(backbone: Any, name: str) -> dict[str, Tensor]:
    whole = _library_model(name)
    exported = whole.state_dict(keep_vars=True)
    if not isinstance(backbone, FeatureMaps):  # a ResNet, whose last layer gives our features
        trained = {k: v for k, v in backbone.state_dict().items() if not k.startswith("fc.")}
    elif name.startswith(TORCHVISION):
        names = {id(tensor): key for key, tensor in exported.items()}
        body = torchvision_body(whole).state_dict(keep_vars=True)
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


def _library_model(name: str) -> nn.Module:
    if name.startswith(TORCHVISION):
        from torchvision.models import get_model

        name = name.removeprefix(TORCHVISION)
        return get_model(name, **({"init_weights": False} if name in INCEPTIONS else {}))
    import timm

    return timm.create_model(name.removeprefix(TIMM))
