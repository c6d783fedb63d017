"""Writes `last.ckpt` with the state of every rank, and restores that state in a resumed run.

A checkpoint is taken each epoch, every few minutes, and when the run is told to stop, always just
before a step. All that came earlier is then validated and logged, so a continued run neither
repeats nor misses anything.
"""

import signal
import threading
import time
import warnings
from pathlib import Path
from types import FrameType
from typing import Any, cast

import torch
from pytorch_lightning import Callback, LightningModule, Trainer
from pytorch_lightning.callbacks import Checkpoint
from pytorch_lightning.loggers import TensorBoardLogger

from datamodules.batches.callbacks import PairMiner
from datamodules.batches.split import ResumableLoader
from lightning_modules.method import Method
from uvl.training.checkpoints.files import stamp
from uvl.training.lightning_internals import log_at_the_global_step
from uvl.training.migration import current_rank_state

# submitit has SLURM send this before it ends a job. Windows has no such signal.
WARNING_SIGNALS = [signal.SIGUSR2] if hasattr(signal, "SIGUSR2") else []


def pair_miner(trainer: Any) -> PairMiner:
    return next(callback for callback in trainer.callbacks if isinstance(callback, PairMiner))


class RankState(Callback):
    """Keeps each rank's own random stream, its place in the epoch, and its pairs."""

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


class Stopped(BaseException):
    """Raised when a signal has asked the run to stop, and its checkpoint is saved."""

    def __init__(self, number: int) -> None:
        self.signal = signal.Signals(number)


class LastCheckpoint(Checkpoint):
    """Saves the newest state, and never the best, since a choice by accuracy would read labels."""

    def __init__(
        self,
        path: Path,
        minutes: float,
        rank_state: RankState,
        each_epoch: bool = True,
        config: Path | None = None,
    ) -> None:
        """Save to `path`, with the text of `config`, which tells it from another run's file."""
        self.config = config.read_text("utf-8") if config and config.is_file() else None
        self.path, self.minutes, self.rank_state = path, minutes, rank_state
        self.each_epoch = each_epoch
        self.saved_at, self.signal = time.monotonic(), 0
        self.before_step = False

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        # In place of Lightning's handler, which saves nothing. It restores the old ones at the end.
        if threading.current_thread() is threading.main_thread():
            for number in signal.SIGTERM, signal.SIGINT, *WARNING_SIGNALS:
                signal.signal(number, self._note_signal)

    def on_train_batch_start(
        self, trainer: Trainer, pl_module: LightningModule, batch: Any, batch_idx: int
    ) -> None:
        log_at_the_global_step(trainer)
        if batch_idx % trainer.accumulate_grad_batches == 0:  # no gradient is half summed
            late = time.monotonic() - self.saved_at >= 60 * self.minutes
            due = late or (self.each_epoch and batch_idx == 0)
            self._save_and_stop_as_needed(trainer, due, before_step=True)

    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._save_and_stop_as_needed(trainer, due=True, before_step=False)

    def on_fit_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if not trainer.strategy.broadcast(self.path.exists()):  # no epoch was left to train
            trainer.save_checkpoint(self.path, weights_only=False)

    def on_save_checkpoint(
        self, trainer: Trainer, pl_module: LightningModule, checkpoint: dict[str, Any]
    ) -> None:
        data = getattr(trainer, "datamodule", None)
        stamp(checkpoint, cast(Method, pl_module), getattr(data, "init_arguments", {}))
        if self.config is not None:
            checkpoint["config"] = self.config
        if self.before_step:  # the batch in hand is counted already, but will be fetched again
            progress = checkpoint["loops"]["fit_loop"]["epoch_loop.batch_progress"]
            progress["total"]["ready"] -= 1
            progress["current"]["ready"] -= 1
            progress["is_last_batch"] = False

    def _note_signal(self, number: int, frame: FrameType | None) -> None:
        if number == self.signal == signal.SIGINT:  # a second Ctrl-C does not wait
            raise KeyboardInterrupt
        self.signal = number

    def _save_and_stop_as_needed(self, trainer: Trainer, due: bool, before_step: bool) -> None:
        save, stop_signal = int(due), self.signal
        if trainer.world_size > 1:  # clocks and signals differ between ranks, which must act as one
            own = torch.tensor([save, stop_signal], device=trainer.strategy.root_device)
            save, stop_signal = trainer.strategy.all_gather(own).amax(0).tolist()
        if save or stop_signal:
            self._save(trainer, before_step)
        if stop_signal:
            raise Stopped(stop_signal)

    def _save(self, trainer: Trainer, before_step: bool) -> None:
        method = cast(Method, trainer.lightning_module)
        method.loss_log.check()
        for name, tensor in method.state_dict().items():
            if not tensor.isfinite().all():
                raise FloatingPointError(f"at step {trainer.global_step} {name} is not finite")
        for logger in trainer.loggers:
            if isinstance(logger, TensorBoardLogger):
                logger.experiment.flush()
        self.rank_state.gather(trainer, before_step)
        self.before_step = before_step
        trainer.save_checkpoint(self.path, weights_only=False)
        self.before_step, self.saved_at = False, time.monotonic()
