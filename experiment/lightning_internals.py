"""Every use of Lightning's private members. `setup.cfg` bounds its version for this file's sake."""

from collections.abc import Mapping

from pytorch_lightning import LightningModule, Trainer
from pytorch_lightning.loops.optimization import _AutomaticOptimization
from torch import Tensor

OptimisationLoop = _AutomaticOptimization


def log_at_the_global_step(trainer: Trainer) -> None:
    """Lightning counts one step too many for its loggers when it continues a run."""
    trainer.fit_loop.epoch_loop._batches_that_stepped = trainer.global_step


def loggers_will_write(trainer: Trainer) -> bool:
    return trainer._logger_connector.should_update_logs


def log_as_training_step(module: LightningModule, curves: Mapping[str, Tensor]) -> None:
    """`log` refuses to run outside a hook."""
    module._current_fx_name = "training_step"
    module.log_dict(curves)
    module._current_fx_name = None
