"""Ways to break a run at a known step, and what a continued run must share with an unbroken one."""

import os
import shutil
import signal
import tempfile

import torch
from pytorch_lightning import Callback
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from tests.helpers import NETWORK_CONFIGS, clusters_of, results_of, rows_of

# Neighbours and InfoGAN's restarts begin early, so that short runs have that state too.
SHORTENED = {
    "scae_contrastive": ["--model.presence_noise=1"],
    "scae": ["--model.object_sets=2"],
    "moco": ["--model.neighbours.after_epochs=1", "--evaluation.final_only=[]"],
    "infogan": ["--model.kmeans_epoch=1"],
    "autoencoder": ["--evaluation.headline.clusters=10"],
    "best": ["--model.neighbours.after_epochs=1"],
}
# Every `configs/*_mnist.yaml` that trains, so a new method needs no entry here.
SHORT_RUNS = {
    name: [f"--config={name}_mnist", *SHORTENED.get(name, [])]
    for name in (config.removesuffix("_mnist") for config in NETWORK_CONFIGS)
    if name != "infogan_pure"  # its steps are a part of `infogan`'s
}


class Signal(Callback):
    """Has the last rank send itself the signal `name`, after the backward pass of this step."""

    def __init__(self, name: str, step: int):
        self.number, self.step = signal.Signals[name], step

    def on_before_optimizer_step(self, trainer, pl_module, optimizer):
        if (trainer.global_step, trainer.global_rank) == (self.step, trainer.world_size - 1):
            os.kill(os.getpid(), self.number)


def signal_flag(name, step):
    return (
        "--trainer.callbacks+={class_path: tests.interruptions.Signal, "
        f"init_args: {{name: {name}, step: {step}}}}}"
    )


def assert_same_run(folder, unbroken):
    ours, theirs = (torch.load(run / "checkpoints/last.ckpt") for run in (folder, unbroken))
    torch.testing.assert_close(ours["state_dict"], theirs["state_dict"], rtol=0, atol=0)
    assert clusters_of(folder) == clusters_of(unbroken)
    assert results_of(folder)["steps"] == results_of(unbroken)["steps"]
    assert rows_of(folder / "metrics.csv") == rows_of(unbroken / "metrics.csv")
    assert _events(folder) == _events(unbroken)
    assert [path.name for path in (folder / "checkpoints").iterdir()] == ["last.ckpt"]


def _events(folder):
    with tempfile.TemporaryDirectory() as ordered:
        for place, file in enumerate(sorted(folder.glob("*.tfevents.*"), key=_when_opened)):
            shutil.copy(file, f"{ordered}/events.out.tfevents.{place:04}")
        events = EventAccumulator(ordered, {"images": 0, "scalars": 0}).Reload()
    tags = events.Tags()
    curves = {tag: [(e.step, e.value) for e in events.Scalars(tag)] for tag in tags["scalars"]}
    return curves | {tag: [e.step for e in events.Images(tag)] for tag in tags["images"]}


def _when_opened(file):
    """Return a key that orders event files by when they were opened.

    TensorBoard sorts their names as text. These runs are so short that a process's 99th and 100th
    file can share a second, and would then be read in the wrong order.
    """
    _, _, _, second, *_, process, count = file.name.removesuffix(".scores").split(".")
    return int(second), int(process), int(count)
