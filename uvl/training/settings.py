"""The settings of a run, beside its method and its data."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import yaml

from clustering.kmeans import KMeans
from datamodules.images import ImageDataModule
from lightning_modules.method import Method
from lightning_modules.shared import plain
from uvl.callbacks import EvaluationSettings

CompileMode = Literal["auto", "default", "reduce-overhead", "max-autotune"]
# The settings that are flags of the same name, and keys of `config.yaml`.
FLAGS = "clusters", "save_minutes", "save_each_epoch", "compile", "cuda_graph", "tf32"


@dataclass(frozen=True)
class RunSettings:
    """How `run_method` trains a method, clusters its features and saves the result.

    Args:
        evaluation: How features are clustered and scored; by default by K-means, into ten.
        trainer: Arguments of Lightning's `Trainer`, such as `max_epochs`.
        seed: Decides the order of the images, the augmentation and the clusterer's start.
        clusters: The number of clusters, in place of the headline clusterer's; `auto` chooses it.
        run_dir: The run's folder. Without one, `train.py` makes a new folder in `runs/`, and
            `run_method` writes nothing unless it has a `run_name`.
        run_name: With no `run_dir`, make a new folder in `runs/` whose name starts so.
        ckpt_path: A checkpoint to continue from. `last` is `run_dir`'s, if it has one yet.
        evaluate_only: Score `ckpt_path`; do not train.
        save_minutes: Save a checkpoint this often within an epoch.
        save_each_epoch: Also save between epochs.
        compile: The mode of torch.compile for training. `auto` compiles a long run on a GPU.
        cuda_graph: Replay each step as one CUDA graph. By default a run does so wherever it can.
        tf32: Train with TF32 matrix products on a GPU.
        verbose: Print the devices at the start, and the scores at the end.
        seeded: The caller has seeded PyTorch already, and training goes on with that stream.
        config: The text of `config.yaml`; by default it is made from the run's own arguments.
    """

    evaluation: EvaluationSettings = field(default_factory=lambda: EvaluationSettings(KMeans()))
    trainer: Mapping[str, Any] = field(default_factory=dict)
    seed: int = 0
    clusters: int | Literal["auto"] | None = None
    run_dir: str | Path | None = None
    run_name: str | None = None
    ckpt_path: str | Path | None = None
    evaluate_only: bool = False
    save_minutes: float = 3.0
    save_each_epoch: bool = True
    compile: CompileMode | None = "auto"
    cuda_graph: bool | None = None
    tf32: bool = False
    verbose: bool = False
    seeded: bool = False
    config: str | None = None

    def __post_init__(self) -> None:
        if not self.save_minutes >= 0:
            raise ValueError(f"--save_minutes must be 0 or more, not {self.save_minutes}")

    def config_text(self, method: Method, data: ImageDataModule | dict[str, Any]) -> str:
        """Return the `config.yaml` of a run that was assembled in Python.

        `data` may be its section of the config already. Of the trainer's arguments, one that YAML
        cannot hold, such as a logger, is left out.
        """
        config = {
            "seed_everything": self.seed,
            "model": plain.class_entry(method, plain.plain_arguments(method, but="image_shape")),
            "data": data if isinstance(data, dict) else _data_entry(data),
            "evaluation": plain.plain(self.evaluation),
            "trainer": plain.plain_entries(self.trainer),
            **{name: plain.plain(getattr(self, name)) for name in FLAGS},
        }
        return yaml.safe_dump(config, sort_keys=False)


def _data_entry(data: ImageDataModule) -> dict[str, Any]:
    arguments = plain.plain_arguments(data, but="progress")
    if arguments.get("root") not in (None, "", plain.OWN_OBJECT):
        arguments["root"] = str(Path(arguments["root"]).expanduser().resolve())
    return plain.class_entry(data, arguments)
