"""Writing `last.ckpt`, and checking a checkpoint before it is used."""

import pickle
from pathlib import Path
from typing import Any

import torch
from pytorch_lightning import LightningModule, Trainer
from pytorch_lightning.callbacks import Checkpoint

from experiment.run_folder import replacing
from lightning_modules.method import Method

FORMAT_VERSION = 1


class LastCheckpoint(Checkpoint):
    """Keeps the newest state. It monitors nothing: a choice by accuracy would read labels."""

    def __init__(self, path: Path, method: str) -> None:
        self.path, self.method = path, method

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        for name, tensor in pl_module.state_dict().items():
            if not tensor.isfinite().all():
                raise FloatingPointError(f"at step {trainer.global_step} {name} is not finite")
        self.save(trainer)

    def on_fit_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if not trainer.strategy.broadcast(self.path.exists()):  # no epoch was left to train
            self.save(trainer)

    def on_save_checkpoint(
        self, trainer: Trainer, pl_module: LightningModule, checkpoint: dict[str, Any]
    ) -> None:
        checkpoint.update(format_version=FORMAT_VERSION, method=self.method)

    def save(self, trainer: Trainer) -> None:
        if not trainer.is_global_zero:
            trainer.save_checkpoint(self.path, weights_only=False)  # only waits for rank 0
            return
        # Lightning stages in the temporary folder, and from another disk that is a plain copy.
        with replacing(self.path) as staged:
            trainer.save_checkpoint(staged, weights_only=False)


def load_weights(path: Path, method: Method) -> dict[str, Any]:
    """Put a checkpoint's weights into `method` if they fit, and return the whole checkpoint."""
    if not path.is_file():
        raise FileNotFoundError(f"there is no checkpoint {path}; a run's is checkpoints/last.ckpt")
    try:
        checkpoint = torch.load(path, map_location="cpu", weights_only=True)
    except (pickle.UnpicklingError, RuntimeError, EOFError, OSError, LookupError) as error:
        raise ValueError(f"{path} is truncated, damaged or not a checkpoint of weights") from error
    if not isinstance(checkpoint, dict) or not {"format_version", "method"} <= set(checkpoint):
        raise ValueError(f"{path} was not written by this project")
    if checkpoint["format_version"] > FORMAT_VERSION:
        raise ValueError(f"{path} was written by a newer release; upgrade to read it")
    remedy = "use the config.yaml of its run"
    if checkpoint["method"] != method.name:
        raise ValueError(f"{path} holds {checkpoint['method']}, not {method.name}; {remedy}")

    stored, wanted = (
        {name: tuple(tensor.shape) for name, tensor in state.items()}
        for state in (checkpoint["state_dict"], method.state_dict())
    )
    for name in stored | wanted:
        if stored.get(name) != wanted.get(name):
            raise ValueError(
                f"{path} does not fit this config: {name} is {stored.get(name, 'absent')} there "
                f"and {wanted.get(name, 'absent')} here; {remedy}"
            )
    method.load_state_dict(checkpoint["state_dict"])
    return checkpoint
