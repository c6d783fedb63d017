"""Every use of Lightning's private members. `setup.cfg` bounds its version for this file's sake."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, cast

from pytorch_lightning import Callback, LightningModule, Trainer
from pytorch_lightning.loops.optimization import _AutomaticOptimization

OptimisationLoop = _AutomaticOptimization


def log_at_the_global_step(trainer: Trainer) -> None:
    """Correct the loggers' step, of which Lightning counts one too many in a resumed run."""
    trainer.fit_loop.epoch_loop._batches_that_stepped = trainer.global_step


def set_default_root_dir(trainer: Any, path: Path) -> None:
    trainer._default_root_dir = str(path)


def loggers_will_write(trainer: Trainer) -> bool:
    return trainer._logger_connector.should_update_logs


@contextmanager
def as_training_step(module: LightningModule) -> Iterator[None]:
    """Let the module call `log`, which refuses to run outside a hook."""
    module._current_fx_name = "training_step"
    try:
        yield
    finally:
        module._current_fx_name = None


class EndsCurves(Callback):
    """Ends the curve of a loss term whose stage is over. Lightning would repeat its last value."""

    def __init__(self) -> None:
        self.names: set[str] = set()

    def on_train_batch_end(self, trainer: Trainer, pl_module: LightningModule, *_: Any) -> None:
        names = set(cast(Any, pl_module).loss_log.curves)
        for ended in self.names - names:
            trainer.fit_loop.epoch_loop._results.pop(f"training_step.{ended}", None)
        self.names = names


class LearningRates(Callback):
    """Logs the learning rates. Lightning's monitor adds rows, and knows only one optimiser."""

    def on_train_batch_start(self, trainer: Trainer, pl_module: LightningModule, *_: Any) -> None:
        if trainer.loggers and trainer.optimizers and loggers_will_write(trainer):
            for number, group in enumerate(trainer.optimizers[0].param_groups):
                pl_module.log(f"learning_rate/group_{number}", float(group["lr"]))
