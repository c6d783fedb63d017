"""The features of two frozen networks, side by side."""

from collections.abc import Sequence
from typing import Any, Literal

import torch
from torch import Tensor

from clustering.ranges import NotNegative
from lightning_modules.method import Method
from lightning_modules.pretrained import Pretrained


class TwoPretrained(Method):
    name = "two-pretrained"

    def __init__(
        self,
        image_shape: Sequence[int],
        backbone: str = "google/siglip2-base-patch16-224",
        second: str = "facebook/dinov2-small",
        second_side: int | Literal["trained"] = 168,
        second_weight: NotNegative[float] = 0.5,
        integers: bool = True,
        revision: str | None = None,
        second_revision: str | None = None,
    ) -> None:
        """Two frozen networks: one that knows kinds from captions, and one that knows looks.

        Args:
            image_shape: Channels, height and width; the data set gives them.
            backbone: The first network, as `Pretrained` names it. Its features have the length 1.
            second: The second network.
            second_side: The side at which it sees the images.
            second_weight: The length of its features. With 0 it is left out.
            integers: Compute in 8 bits on the CPU, and in 16 on a GPU.
            revision: A commit, branch or tag of the first's repository on Hugging Face.
            second_revision: One of the second's.
        """
        super().__init__()
        shared: dict[str, Any] = {"patches": True, "normalise": True}
        shared |= {"integers": integers, "half_precision": integers}
        self.first = Pretrained(image_shape, backbone, revision=revision, **shared)
        self.second, self.second_weight = None, second_weight
        if second_weight:
            shared |= {"side": second_side, "revision": second_revision}
            self.second = Pretrained(image_shape, second, **shared)
        of_second = self.second.pretrained_identity if self.second else {}
        prefixed = {f"second_{key}": value for key, value in of_second.items()}
        self.pretrained_identity = self.first.pretrained_identity | prefixed

    def members(self) -> list[tuple[Method, float]]:
        return [(self.first, 1.0), *([(self.second, self.second_weight)] if self.second else [])]

    def embed(self, images: Tensor) -> Tensor:
        return torch.cat([weight * part.embed(images) for part, weight in self.members()], 1)

    def details(self) -> dict[str, object]:
        second = {"and": self.second.backbone} if self.second else {}
        return {"pretrained": True, "backbone": self.first.backbone, **second}
