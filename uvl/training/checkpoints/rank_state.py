"""Saves what each rank has beside the weights: random state, a place in the epoch, and pairs."""

import warnings
from typing import Any

import torch
from pytorch_lightning import Callback, LightningModule, Trainer

from datamodules.batches.callbacks import PairMiner
from datamodules.batches.split import ResumableLoader
from uvl.training.migration import current_rank_state


def pair_miner(trainer: Any) -> PairMiner:
    return next(callback for callback in trainer.callbacks if isinstance(callback, PairMiner))


class RankState(Callback):
    """Gives each rank its own random stream, and restores its state in a resumed run."""

    def __init__(self) -> None:
        self.ranks: list[dict[str, Any]] = []
        self.resumed: dict[str, Any] | None = None

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        # Ranks start from one seed, so that their weights agree. Their views and noise must not.
        if trainer.world_size > 1:
            torch.manual_seed(int(torch.randint(2**62, (trainer.world_size,))[trainer.global_rank]))
        if not self.ranks:
            return
        stretch = trainer.num_training_batches / self.ranks[0]["batches"]
        if len(self.ranks) == trainer.world_size and stretch == 1:
            self.resumed = self.ranks[trainer.global_rank]
            if isinstance(trainer.train_dataloader, ResumableLoader):
                trainer.train_dataloader.resume_at = self.resumed.get("position")
            if (miner := pair_miner(trainer)).pairing and self.resumed["pairs"]:
                miner.epoch, miner.table = self.resumed["pairs"]
                if trainer.is_global_zero:  # the results say how it paired, if it draws no more
                    miner.pairing.decide()
            return
        warnings.warn(
            "The checkpoint is from another number of devices or of steps in an epoch, "
            "so this run will differ from an unbroken one.",
            stacklevel=1,
        )
        if trainer.max_steps == -1:  # the schedule spans epochs, so keep its place among them
            for config in trainer.lr_scheduler_configs:
                config.scheduler.last_epoch = round(config.scheduler.last_epoch * stretch)

    def on_train_batch_start(self, trainer: Trainer, pl_module: LightningModule, *_: Any) -> None:
        """Restore the random state, at the point of a step where checkpoints are taken."""
        if self.resumed is None:
            return
        state, self.resumed, device = self.resumed, None, pl_module.device
        miner, saved_in = pair_miner(trainer), state["pairs"][0] if state["pairs"] else -1
        if miner.table is None or miner.epoch == saved_in:  # or new pairs have moved the stream on
            torch.set_rng_state(state["cpu"])
        if device.type != "cpu" and device.type in state:
            torch.get_device_module(device).set_rng_state(state[device.type], device)

    def gather(self, trainer: Trainer, before_step: bool) -> None:
        """Collect the state of all ranks. Every rank must call it before a checkpoint is saved."""
        device = trainer.lightning_module.device
        state: dict[str, Any] = {"pairs": None, "cpu": torch.get_rng_state()}
        if (miner := pair_miner(trainer)).table is not None:
            state["pairs"] = miner.epoch, miner.table.cpu()
        state["batches"] = trainer.num_training_batches
        if before_step and isinstance(trainer.train_dataloader, ResumableLoader):
            state["position"] = trainer.train_dataloader.position
        if device.type != "cpu":
            state[device.type] = torch.get_device_module(device).get_rng_state(device)
        self.ranks = [state] * trainer.world_size
        if trainer.world_size > 1:
            torch.distributed.all_gather_object(self.ranks, state)

    def state_dict(self) -> dict[str, Any]:
        return {"ranks": self.ranks}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.ranks = list(map(current_rank_state, state_dict["ranks"]))
