"""Ranks start from one seed, so that their weights agree. Their random views must not."""

import torch
from pytorch_lightning import Callback, LightningModule, Trainer


class RankSeeds(Callback):
    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if trainer.world_size > 1:
            torch.manual_seed(int(torch.randint(2**62, (trainer.world_size,))[trainer.global_rank]))
