"""Loads a network by its name in torchvision, in timm or on Hugging Face."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from pathlib import Path
from typing import Any, Literal

import torch
from torch import nn

from lightning_modules.backbones import from_transformers
from lightning_modules.backbones.hub import from_hub, hub_file
from lightning_modules.backbones.loaded import IMAGENET_MEAN, IMAGENET_STD, Loaded, naming_faults

TIMM, TORCHVISION = "timm/", "torchvision/"
# What torchvision calls the layers that come after the last feature maps.
CLASSIFIERS = "fc", "classifier", "head", "heads"
# They have auxiliary classifiers, and with weights they rescale their inputs to [-1, 1].
INCEPTIONS = "googlenet", "inception_v3"

_weights_follow = ContextVar("weights_follow", default=False)


def names_weights(backbone: str | nn.Module) -> bool:
    """Whether a backbone names weights: a tagged timm name, `torchvision/NAME` or a repository.

    A repository's folder counts too.
    """
    if not isinstance(backbone, str):
        return False
    return "." in backbone or library_of(backbone) != "timm"


@contextmanager
def weights_to_follow() -> Iterator[None]:
    """Build trainable backbones without fetching weights, since a checkpoint will give them."""
    token = _weights_follow.set(True)
    try:
        yield
    finally:
        _weights_follow.reset(token)


def library_of(name: str) -> Literal["torchvision", "timm", "transformers"]:
    if name.startswith(TORCHVISION):
        return "torchvision"
    if "/" in name.removeprefix(TIMM) or (Path(name).expanduser() / "config.json").is_file():
        return "transformers"
    return "timm"


def load_network(
    name: str, revision: str | None = None, weights: bool = True, channels: int = 3
) -> Loaded:
    """Load a network as its library gives it. A bare name takes timm's default weights."""
    with naming_faults(name):
        if (library := library_of(name)) == "transformers":
            return from_transformers.load(name, weights, revision)
        if library == "timm":
            return _from_timm(name.removeprefix(TIMM), weights, channels)
        return _from_torchvision(name.removeprefix(TORCHVISION), weights)


def load_to_train(name: str, channels: int, pretrained: bool) -> Loaded:
    """Load a network to be trained. Its layers are the same with weights and without."""
    weights = pretrained and not _weights_follow.get()
    if not (weights and library_of(name) == "torchvision"):
        return load_network(name, None, weights, channels)
    loaded = load_network(name, weights=False)  # with weights, an Inception has more layers
    _copy_weights(load_network(name).network, loaded.network)
    return loaded


def trained_side(name: str) -> int | None:
    """The side of the images that a network was trained on. DINOv2 has none: it saw many."""
    with naming_faults(name):
        if (library := library_of(name)) == "transformers":
            return from_transformers.fixed_side(name)
        if library == "timm":
            return _timm_settings(name.removeprefix(TIMM)).input_size[-1]
        return _torchvision_inputs(name.removeprefix(TORCHVISION)).crop_size[0]


def whole_model(name: str) -> nn.Module:
    """Build torchvision's or timm's own model of that name, untrained and with its classifier."""
    if name.startswith(TORCHVISION):
        from torchvision.models import get_model

        name = name.removeprefix(TORCHVISION)
        return get_model(name, **({"init_weights": False} if name in INCEPTIONS else {}))
    import timm

    return timm.create_model(name.removeprefix(TIMM))


def torchvision_body(network: Any) -> nn.Module:
    """A torchvision classifier without its last layers, cut before its pooling where it allows."""
    if hasattr(network, "features") and not hasattr(network, "permute"):  # Swin's are transposed
        return network.features
    layers = dict(network.named_children())
    if {"layer4", "trunk_output"} & set(layers):  # ResNets and RegNets, which are plain chains
        return nn.Sequential(*list(layers.values())[: list(layers).index("avgpool")])
    for head in set(CLASSIFIERS) & set(layers):
        setattr(network, head, nn.Identity())
    return network


def _from_torchvision(name: str, weights: bool) -> Loaded:
    from torchvision.models import get_model

    inputs = _torchvision_inputs(name)
    options: dict[str, Any] = {"weights": "DEFAULT" if weights else None}
    if name in INCEPTIONS and not weights:
        options |= {"aux_logits": False, "init_weights": False}
        inputs.mean = inputs.std = [0.5] * 3
    return Loaded(torchvision_body(get_model(name, **options)), "maps", inputs.mean, inputs.std)


def _torchvision_inputs(name: str) -> Any:
    from torchvision.models import get_model_weights

    return get_model_weights(name).DEFAULT.transforms()


def _from_timm(name: str, weights: bool, channels: int) -> Loaded:
    import timm

    create = partial(timm.create_model, name, in_chans=channels)
    network = create(num_classes=0)
    if weights:  # timm refuses missing weights only if the model keeps its classifier
        overlay = {"file": str(file), "custom_load": False} if (file := _timm_file(name)) else None
        with torch.random.fork_rng([]):
            _copy_weights(create(pretrained=True, pretrained_cfg_overlay=overlay), network)
    inputs: Any = network.pretrained_cfg
    size = inputs["input_size"][1:] if inputs.get("fixed_input_size") else None
    mean, std = inputs.get("mean", IMAGENET_MEAN), inputs.get("std", IMAGENET_STD)
    return Loaded(network, "timm", mean, std, size)


def _copy_weights(whole: nn.Module, body: nn.Module) -> None:
    """Give a network's body its weights from the whole network, which must have them all."""
    trained = whole.state_dict()
    body.load_state_dict({key: trained[key] for key in body.state_dict()})


def _timm_file(name: str) -> Path | None:
    """The file of a timm model's weights; None for the few that timm fetches from elsewhere."""
    settings = _timm_settings(name)
    repository = settings.hf_hub_id or ""
    if not repository.startswith(TIMM) or settings.hf_hub_filename:
        return None
    return from_hub(repository, None, partial(hub_file, repository, "model.safetensors", None))


def _timm_settings(name: str) -> Any:
    import timm

    if not timm.is_model(name):
        raise ValueError("it is no model of timm, and no folder with a config.json")
    return timm.get_pretrained_cfg(name) or timm.models.PretrainedCfg()
