"""Finds the checkpoint that a run starts from, checks it, and finds the folder to go on in."""

from pathlib import Path
from typing import Any

from datamodules.images import ImageDataModule
from lightning_modules.method import Method
from uvl.training.checkpoints.files import load_weights
from uvl.training.configs.files import changed_settings, read_config
from uvl.training.run_files import record
from uvl.training.run_files.folder import RunFolder
from uvl.training.run_files.metrics_file import read_curves
from uvl.training.settings import RunSettings

LAST = Path("last")


def find_checkpoint(given: str | Path | None, run_dir: str | Path | None) -> Path | None:
    """Return the file that `--ckpt_path` means. `last` means none until the run has saved one."""
    if given is None or Path(given) != LAST:
        return None if given is None else Path(given)
    if run_dir is None:
        raise ValueError("--ckpt_path last needs --run_dir, whose checkpoint it means")
    path = RunFolder(Path(run_dir).expanduser()).checkpoint
    return path if path.exists() else None


def check(path: Path | None, method: Method, data: ImageDataModule, evaluate_only: bool) -> int:
    """Load a checkpoint's weights into `method` if it suits the run, and return its step."""
    if path is None:
        if evaluate_only and method.learns:
            raise ValueError("--evaluate_only needs a checkpoint; give one with --ckpt_path")
        return 0
    checkpoint = load_weights(path, method)
    _refuse_misplaced(path, checkpoint)
    images = data.state_dict()  # a checkpoint holds places among them
    if not evaluate_only and checkpoint.get(type(data).__qualname__, images) != images:
        raise ValueError(
            f"the images have changed since {path} was saved; restore them, or start a new run"
        )
    if not evaluate_only and method.learns and "optimizer_states" not in checkpoint:
        raise ValueError(
            f"{path} holds the weights alone, so training cannot go on from it; "
            "score it with --evaluate_only true"
        )
    return checkpoint["global_step"]


def folder_to_continue(
    settings: RunSettings, run_dir: Path | None, checkpoint: Path | None, config: str
) -> RunFolder | None:
    """Return the folder of the unfinished run that `checkpoint` ends, unless another is given."""
    if run_dir and settings.ckpt_path and Path(settings.ckpt_path) == LAST:
        checkpoint = RunFolder(run_dir).checkpoint  # it may have been killed before it had one
    if checkpoint is None or settings.evaluate_only:
        return None
    folder = RunFolder(checkpoint.resolve().parent.parent)
    unfinished = folder.config.exists() and not folder.results.exists()
    is_meant = run_dir is None or run_dir.resolve() == folder.path
    if not (unfinished and is_meant and folder.checkpoint == checkpoint.resolve()):
        return None
    if changed := changed_settings(folder.config.read_text("utf-8"), config):
        raise ValueError(
            f"the run in {folder.path} has another {', '.join(changed[:3])}; continue it "
            f"with --config {folder.config}, or give another --run_dir"
        )
    read_curves(folder.metrics)  # if it cannot be continued, say so before training
    return folder


def _refuse_misplaced(path: Path, checkpoint: dict[str, Any]) -> None:
    """Raise if the `last.ckpt` of a run folder is another run's."""
    folder = RunFolder(path.absolute().parent.parent)
    if folder.checkpoint != path.absolute() or not folder.config.is_file():
        return
    if folder.results.exists():
        record.refuse_other_weights(folder, record.read(folder), checkpoint)
    elif changed := changed_settings(checkpoint.get("config", "{}"), read_config(folder.config)):
        raise ValueError(
            f"{path} was saved with another {', '.join(changed[:3])} than {folder.config} has; "
            "put the run's own files back, or move the checkpoint out of that folder"
        )
