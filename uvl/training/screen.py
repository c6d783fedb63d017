"""What a run prints: its devices, a progress bar, and the table of scores."""

import shlex
from typing import Any

import torch
from pytorch_lightning import LightningModule, Trainer
from pytorch_lightning.callbacks.progress.tqdm_progress import Tqdm, TQDMProgressBar

from uvl.messages import counted
from uvl.training.run_files.folder import RunFolder
from uvl.training.run_files.record import describe_accuracy, describe_test
from uvl.training.run_files.titles import describe_method

LABELLED_COLUMNS = {
    "matched": "matched_accuracy",
    "majority": "majority_accuracy",
    "NMI": "nmi",
    "ARI": "ari",
}
LABEL_FREE_COLUMNS = {
    "silhouette": "silhouette",
    "largest": "largest_cluster",
    "smallest": "smallest_cluster",
}
NO_ACCURACY = "There is no accuracy without labels; --data.labels takes `folders` or a CSV."


def describe_start(trainer: Trainer, batch_size: int, trains: bool) -> str:
    """Say which devices a run takes, and its whole batch. `batch_size` is that of one device."""
    device = trainer.strategy.root_device
    name = torch.cuda.get_device_name(device) if device.type == "cuda" else device.type.upper()
    if not trains:
        return f"Clustering on 1 device ({name}), with no training."
    whole = batch_size * trainer.world_size * trainer.accumulate_grad_batches
    devices = counted(trainer.world_size, "device")
    return f"Training on {devices} ({name}), with a whole batch of {whole} images."


class Progress(TQDMProgressBar):
    """One progress bar, with the loss and the latest accuracy."""

    def init_validation_tqdm(self) -> Tqdm:
        return Tqdm(disable=True)

    def get_metrics(self, trainer: Trainer, pl_module: LightningModule) -> dict[str, Any]:
        metrics = super().get_metrics(trainer, pl_module)
        metrics.pop("v_num", None)
        # Read here, and not logged with `prog_bar`, which would wait for the GPU at every step.
        loss = trainer.callback_metrics.get("train/loss")
        return metrics if loss is None else {"loss": float(loss), **metrics}


def summary(folder: RunFolder | None, results: dict[str, Any]) -> str:
    """Return the table of scores that ends a run, and where to find its files."""
    labelled = results["accuracy"] is not None
    columns = LABELLED_COLUMNS if labelled else LABEL_FREE_COLUMNS
    lines = [
        f"\n{describe_method(results)} on {results['dataset']}, {describe_test(results)}, "
        f"{results['wall_seconds']:.0f} s\n",
        f"  {'clusterer':<12}{'clusters':>9}" + "".join(f"{title:>11}" for title in columns),
    ]
    for name, scored in results["evaluations"].items():
        cells = "".join(f"{scored[key]:>11.4f}" for key in columns.values())
        lines.append(f"  {name:<12}{scored['clusters']:>9}{cells}")
    for name, score in results["supervised"].items():
        if name != "val":
            lines.append(f"  {name} {score:.4f} (trained on labels, scored on other images)")
    if choice := results.get("cluster_choice"):
        lines.append(f"\n{choice['reason']}")
    lines.append(f"\nAccuracy {describe_accuracy(results)}" if labelled else f"\n{NO_ACCURACY}")
    if explained := results.get("explained"):
        lines.append(f"Its shapes, in shapes/, explain {explained:.0%} of a usual image's detail.")
    if error := results.get("rotation_error"):
        strict = "" if error["forgives_symmetries"] else "; render anew to have symmetries forgiven"
        lines.append(f"The rotations' median error is {error['median']:.1f} degrees{strict}.")
    if folder:
        page = folder.report.name
        lines.append(f"Results are in {folder.path}; open {page} there. For curves and pictures:")
        lines.append(f"  tensorboard --logdir {shlex.quote(str(folder.path))}")
    return "\n".join(lines)
