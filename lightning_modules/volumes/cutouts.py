"""Finds the object in each image, and frames it."""

from typing import Literal

import torch
from torch import Tensor, nn

from lightning_modules.shared.modes import evaluation_mode
from lightning_modules.volumes import ground
from lightning_modules.volumes.lessons import taught
from lightning_modules.volumes.matching import blurred

FRAME = 8 / 9  # of a volume's side, which leaves room around an object that fills the image
Ground = Literal["plain", "learned", "auto"]


class Cutouts(nn.Module):
    """Finds each image's object. With `auto`, it learns the ground only if that is not plain."""

    def __init__(self, channels: int, side: int, kind: Ground, zoom: bool, texture: bool) -> None:
        super().__init__()
        self.channels, self.side, self.kind, self.zoom = channels, round(FRAME * side), kind, zoom
        self.segmenter = (
            None if kind == "plain" else ground.Segmenter(channels).requires_grad_(False)
        )
        self.texture, self.has_learned = texture, False

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """Give the square images and their masks, with twice the side of the silhouettes.

        With `texture`, the images get one more channel.
        """
        side = max(2 * self.side, ground.SIDE) if self.zoom else 2 * self.side
        if self.segmenter and self.has_learned:
            with evaluation_mode(self.segmenter):
                masks = self.segmenter.masks(images, side)
        else:
            masks = ground.plain_masks(images, side)
        images = ground.resized(images, side)
        if self.texture:
            images = torch.cat([images, _texture(images, masks)], 1)
        return ground.framed(images, masks, 2 * self.side) if self.zoom else (images, masks)

    def learn(self, images: Tensor, steps: int, progress: bool) -> None:
        """Learn the ground of these images, (N, C, H, W), if there is need to."""
        self.has_learned = self.kind == "learned" or (
            self.kind == "auto" and not ground.is_plain(images)
        )
        if self.segmenter and self.has_learned:
            squares = ground.resized(images.float(), ground.SIDE)
            colours, pupil = (
                ground.object_colours(squares),
                ground.Segmenter(self.channels).to(squares.device),
            )
            taught(
                pupil,
                lambda: pupil.lesson(squares, colours),
                steps,
                "Learning the ground",
                progress,
            )
            self.segmenter.load_state_dict(pupil.state_dict())


def _texture(images: Tensor, masks: Tensor) -> Tensor:
    """Measure the detail that is too fine for a volume's cells, such as print, as a level."""
    grey, inside = images.mean(1, keepdim=True), masks**4

    def smoothed(values: Tensor, deviation: float) -> Tensor:
        return blurred(values * inside, deviation) / blurred(inside, deviation).clamp_min(1e-3)

    return 0.3 + 4 * smoothed((grey - smoothed(grey, 1)).abs(), 1.5)
