"""Now `neighbours.pairing`. A method sets `self.neighbours`, and reads `batch.partners`."""

from collections.abc import Callable

import torch
from torch import Tensor

from datamodules.images import Batch
from lightning_modules.method import Method
from lightning_modules.shared.precision import full_precision
from neighbours.pairing import (
    LARGEST_POOL,
    LONGEST_WALK,
    MOST_LINKS,
    ROWS_AT_ONCE,
    Neighbours,
    Pairing,
)
from neighbours.pairing import MANIFOLD_SAMPLE as SHEET_SAMPLE
from neighbours.pairing import nearest_in_pools as nearest

__all__ = [
    "LARGEST_POOL",
    "LONGEST_WALK",
    "MOST_LINKS",
    "ROWS_AT_ONCE",
    "SHEET_SAMPLE",
    "Neighbours",
    "Partners",
    "nearest",
]


class Partners(Pairing):
    def __init__(self, settings: Neighbours) -> None:
        super().__init__(settings, images=lambda _: [], features=Tensor)

    @torch.compiler.disable
    def of(self, batch: Batch, method: Method, describe: Callable[[Tensor], Tensor]) -> Tensor:
        """The batch's partners, in [0, 1]. `describe` gives the features to search by."""
        if not self.settings.used:
            return method.to_unit(batch.images)

        def features() -> Tensor:
            with method.evaluating():
                return torch.cat([describe(each).float() for each in self.images(None)])

        def draw() -> Tensor:
            with full_precision(batch.images):
                table = self.draw(method.current_epoch)
            return torch.empty(0, dtype=torch.long) if table is None else table

        self.images = lambda count: method.batches(method.training_images[:count])
        self.features = features
        with full_precision(batch.images):
            self.decide()  # a run that continues in its last epoch draws no more
        table = method.once_per_epoch("partners", draw)
        if not len(table):
            return method.to_unit(batch.images)
        return method.training_batch(table[batch.indices])
