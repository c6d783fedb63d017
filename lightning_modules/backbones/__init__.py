"""Plain networks between images and vectors, which several methods share."""

import itertools
import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from clustering.arrays import on_cuda_or_host
from datamodules.embeddings import LEVELS_PER_UNIT, ZERO
from lightning_modules.backbones.foreign import adapt
from lightning_modules.backbones.pretrained import TORCHVISION
from lightning_modules.shared.contrast import dense_block

# One of `OWN`, an architecture of torchvision or timm, a name of weights, or a module.
Backbone = str | nn.Module
RESNETS = "resnet18", "resnet34", "resnet50", "resnet101", "resnet152"
SMALL_RESNETS = "resnet18_cifar", "resnet34_cifar", "resnet50_cifar"
TWO_LAYERS = {"two_layer": (32, 64), "narrow_two_layer": (8, 16), "strided_two_layer": (16, 64)}
PLAIN = "small_cnn", "pooled_cnn", *TWO_LAYERS
OWN = *PLAIN, *SMALL_RESNETS, "identity"
SMALLEST_SIDE = {"two_layer": 6, "narrow_two_layer": 6, "strided_two_layer": 15, "alexnet": 63}
POOLED_SIDE = 9


def backbone_name(backbone: Backbone) -> str:
    return backbone if isinstance(backbone, str) else type(backbone).__name__


def backbone_width(backbone: Backbone, image_shape: Sequence[int], features: int) -> int:
    """How many features a backbone gives: the number wanted, or for `identity` its inputs'."""
    return math.prod(image_shape) if backbone == "identity" else features


def build_backbone(
    name: Backbone, image_shape: Sequence[int], features: int, channels: Sequence[int]
) -> nn.Module:
    """Build a network from images, (B, C, H, W), to features, (B, features).

    Only `small_cnn` and `pooled_cnn` read `channels`.
    """
    depth, height, width = image_shape
    if isinstance(name, str) and min(height, width) < SMALLEST_SIDE.get(name, 1):
        raise ValueError(
            f"model.backbone {name} needs images of {SMALLEST_SIDE[name]} pixels a side or more, "
            f"not {height}x{width}; choose small_cnn"
        )
    if name == "identity":
        if features != (given := math.prod(image_shape)):
            raise ValueError(f"model.backbone identity gives {given} features, not {features}")
        return _Identity()
    if name in ("small_cnn", "pooled_cnn"):
        return small_cnn(image_shape, features, channels, pooled=name == "pooled_cnn")
    if isinstance(name, str) and name in TWO_LAYERS:
        return _two_layer(name, image_shape, features)
    if name == "alexnet":
        return _alexnet(depth, features)
    if isinstance(name, str) and name in RESNETS + SMALL_RESNETS:
        return _resnet(name, depth, features)
    maps, shape = adapt(name, image_shape, OWN)
    return nn.Sequential(maps, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(shape[0], features))


def build_feature_maps(
    name: Backbone, image_shape: Sequence[int], channels: Sequence[int]
) -> tuple[nn.Module, tuple[int, ...]]:
    """Build a backbone up to its last feature maps, and give their channels, height and width."""
    if name == "identity":
        raise ValueError("model.backbone identity gives no feature maps, which this method needs")
    if name in SMALL_RESNETS:
        *layers, _pooling, _linear = build_backbone(name, image_shape, 1, channels).children()
        name = nn.Sequential(*layers)
    elif name in PLAIN:
        layers = list(build_backbone(name, image_shape, 1, channels).children())
        spatial = nn.Conv2d, nn.BatchNorm2d, nn.ReLU, nn.MaxPool2d
        name = nn.Sequential(*itertools.takewhile(lambda step: isinstance(step, spatial), layers))
    return adapt(name, image_shape, OWN)


def small_cnn(
    image_shape: Sequence[int], features: int, channels: Sequence[int], pooled: bool = False
) -> nn.Sequential:
    """Build a network of 3x3 convolutions of stride 2 with batch norm, and then a dense layer.

    A `pooled` one drops the stride and the padding once its maps are small, and then averages them.
    """
    depth, *sides = image_shape
    layers = nn.Sequential()
    for out in channels:
        stride = 1 if pooled and max(sides) <= POOLED_SIDE else 2
        padding = int(stride == 2 or min(sides) < 4)
        layers.append(nn.Conv2d(depth, out, 3, stride, padding, bias=False))
        layers.extend([nn.BatchNorm2d(out), nn.ReLU(inplace=True)])
        depth, sides = out, [(side + 2 * padding - 3) // stride + 1 for side in sides]
    if pooled:
        layers.append(nn.AdaptiveAvgPool2d(1))
    places = 1 if pooled else math.prod(sides)
    layers.extend([nn.Flatten(), dense_block(depth * places, features)])
    return layers.to(memory_format=torch.channels_last)


def small_generator(
    inputs: int, channels: Sequence[int], image_shape: Sequence[int], level_layers: int = 0
) -> nn.Module:
    """A decoder of images: a dense layer, then 4x4 up-convolutions through `channels` reversed."""
    depths, scale = [*reversed(channels), image_shape[0]], 2 ** len(channels)
    start = depths[0], *(math.ceil(side / scale) for side in image_shape[1:])
    layers = nn.Sequential(dense_block(inputs, math.prod(start)), nn.Unflatten(1, start))
    for _ in range(level_layers):
        layers.extend([*level_convolution(depths[0]), nn.ReLU(inplace=True)])
    for depth, out in itertools.pairwise(depths[:-1]):
        layers.append(nn.ConvTranspose2d(depth, out, 4, stride=2, padding=1, bias=False))
        layers.extend([nn.BatchNorm2d(out), nn.ReLU(inplace=True)])
    layers.append(nn.ConvTranspose2d(depths[-2], depths[-1], 4, stride=2, padding=1))
    rows, columns = (-side % scale for side in image_shape[1:])
    excess = columns // 2, (columns + 1) // 2, rows // 2, (rows + 1) // 2
    layers.append(nn.ZeroPad2d(tuple(-side for side in excess)))
    return layers.to(memory_format=torch.channels_last)


def level_convolution(depth: int) -> list[nn.Module]:
    """A 4x4 convolution with batch norm, which keeps the size and the channels."""
    convolution = nn.Conv2d(depth, depth, 4, bias=False)
    return [nn.ZeroPad2d((1, 2, 1, 2)), convolution, nn.BatchNorm2d(depth)]


class _Identity(nn.Module):
    """A backbone that gives back the vectors that `Embeddings` serves as images."""

    def forward(self, images: Tensor) -> Tensor:
        return (255 * images.flatten(1) - ZERO) / LEVELS_PER_UNIT


def _two_layer(name: str, shape: Sequence[int], features: int) -> nn.Module:
    """The study's network for MNIST, with widths of our own, since the study gives none.

    The strided one has a stride and wide pooling, which help it to ignore shifts.
    """
    (first, last), strided = TWO_LAYERS[name], name == "strided_two_layer"
    layers = nn.Sequential(
        nn.Conv2d(shape[0], first, 5, stride=2) if strided else nn.Conv2d(shape[0], first, 3),
        nn.ReLU(inplace=True),
        nn.Conv2d(first, last, 3),
        nn.MaxPool2d(4, stride=3) if strided else nn.MaxPool2d(2),
        nn.ReLU(),  # it commutes with the pooling, and has less to do after it
        nn.Flatten(),
    )
    layers.append(nn.Linear(layers(torch.zeros(1, *shape)).numel(), features))
    return layers.to(memory_format=torch.channels_last)


def _alexnet(depth: int, features: int) -> nn.Module:
    """The study's network for chairs: AlexNet with adaptive max-pooling."""
    from torchvision.models import AlexNet

    network = AlexNet(num_classes=features)
    network.features[0] = nn.Conv2d(depth, 64, 11, stride=4, padding=2)
    network.avgpool = _MaxPoolTo(6)
    return network


def _resnet(name: str, depth: int, features: int) -> nn.Module:
    """Torchvision's ResNet, for images of `depth` channels.

    A small one, for 32 pixels, starts with a 3x3 convolution of stride 1 and no pooling. If
    `features` is its own width, they are its pooled maps, as in the papers.
    """
    from torchvision.models import get_model

    model = name.removesuffix("_cifar")
    network = get_model(model, num_classes=features)
    network.library_name = TORCHVISION + model
    if name in RESNETS:
        network.conv1 = nn.Conv2d(depth, 64, 7, stride=2, padding=3, bias=False)
        return network
    network.conv1, network.maxpool = nn.Conv2d(depth, 64, 3, padding=1, bias=False), nn.Identity()
    if network.fc.in_features == features:
        network.fc = nn.Identity()
    return network.to(memory_format=torch.channels_last)


class _MaxPoolTo(nn.AdaptiveMaxPool2d):
    """Max pooling to a square. The CPU takes the sides that do not divide, since MPS cannot."""

    output_size: int

    def forward(self, maps: Tensor) -> Tensor:
        divides = all(side % self.output_size == 0 for side in maps.shape[-2:])
        return super().forward(maps if divides else on_cuda_or_host(maps)).to(maps.device)
