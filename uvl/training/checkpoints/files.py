"""Writes a checkpoint whole, and checks one as it is read."""

import io
import pickle
import textwrap
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pytorch_lightning
import torch
from pytorch_lightning.plugins import TorchCheckpointIO

from datamodules.preparation.picture import EDITION
from lightning_modules.method import Method
from uvl.training.run_files.folder import replacing
from uvl.training.run_files.record import is_damaged

FORMAT_VERSION = 1


class AtomicCheckpoints(TorchCheckpointIO):
    """Replaces a checkpoint in one step. Lightning may copy it from another disk instead."""

    def save_checkpoint(
        self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None
    ) -> None:
        content = io.BytesIO()  # straight to a full disk, `torch.save` hides the cause
        torch.save(checkpoint, content)
        with replacing(Path(path)) as staged:
            staged.write_bytes(content.getbuffer())


def stamp(checkpoint: dict[str, Any], method: Method, arguments: Mapping[str, Any]) -> None:
    """Mark a checkpoint with its format, its method and the data's `arguments` for pixels."""
    levels, edition = arguments.get("levels"), arguments.get("edition")
    checkpoint.update(
        format_version=FORMAT_VERSION,
        method=method.name,
        levels=levels if isinstance(levels, str) else None,
        edition=edition if isinstance(edition, int) else EDITION,
    )


def save_weights(path: Path, method: Method, steps: int, arguments: Mapping[str, Any]) -> None:
    """Write a checkpoint of weights alone, which can be scored but not trained on from."""
    weights = {name: tensor.cpu() for name, tensor in method.state_dict().items()}
    checkpoint = {"state_dict": weights, "global_step": steps}
    checkpoint["pytorch-lightning_version"] = pytorch_lightning.__version__
    stamp(checkpoint, method, arguments)
    AtomicCheckpoints().save_checkpoint(checkpoint, path)


def read_checkpoint(path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise FileNotFoundError(f"there is no checkpoint {path}; a run's is checkpoints/last.ckpt")
    damaged = ValueError(
        f"{path} is truncated, damaged or not a checkpoint of weights; copy it again, or train anew"
    )
    if zipfile.is_zipfile(path) and is_damaged(path):
        raise damaged
    try:
        checkpoint = torch.load(path, map_location="cpu", weights_only=True)
    except (pickle.UnpicklingError, RuntimeError, EOFError, OSError, LookupError) as error:
        raise damaged from error
    if not isinstance(checkpoint, dict) or not {"format_version", "method"} <= set(checkpoint):
        raise ValueError(f"{path} was not written by this project")
    if checkpoint["format_version"] > FORMAT_VERSION:
        raise ValueError(f"{path} was written by a newer release; upgrade to read it")
    return checkpoint


def load_weights(path: Path, method: Method) -> dict[str, Any]:
    """Put a checkpoint's weights into `method` if they fit, and return the whole checkpoint."""
    checkpoint = read_checkpoint(path)
    remedy = "use the config.yaml of its run"
    if checkpoint["method"] != method.name:
        raise ValueError(f"{path} holds {checkpoint['method']}, not {method.name}; {remedy}")
    try:
        method.load_state_dict(checkpoint["state_dict"])
    except RuntimeError as fault:
        cause = textwrap.shorten(str(fault).partition("\n")[2], 200).rstrip(".")
        raise ValueError(f"{path} does not fit this config ({cause}); {remedy}") from fault
    return checkpoint
