"""A network that learns from the volumes to tell an image's object and direction in one pass.

It convolves along the rings of an `Outline`, so a turn in the image changes nothing that it finds.
"""

import math
from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from lightning_modules.volumes import matching
from lightning_modules.volumes.projection import counting

DIRECTIONS, ANGLES, BATCH = 160, 48, 192
WIDTHS, FEATURES = (48, 96, 128), 192
REAL_SHARE = 0.25  # of a batch; the rest are renderings
NEARNESS = 60.0  # the factor on a direction's cosine with the true one, in its target's logit


class Examples(NamedTuple):
    """Outlines, with the volume and the direction that each shows."""

    spectra: Tensor
    volumes: Tensor  # (N,)
    towards: Tensor  # (N, 3), from the volume to the camera

    def drawn(self, count: int) -> "Examples":
        places = torch.randint(len(self.volumes), (count,))
        return Examples(*(tensor[places] for tensor in self))


class RingConvolution(nn.Module):
    """Convolves (B, angles, C) around the circle with a stride of 2, as one matrix product."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.linear, self.norm = nn.Linear(4 * inputs, outputs, bias=False), nn.BatchNorm1d(outputs)

    def forward(self, values: Tensor) -> Tensor:
        pairs = values.unflatten(1, (-1, 2)).flatten(2)
        summed = self.linear(torch.cat([pairs, pairs.roll(1, 1)], 2))
        return self.norm(summed.flatten(0, 1)).relu_().view_as(summed)


class Encoder(nn.Module):
    """Gives the logit of each volume and of each of its `DIRECTIONS`."""

    def __init__(self, layers: int, volumes: int) -> None:
        super().__init__()
        self.layers, self.volumes = layers, volumes
        widths = layers * matching.RINGS + 2, *WIDTHS
        self.convolutions = nn.Sequential(
            *(RingConvolution(inputs, outputs) for inputs, outputs in pairwise(widths)),
            nn.Linear(WIDTHS[-1], FEATURES), nn.ReLU(inplace=True),
        )  # fmt: skip
        self.head = nn.Sequential(
            nn.Linear(FEATURES, FEATURES), nn.BatchNorm1d(FEATURES), nn.ReLU(inplace=True),
            nn.Linear(FEATURES, DIRECTIONS * volumes), nn.Unflatten(1, (DIRECTIONS, volumes)),
        )  # fmt: skip

    def forward(self, spectra: Tensor, upright: bool) -> Tensor:
        """Compute logits, (B, DIRECTIONS, volumes). An `upright` image also tells where up is."""
        angles = counting(ANGLES, spectra) * (2 * math.pi / ANGLES)
        compass = torch.stack([angles.cos(), angles.sin()]).expand(len(spectra), -1, -1)
        rings = torch.cat([4 * matching.on_rings(spectra, ANGLES), compass * upright], 1)
        return self.head(self.convolutions(rings.mT.contiguous()).mean(1))

    def lesson(
        self, real: Examples, flaws: Tensor, views: Examples, towards: Tensor, upright: bool
    ) -> Tensor:
        """Compute the loss on some real images, and on some renderings that are given their flaws.

        Args:
            flaws: The spectra of the real images, less those of their renderings.
            towards: Its own directions, (DIRECTIONS, 3).
        """
        seen, dreamt = (
            real.drawn(round(REAL_SHARE * BATCH)),
            views.drawn(round((1 - REAL_SHARE) * BATCH)),
        )
        flawed = dreamt.spectra + flaws[torch.randint(len(flaws), dreamt.volumes.shape)]
        spectra, volumes, true = map(
            torch.cat, zip(seen, dreamt._replace(spectra=flawed), strict=True)
        )
        if not upright:
            spectra = matching.turned(spectra, 2 * math.pi * torch.rand_like(spectra[:, 0, 0, 0]))
        logs = self(spectra, upright).flatten(1).log_softmax(1).unflatten(1, (DIRECTIONS, -1))
        own = logs[torch.arange(len(logs)), :, volumes]
        targets = F.softmax(NEARNESS * true @ towards.T, 1)
        return -((targets * own).sum(1) + 2 * own.logsumexp(1)).mean()
