"""The colours of the volumes, and the light that shades them."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from clustering.ranges import NotNegative, Positive
from lightning_modules.volumes.matching import blurred
from lightning_modules.volumes.projection import cell_centres

USUAL_FACING = 0.7  # a surface whose normal has this z shows its own colour
# From red, green and blue to a brightness and two opponent colours.
OPPONENTS = (1 / 3, 1 / 3, 1 / 3), (1 / 2, -1 / 2, 0), (1 / 4, 1 / 4, -1 / 2)


@dataclass(frozen=True)
class Appearance:
    """How the volumes' colours are held, and how much they count beside the silhouettes.

    Args:
        side: The cells along each side of a volume's grid of colours. A coarse one cannot learn
            single images by heart.
        brightness: The weight of a difference in brightness; 0 leaves only the hue.
        hue: The weight of a difference in hue.
        texture: The weight of a difference in how much fine detail a surface has.
        plainness: The weight of a penalty on the cells' differences from their volume's own colour.
        rate: The colours' learning rate, as a share of the densities'.
    """

    side: Positive[int] = 12
    brightness: NotNegative[float] = 2.0
    hue: NotNegative[float] = 6.0
    texture: NotNegative[float] = 3.0
    plainness: NotNegative[float] = 0.1
    rate: Positive[float] = 0.1


class Colours(nn.Module):
    """Each volume's colour and texture at each place, and one light that stays with the camera."""

    weights: Tensor

    def __init__(self, volumes: int, channels: int, settings: Appearance) -> None:
        super().__init__()
        self.settings = settings
        self.own = nn.Parameter(torch.full((volumes, channels + 1, 1, 1, 1), 0.5))
        self.changes = nn.Parameter(torch.zeros(volumes, channels + 1, *[settings.side] * 3))
        self.light = nn.Parameter(torch.zeros(3))
        scales = torch.tensor([settings.brightness, settings.hue, settings.hue])[:, None]
        weights = (
            scales * torch.tensor(OPPONENTS) if channels == 3 else scales[0] * torch.eye(channels)
        )
        weights = torch.block_diag(weights, torch.tensor([[float(settings.texture)]]))
        self.register_buffer("weights", weights, persistent=False)

    def at(self, volumes: Tensor | slice, points: Tensor) -> Tensor:
        """Look up each of K volumes' colours at its points, (K, ..., 3): (K, C, ...)."""
        grid = points.flatten(1, -2)[:, None, None]
        found = F.grid_sample(
            (self.own + self.changes)[volumes], grid, padding_mode="border", align_corners=False
        )
        return found[:, :, 0, 0].unflatten(2, points.shape[1:-1])

    def shaded(
        self,
        volumes: Tensor | slice,
        fronts: Tensor,
        cover: Tensor,
        cameras: Tensor,
        perspective: Tensor,
    ) -> Tensor:
        """Colour and shade the surfaces that D cameras see of each of K volumes: (K, D, C, S, S).

        Args:
            fronts: The z at which each ray meets the surface, (K, D, S, S).
            cover: How much of each ray is stopped, of the same shape.
            cameras: (K or 1, D, 3, 3).
        """
        line, width = cell_centres(fronts.shape[-1], fronts), 1 - perspective * fronts
        points = torch.stack([line * width, -line[:, None] * width, fronts], -1)
        colours = self.at(volumes, (points.flatten(2, 3) @ cameras).view_as(points))
        down, across = torch.gradient(
            blurred(fronts * cover, 1) / blurred(cover, 1).clamp_min(1e-3),
            spacing=2 / len(line),
            dim=(2, 3),
        )
        lit = (self.light[2] - self.light[0] * across + self.light[1] * down) * (
            1 + across.square() + down.square()
        ).rsqrt()
        return colours.transpose(1, 2) * (1 + lit - USUAL_FACING * self.light[2])[:, :, None]

    def layers(self, cover: Tensor, colours: Tensor) -> Tensor:
        """Stack silhouettes, (..., S, S), with their weighted colours, (..., C, S, S)."""
        weighted = (self.weights @ (colours - 0.5).flatten(-2)).view_as(colours)
        return torch.cat([cover.unsqueeze(-3), cover.unsqueeze(-3) * weighted], -3)

    def penalty(self, volumes: slice) -> Tensor:
        return (
            self.settings.plainness
            * (self.weights @ self.changes[volumes].flatten(2)).square().sum(1).mean()
        )
