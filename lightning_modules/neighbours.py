"""Pairs an image with a similar one, so that agreement also spans what no augmentation imitates."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from datamodules.images import Batch
from lightning_modules import checks
from lightning_modules.method import Method

LARGEST_POOL = 16_384
ROWS_AT_ONCE = 512


@dataclass(frozen=True)
class Neighbours:
    """Take the second view from the image's nearest neighbour, by the method's own features.

    Args:
        pool: Search among this many random training images; a smaller pool gives more distant
            neighbours. With none, both views are of one image.
        after_epochs: Epochs to train first, until the features are worth searching.
    """

    pool: int | None = None
    after_epochs: int = 1

    def __post_init__(self) -> None:
        checks.not_negative("neighbours", after_epochs=self.after_epochs)
        if self.pool is not None and not 2 <= self.pool <= LARGEST_POOL:
            raise ValueError(
                f"model.neighbours.pool must lie between 2 and {LARGEST_POOL}, not {self.pool}"
            )


class Partners:
    """The image that each training image is paired with, found anew in each epoch."""

    def __init__(self, settings: Neighbours) -> None:
        self.settings = settings
        self.epoch, self.table = -1, torch.empty(0)

    def of(self, batch: Batch, method: Method, describe: Callable[[Tensor], Tensor]) -> Tensor:
        """The batch's partners, in [0, 1]. `describe` gives the features to search by."""
        if self.settings.pool is None or method.current_epoch < self.settings.after_epochs:
            return method.to_unit(batch.images)
        images = method.training_images
        if self.epoch != method.current_epoch:
            with method.evaluating():
                features = torch.cat([describe(each).float() for each in method.batches(images)])
            self.epoch, self.table = method.current_epoch, nearest(features, self.settings.pool)
        return method.to_unit(torch.from_numpy(images[self.table[batch.indices.cpu()].numpy()]))


def nearest(features: Tensor, pool: int) -> Tensor:
    """Deal the rows into random groups of about `pool`; give each its group's most similar row."""
    unit, table = F.normalize(features), torch.empty(len(features), dtype=torch.long)
    for group in torch.randperm(len(unit)).tensor_split(max(1, len(unit) // pool)):
        members = unit[group]
        for start in range(0, len(group), ROWS_AT_ONCE):
            rows = slice(start, start + ROWS_AT_ONCE)
            similarities = members[rows] @ members.T
            similarities.diagonal(start).fill_(-torch.inf)
            table[group[rows]] = group[similarities.argmax(1).cpu()]
    return table
