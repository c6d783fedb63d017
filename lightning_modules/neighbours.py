"""Pairs an image with a similar one, so that agreement also spans what no augmentation imitates."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from datamodules.images import Batch
from lightning_modules import checks
from lightning_modules.method import Method
from lightning_modules.precision import full_precision
from neighbours.graph import Comparison, link_similar, walk
from neighbours.graph import form_manifolds as form_sheets

LARGEST_POOL, LONGEST_WALK, MOST_LINKS = 16_384, 1_000_000, 256
ROWS_AT_ONCE = 512
SHEET_SAMPLE = 60_000  # dense enough to tell, in 250 MB


@dataclass(frozen=True)
class Neighbours:
    """Take the second view from another image. With no `pool` or `walk`, both are of one image.

    Args:
        pool: Take the nearest, by the method's own features, of this many random training images.
            A smaller pool gives more distant neighbours.
        after_epochs: Epochs to train before a pool is searched, until the features are worth it.
        walk: Or walk this many random steps between images whose pixels are nearly the same.
            With a pool too, walks are taken only if the images form thin sheets.
        links: A step leads to one of this many nearest images.
        shared: And only if the two have this many of their nearest in common.
        compare: What makes images near, for a walk.
    """

    pool: int | None = None
    after_epochs: int = 1
    walk: int | None = None
    links: int = 12
    shared: int = 0
    compare: Comparison = "pixels"

    def __post_init__(self) -> None:
        checks.not_negative("neighbours", after_epochs=self.after_epochs)
        limits = ("pool", 2, LARGEST_POOL), ("walk", 1, LONGEST_WALK), ("links", 1, MOST_LINKS)
        for name, low, high in limits:
            if (value := getattr(self, name)) is not None and not low <= value <= high:
                raise ValueError(
                    f"model.neighbours.{name} must lie between {low} and {high}, not {value}"
                )
        if not 0 <= self.shared < self.links:
            raise ValueError(f"model.neighbours.shared must lie between 0 and {self.links - 1}")

    @property
    def used(self) -> bool:
        return bool(self.pool or self.walk)


class Partners:
    """The image that each training image is paired with, found anew in each epoch."""

    def __init__(self, settings: Neighbours) -> None:
        self.settings = settings
        self.graph: Tensor | None = None
        # With a pool too, the training images decide.
        self.walks = None if settings.walk and settings.pool else bool(settings.walk)

    @property
    def source(self) -> str | bool:
        """For the results. True if the images decide, and this process has not trained on them."""
        if self.walks is None or not self.settings.used:
            return self.settings.used
        return "by walks" if self.walks else "from a pool"

    @torch.compiler.disable
    def of(self, batch: Batch, method: Method, describe: Callable[[Tensor], Tensor]) -> Tensor:
        """The batch's partners, in [0, 1]. `describe` gives the features to search by."""
        settings = self.settings
        if self.walks is None:
            self.walks = form_sheets(method.batches(method.training_images[:SHEET_SAMPLE]))
        if not (self.walks or (settings.pool and method.current_epoch >= settings.after_epochs)):
            return method.to_unit(batch.images)
        table = method.once_per_epoch("partners", lambda: self._pair(method, describe))
        return method.training_batch(table[batch.indices])

    def _pair(self, method: Method, describe: Callable[[Tensor], Tensor]) -> Tensor:
        settings, batches = self.settings, method.batches(method.training_images)
        if settings.pool and not self.walks:
            with method.evaluating():
                features = torch.cat([describe(each).float() for each in batches])
            with full_precision(features):
                return nearest(features, settings.pool)
        if self.graph is None:
            graph = link_similar(batches, settings.links, settings.compare, settings.shared)
            self.graph = graph.to(method.device)
        return walk(self.graph, settings.walk or 0)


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
