"""Which checkpoint a run starts from, whether it may, and in which folder it then goes on."""

from pathlib import Path

from datamodules.images import ImageDataModule
from lightning_modules.method import Method
from uvl.training.checkpoints.files import load_weights, refuse_misplaced, refuse_other_images
from uvl.training.configs.files import changed_settings
from uvl.training.runs.folder import RunFolder, continued_folder
from uvl.training.runs.metrics_file import read_curves
from uvl.training.settings import LAST, RunSettings


def find_checkpoint(given: str | Path | None, run_dir: Path | None) -> Path | None:
    if given is None or Path(given) != LAST:
        return None if given is None else Path(given)
    if run_dir is None:
        raise ValueError("--ckpt_path last needs --run_dir, whose checkpoint it means")
    path = RunFolder(run_dir).checkpoint
    return path if path.exists() else None


def check_checkpoint(
    path: Path | None, method: Method, data: ImageDataModule, evaluate_only: bool
) -> int:
    """Load its weights into `method`, and give the step that the run starts from."""
    if path is None:
        if evaluate_only and method.learns:
            raise ValueError("--evaluate_only needs a checkpoint; give one with --ckpt_path")
        return 0
    checkpoint = load_weights(path, method)
    refuse_misplaced(path, checkpoint)
    if not evaluate_only:
        refuse_other_images(path, checkpoint, data)
        if method.learns and "optimizer_states" not in checkpoint:
            raise ValueError(
                f"{path} holds the weights alone, so training cannot go on from it; "
                "score it with --evaluate_only true"
            )
    return checkpoint["global_step"]


def folder_to_continue(
    settings: RunSettings, run_dir: Path | None, checkpoint: Path | None, config: str
) -> RunFolder | None:
    if run_dir and settings.ckpt_path and Path(settings.ckpt_path) == LAST:
        checkpoint = RunFolder(run_dir).checkpoint  # it may have been killed before it had one
    if checkpoint is None or settings.evaluate_only:
        return None
    folder = continued_folder(run_dir, checkpoint)
    if folder is None:
        return None
    if changed := changed_settings(folder.config.read_text("utf-8"), config):
        raise ValueError(
            f"the run in {folder.path} has another {', '.join(changed[:3])}; continue it "
            f"with --config {folder.config}, or give another --run_dir"
        )
    read_curves(folder.metrics)  # if it cannot be continued, say so before training
    return folder
