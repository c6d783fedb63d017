"""Where the cameras may stand: anywhere, or upright at elevations that are learned."""

import math

from torch import Tensor
from torch.nn import functional as F

from lightning_modules.volumes import matching, poses
from lightning_modules.volumes.matching import Outline

FIRST_ELEVATIONS = 4, 4, 4, 2, 2, 1, 1, 1, 1  # how likely each ten degrees are, before any is known
LEAST_SHARE = 0.003
# The prior's weight grows from the first to the second as the cameras prove to lie on one orbit.
PRIOR_WEIGHTS, ORBIT_BANDS, ON_AN_ORBIT = (0.5, 3.0), 3, (0.7, 0.9)
# Cameras are upright if so many of the images match their nearest other with so small a turn.
UPRIGHT_SHARE, SMALL_TURN, TURNS = 1 / 3, math.radians(20), 72


def are_upright(images: Outline) -> bool:
    """Whether these images were taken by upright cameras. By chance, a ninth would seem so."""
    energy = images.energy
    errors = energy - 2 * matching.plain_overlaps(images.spectra, images.spectra)
    nearest = images.take(errors.fill_diagonal_(math.inf).argmin(1))
    angles = matching.errors_by_turn(images, nearest, TURNS).argmin(1) * (2 * math.pi / TURNS)
    return bool((angles.cos() > math.cos(SMALL_TURN)).float().mean() > UPRIGHT_SHARE)


def directions(count: int, upright: bool, like: Tensor, at_random: bool = False) -> Tensor:
    """Spread cameras evenly over where they may stand, as rotations, (count, 3, 3)."""
    if upright:
        return poses.upright_directions(count, like, at_random)
    cameras = poses.even_directions(count, like)
    return cameras @ poses.random_rotation(like) if at_random else cameras


def bands_of(cameras: Tensor) -> Tensor:
    """Give each upright camera's band of elevation, one-hot."""
    count = len(FIRST_ELEVATIONS)
    bands = cameras[:, 2, 2].clamp(0, 1).asin() * (2 * count / math.pi)
    return F.one_hot(bands.long().clamp_max(count - 1), count).to(cameras)


def handicaps(cameras: Tensor, elevations: Tensor, temperature: float) -> Tensor:
    """Compute the factor, from 1, on the errors of each camera, by how rare its elevation is."""
    bands = bands_of(cameras)
    prior = bands @ ((elevations + LEAST_SHARE) / bands.sum(0).clamp_min(1))
    (least, most), (few, many) = PRIOR_WEIGHTS, ON_AN_ORBIT
    on_one = elevations.unfold(0, ORBIT_BANDS, 1).sum(1).max()
    weight = least + (most - least) * ((on_one - few) / (many - few)).clamp(0, 1)
    return (prior.max() / prior) ** (weight * temperature)
