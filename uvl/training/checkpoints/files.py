"""Writing a checkpoint whole, and checking one before it is used."""

import io
import pickle
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pytorch_lightning
import torch
import yaml
from pytorch_lightning.plugins import TorchCheckpointIO

from datamodules.images import ImageDataModule
from datamodules.preparation.picture import EDITION
from lightning_modules.method import Method
from uvl.training.configs.files import changed_settings, flattened, read_config
from uvl.training.runs import record as results
from uvl.training.runs.folder import RunFolder, replacing
from uvl.training.runs.integrity import is_damaged, refuse_other_weights

FORMAT_VERSION = 1


class AtomicCheckpoints(TorchCheckpointIO):
    """Lightning stages in the temporary folder, and from another disk that is a plain copy."""

    def save_checkpoint(
        self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None
    ) -> None:
        content = io.BytesIO()  # straight to a full disk, `torch.save` hides the cause
        torch.save(checkpoint, content)
        with replacing(Path(path)) as staged:
            staged.write_bytes(content.getbuffer())


def stamp(checkpoint: dict[str, Any], method: Method, arguments: Mapping[str, Any]) -> None:
    """`arguments` are those of the data."""
    levels, edition = arguments.get("levels"), arguments.get("edition")
    checkpoint.update(
        format_version=FORMAT_VERSION,
        method=method.name,
        levels=levels if isinstance(levels, str) else None,
        edition=edition if isinstance(edition, int) else EDITION,
    )


def trained_pixel_rules(path: Path, data_class: str) -> dict[str, Any]:
    """The `levels` and `edition` that a checkpoint was trained with, if its data had such settings.

    With no mark of them, a folder's images were scaled by their type, and under the first edition.
    """
    checkpoint = read_checkpoint(path)
    rules = {"levels": checkpoint.get("levels", "type"), "edition": checkpoint.get("edition", 1)}
    if "levels" in checkpoint:
        return rules if checkpoint["levels"] else {}
    of_such_data = data_class.rpartition(".")[2] in checkpoint
    config = RunFolder(path.absolute().parent.parent).config
    if not of_such_data and config.is_file():  # a run that trains nothing saves no data's state
        saved = dict(flattened(yaml.safe_load(read_config(config))))
        of_such_data = saved.get("data.class_path") == data_class
    return rules if of_such_data else {}


def save_weights(path: Path, method: Method, steps: int, arguments: Mapping[str, Any]) -> None:
    """A checkpoint that can be scored, but not trained on from."""
    weights = {name: each.cpu() for name, each in method.state_dict().items()}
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

    stored = checkpoint["state_dict"]
    try:
        method.load_state_dict(stored)
    except RuntimeError as fault:
        theirs, ours = (
            {name: tuple(tensor.shape) for name, tensor in state.items()}
            for state in (stored, method.state_dict())
        )
        name = next(each for each in theirs | ours if theirs.get(each) != ours.get(each))
        raise ValueError(
            f"{path} does not fit this config: {name} is {theirs.get(name, 'absent')} there "
            f"and {ours.get(name, 'absent')} here; {remedy}"
        ) from fault
    return checkpoint


def refuse_misplaced(path: Path, checkpoint: dict[str, Any]) -> None:
    """The `last.ckpt` of a run folder must be that run's."""
    folder = RunFolder(path.absolute().parent.parent)
    if folder.checkpoint != path.absolute() or not folder.config.is_file():
        return
    if folder.results.exists():
        refuse_other_weights(folder, results.read(folder), checkpoint)
    elif changed := changed_settings(checkpoint.get("config", "{}"), read_config(folder.config)):
        raise ValueError(
            f"{path} was saved with another {', '.join(changed[:3])} than {folder.config} has; "
            "put the run's own files back, or move the checkpoint out of that folder"
        )


def refuse_other_images(path: Path, checkpoint: dict[str, Any], data: ImageDataModule) -> None:
    """A checkpoint holds places among the images, so training cannot continue on others."""
    if checkpoint.get(type(data).__qualname__, data.state_dict()) != data.state_dict():
        raise ValueError(
            f"the images have changed since {path} was saved; restore them, or start a new run"
        )
