"""Callbacks that give a method what it asks of its data: neighbours, and a sample of images."""

import math
from typing import Any

import torch
from pytorch_lightning import Callback, Trainer
from pytorch_lightning.utilities import move_data_to_device
from torch import Tensor

from clustering.neighbours.pairing import Neighbours, Pairing, step_at_share
from datamodules.batches.split import Batch, Split, Splits


class PairMiner(Callback):
    """Mines a positive pair for each training image, for a method that sets `neighbours`."""

    state_key = "Serving"  # its name in checkpoints
    wanted: Neighbours | None = None
    pairing: Pairing | None = None
    table: Tensor | None = None  # the place of each image's partner
    epoch = -1  # the one for which the table was drawn

    def setup(self, trainer: Trainer, pl_module: Any, stage: str) -> None:
        wanted, split = getattr(pl_module, "neighbours", None), _training_split(trainer)
        self.wanted = wanted if isinstance(wanted, Neighbours) and wanted.used else None
        self.pairing, self.table, self.epoch = None, None, -1
        if self.wanted and split:
            self.split = split
            self.pairing = Pairing(
                self.wanted,
                images=lambda count: pl_module.batches(split.pixels[:count]),
                features=lambda: pl_module.neighbour_features(split.pixels),
                device=trainer.strategy.root_device,
            )

    def on_train_batch_start(self, trainer: Trainer, pl_module: Any, batch: Any, *_: Any) -> None:
        wanted, is_paired = self.wanted, getattr(batch, "neighbours", None) is not None
        if wanted is None or is_paired or _too_early(wanted, trainer):
            return
        if self.pairing and isinstance(batch, Batch):
            if self.epoch != trainer.current_epoch:  # one rank searches for all
                self.epoch = trainer.current_epoch
                table = self.pairing.draw(self.epoch) if trainer.is_global_zero else None
                self.table = trainer.strategy.broadcast(None if table is None else table.cpu())
            batch.neighbours = self._neighbours_of(batch)
        elif wanted.walk or wanted.nearest or trainer.current_epoch >= wanted.after_epochs:
            raise TypeError(
                "the method asks for neighbours, but its batch has none; train on an "
                "ImageDataModule whose hooks return a Batch, or give each Batch its `neighbours`"
            )

    def state_dict(self) -> dict[str, Any]:
        """Save what a resumed run must not work out anew: the nearest, or whether to walk."""
        if self.pairing and self.pairing.settings.nearest:
            return {"nearest": self.pairing.graph}
        images_decide = self.pairing and self.pairing.settings.source is True
        return {"walks": self.pairing.walks} if self.pairing and images_decide else {}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        if self.pairing and self.pairing.settings.nearest:
            self.pairing.graph = state_dict.get("nearest")
        elif self.pairing and self.pairing.settings.source is True:
            self.pairing.walks = state_dict.get("walks")

    def _neighbours_of(self, batch: Batch) -> Tensor | None:
        if self.table is None:
            return None
        places = batch.indices if batch.host_indices is None else torch.tensor(batch.host_indices)
        self.table = self.table.to(places.device)
        return move_data_to_device(self.split.images_at(self.table[places]), batch.images.device)


class TrainingSample(Callback):
    """Lends a method that sets `sample_size` that many training images, while it trains."""

    lent = False

    def setup(self, trainer: Trainer, pl_module: Any, stage: str) -> None:
        count, split = getattr(pl_module, "sample_size", 0), _training_split(trainer)
        has_none = getattr(pl_module, "sample", None) is None
        if split and isinstance(count, int) and count and has_none:
            pl_module.set_sample(split.pixels[:count])
            self.lent = True

    def teardown(self, trainer: Trainer, pl_module: Any, stage: str) -> None:
        if self.lent:
            pl_module.set_sample(None)
        self.lent = False

    def on_exception(self, trainer: Trainer, pl_module: Any, exception: BaseException) -> None:
        self.teardown(trainer, pl_module, "fit")


def _training_split(trainer: Any) -> Split | None:
    """Return the training images, if the trainer is fitting one of our data modules."""
    splits = getattr(trainer.datamodule, "splits", None) if trainer.state.fn == "fit" else None
    return splits.train if isinstance(splits, Splits) else None


def _too_early(wanted: Neighbours, trainer: Trainer) -> bool:
    """Whether the step at which the nearest neighbours are searched is still to come."""
    if not wanted.nearest:
        return False
    steps = trainer.estimated_stepping_batches
    if not 0 <= steps < math.inf:
        raise ValueError("model.neighbours.nearest needs a run with an end; set trainer.max_epochs")
    return trainer.global_step < step_at_share(wanted.after_share, steps)
