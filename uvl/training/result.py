"""What a run gives back, and how that becomes a finished run folder."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from clustering.clusterer import Clusterer
from datamodules.images import ImageDataModule
from datamodules.preparation import Preparation
from lightning_modules.method import Method
from uvl.callbacks import Evaluation
from uvl.training import outcome
from uvl.training.checkpoints.files import save_weights
from uvl.training.run_report import report_run
from uvl.training.runs.folder import RunFolder, claim_unused_folder, replacing


@dataclass
class Result:
    method: Method  # trained, with each layer in the mode that it came in
    data: ImageDataModule
    val: Evaluation
    test: Evaluation
    record: dict[str, Any]  # what `results.json` holds
    config: str  # the text of `config.yaml`
    folder: RunFolder | None = None

    @property
    def accuracy(self) -> float | None:
        """The headline clusterer's on the test images; None without labels."""
        return self.test.accuracy

    @property
    def clusterer(self) -> Clusterer:
        return self.test.fitted[0].clusterer

    @property
    def preparation(self) -> Preparation:
        return self.data.preparation

    def save(self, run_dir: str | Path) -> RunFolder:
        """Write a finished run folder. Its checkpoint holds the weights alone, and no curves."""
        folder = claim_unused_folder(Path(run_dir).expanduser(), Path(), self.method.name)
        try:
            with replacing(folder.config) as staged:
                staged.write_text(self.config, encoding="utf-8")
            save_weights(
                folder.checkpoint, self.method, self.record["steps"], self.data.init_arguments
            )
            report_run(folder, self.record, self.method, self.data, self.test)
            outcome.write(folder, self.record, self.method, self.data.splits, self.test)
        finally:
            folder.release()
        return folder
