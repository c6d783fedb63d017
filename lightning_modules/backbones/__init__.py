"""Plain networks between images and vectors, which several methods share."""

import itertools
import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from datamodules.embeddings import LEVELS_PER_UNIT, ZERO
from lightning_modules.backbones.foreign import adapt
from lightning_modules.backbones.pretrained import TORCHVISION
from lightning_modules.shared.contrast import dense_block
from lightning_modules.shared.pooling import MaxPoolTo

# One of `OWN`, an architecture of torchvision or timm, a name of weights, or a module.
Backbone = str | nn.Module
RESNETS = "resnet18", "resnet34", "resnet50", "resnet101", "resnet152"
SMALL_RESNETS = "resnet18_cifar", "resnet34_cifar", "resnet50_cifar"
PLAIN = "small_cnn", "pooled_cnn", "two_layer", "narrow_two_layer", "strided_two_layer"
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
        return (small_cnn if name == "small_cnn" else pooled_cnn)(image_shape, features, channels)
    if name in ("two_layer", "narrow_two_layer"):
        return _two_layer(image_shape, features, 32 if name == "two_layer" else 8)
    if name == "strided_two_layer":
        return _strided_two_layer(image_shape, features)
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


def small_cnn(image_shape: Sequence[int], features: int, channels: Sequence[int]) -> nn.Sequential:
    """A network of 3x3 convolutions of stride 2 with batch norm, then a dense layer."""
    depth, height, width = image_shape
    layers = nn.Sequential()
    for out in channels:
        layers.append(nn.Conv2d(depth, out, 3, stride=2, padding=1, bias=False))
        layers.extend([nn.BatchNorm2d(out), nn.ReLU(inplace=True)])
        depth, height, width = out, (height + 1) // 2, (width + 1) // 2
    layers.extend([nn.Flatten(), dense_block(depth * height * width, features)])
    return layers.to(memory_format=torch.channels_last)


def pooled_cnn(image_shape: Sequence[int], features: int, channels: Sequence[int]) -> nn.Sequential:
    """A network of 3x3 convolutions, the mean over all places, and a dense layer.

    The convolutions have stride 2 until the map is small, and from then on no padding.
    """
    depth, *sides = image_shape
    layers = nn.Sequential()
    for out in channels:
        stride = 2 if max(sides) > POOLED_SIDE else 1
        padding = int(stride == 2 or min(sides) < 4)
        layers.append(nn.Conv2d(depth, out, 3, stride, padding, bias=False))
        layers.extend([nn.BatchNorm2d(out), nn.ReLU(inplace=True)])
        depth, sides = out, [(side + 2 * padding - 3) // stride + 1 for side in sides]
    layers.extend([nn.AdaptiveAvgPool2d(1), nn.Flatten(), dense_block(depth, features)])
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


def _two_layer(image_shape: Sequence[int], features: int, first: int) -> nn.Sequential:
    """The study's network for MNIST, with widths of our own, since the study gives none."""
    depth, height, width = image_shape
    return nn.Sequential(
        nn.Conv2d(depth, first, 3),
        nn.ReLU(inplace=True),
        nn.Conv2d(first, 2 * first, 3),
        nn.MaxPool2d(2),  # it commutes with the ReLU, and leaves that a quarter of the work
        nn.ReLU(),
        nn.Flatten(),
        nn.Linear(2 * first * ((height - 4) // 2) * ((width - 4) // 2), features),
    ).to(memory_format=torch.channels_last)


def _strided_two_layer(image_shape: Sequence[int], features: int) -> nn.Sequential:
    """The study's network for MNIST, with a stride and wide pooling that help to ignore shifts."""
    depth, *sides = image_shape
    cells = math.prod(((side - 3) // 2 - 3) // 3 for side in sides)
    return nn.Sequential(
        nn.Conv2d(depth, 16, 5, stride=2),
        nn.ReLU(inplace=True),
        nn.Conv2d(16, 64, 3),
        nn.MaxPool2d(4, stride=3),
        nn.ReLU(),
        nn.Flatten(),
        nn.Linear(64 * cells, features),
    ).to(memory_format=torch.channels_last)


def _alexnet(depth: int, features: int) -> nn.Module:
    """The study's network for chairs: AlexNet with adaptive max-pooling."""
    from torchvision.models import AlexNet

    network = AlexNet(num_classes=features)
    network.features[0] = nn.Conv2d(depth, 64, 11, stride=4, padding=2)
    network.avgpool = MaxPoolTo(6)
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
