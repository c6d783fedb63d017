"""All that a run needs to know beside its method and its data."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from clustering.kmeans import KMeans
from uvl.callbacks import EvaluationSettings

CompileMode = Literal["auto", "default", "reduce-overhead", "max-autotune"]
LAST = Path("last")


@dataclass(frozen=True)
class RunSettings:
    """
    Args:
        evaluation: How features are clustered and scored; by default by K-means, into ten.
        trainer: Arguments of Lightning's `Trainer`, such as `max_epochs`.
        seed: Decides the order of the images, the augmentation and the clusterer's start.
        clusters: The number of clusters, in place of the headline clusterer's; `auto` chooses it.
        run_dir: The run's folder. With neither this nor `run_name`, nothing is written.
        run_name: With no `run_dir`, make a new folder in `runs/` whose name starts so.
        ckpt_path: A checkpoint to continue from. `last` is `run_dir`'s, if it has one yet.
        evaluate_only: Score `ckpt_path`; do not train.
        save_minutes: Save this often within an epoch.
        save_each_epoch: Also save between epochs.
        compile: The mode of torch.compile for training. `auto` compiles a long run on a GPU.
        cuda_graph: Replay each step as one CUDA graph. None does so wherever it can.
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

    @property
    def writes(self) -> bool:
        return self.run_dir is not None or self.run_name is not None
