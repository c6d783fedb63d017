"""The features of a network trained from scratch, beside those of a pretrained one."""

from collections.abc import Sequence
from typing import Any, Literal

import torch
from torch import Tensor
from torch.nn import functional as F

from clustering.ranges import Positive
from datamodules.preparation import Content
from lightning_modules.method import Images
from lightning_modules.neighbour_contrast import NeighbourContrast
from lightning_modules.pretrained import Pretrained


class BothNetworks(NeighbourContrast):
    name = "both-networks"

    def __init__(
        self,
        image_shape: Sequence[int],
        content: Content = "drawings",
        pretrained: str = "facebook/dinov2-small",
        pretrained_side: int | Literal["trained"] = 168,
        pretrained_weight: Positive[float] = 3.0,
        revision: str | None = None,
        **kwargs: Any,
    ) -> None:
        """Neighbour contrast, which trains as it does alone, joined with a frozen network.

        Args:
            image_shape: Channels, height and width; the data set gives them.
            content: Whether the images are drawings or photographs; the data set says.
            pretrained: The frozen network, as `Pretrained` names it.
            pretrained_side: The side at which it sees the images, as `Pretrained` takes it.
            pretrained_weight: The length of its features; the trained ones have the length 1.
            revision: A commit, branch or tag of its repository on Hugging Face.
        """
        super().__init__(image_shape, content, **kwargs)
        self.weight = pretrained_weight
        self.frozen = Pretrained(
            image_shape,
            pretrained,
            patches=True,
            half_precision=True,
            side=pretrained_side,
            revision=revision,
        )
        self.pretrained_identity = self.frozen.pretrained_identity

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *rest: Any) -> None:
        """Keep the frozen weights that were loaded by name, if their library has renamed them."""
        own = self.frozen.state_dict(prefix=f"{prefix}frozen.")
        stored = {key for key in state_dict if key.startswith(f"{prefix}frozen.")}
        if stored != set(own):
            for key in stored:
                del state_dict[key]
            state_dict.update(own)
        super()._load_from_state_dict(state_dict, prefix, *rest)

    def embed(self, images: Tensor) -> Tensor:
        given = self.weight * F.normalize(self.frozen.embed(images))
        return torch.cat([super().embed(images), given], 1)

    def neighbour_features(self, images: Images) -> Tensor:
        return self.apply_to_all(super().embed, images)

    def details(self) -> dict[str, object]:
        return super().details() | {"pretrained": self.frozen.backbone}
