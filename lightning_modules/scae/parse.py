"""What an SCAE sees in images: the parts, the objects' votes, and which explains which."""

from typing import NamedTuple

import torch
from torch import Tensor

from lightning_modules.scae.scene import Scene, mixture

NO_OBJECT, GOLDEN_TURN = -1, 0.381966


class Parse(NamedTuple):
    """The capsules of N images, with M parts and K objects.

    A pose is a 2x3 matrix that takes a template's coordinates to the image's, both in [-1, 1].
    """

    part_poses: Tensor  # (N, M, 2, 3)
    part_presences: Tensor  # (N, M)
    object_presences: Tensor  # (N, K)
    votes: Tensor  # (N, K, M, 2, 3), the pose that each object expects of each part
    vote_presences: Tensor  # (N, K, M)
    owners: Tensor  # (N, M), the object that explains each part best, or -1 for none


def as_matrices(poses: Tensor) -> Tensor:
    """Turn poses of (6, ...) into (..., 2, 3)."""
    return poses.movedim(0, -1).unflatten(-1, (2, 3))


def coloured_by_owner(scene: Scene, owners: Tensor, height: int, width: int) -> Tensor:
    """Reconstruct the images with a hue for each object, and grey for none: (N, 3, H, W)."""
    means, log_weights = mixture(scene, height, width)
    turns = owners[..., None] * GOLDEN_TURN + torch.arange(3, device=owners.device) / 3
    hues = (0.55 + 0.45 * (2 * torch.pi * turns).cos()).where(owners[..., None] != NO_OBJECT, 0.5)
    ink = (log_weights.exp() * means).mean(2)[:, :-1]
    return torch.einsum("nmhw,nmc->nchw", ink, hues.to(ink))
