"""The result of a run, and the writing of it as a finished run folder."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from clustering.clusterer import Clusterer
from clustering.novelty import Novelty
from datamodules.images import ImageDataModule, Split
from datamodules.preparation import Preparation
from lightning_modules.method import Method
from uvl.callbacks import Evaluation
from uvl.tables import as_text, write_table
from uvl.training.checkpoints.files import save_weights
from uvl.training.run_report import report_run
from uvl.training.runs.folder import RunFolder, claim_unused_folder
from uvl.training.runs.record import finish_run


@dataclass
class Result:
    """A trained method with its clusters and scores, as `run_method` returns them.

    Attributes:
        method: The trained method, with each layer in the mode that it came in.
        data: The data set that it was run on.
        val: The features, clusters and scores of the validation images.
        test: Those of the N test images: `features` is (N, D), and `scored[0].clusters` is (N,).
        record: What `results.json` holds.
        config: The text of `config.yaml`.
        folder: The run's folder, if it wrote one.
    """

    method: Method
    data: ImageDataModule
    val: Evaluation
    test: Evaluation
    record: dict[str, Any]
    config: str
    folder: RunFolder | None = None

    @property
    def accuracy(self) -> float | None:
        """The headline clusterer's accuracy on the test images, or None without labels."""
        return self.test.accuracy

    @property
    def clusterer(self) -> Clusterer:
        """The fitted headline clusterer, whose `predict` takes features of (N, D)."""
        return self.test.fitted[0].clusterer

    @property
    def preparation(self) -> Preparation:
        """How an image file is made to look like the training images."""
        return self.data.preparation

    def save(self, run_dir: str | Path) -> RunFolder:
        """Write a finished run folder, which `uvl.load` and `predict.py` open.

        It has no curves, and its checkpoint holds only the weights, so training cannot go on.

        Args:
            run_dir: The folder to write. One that holds a run already is refused.

        Returns:
            The paths of the folder and its files, such as `path`, `checkpoint` and `report`.
        """
        folder = claim_unused_folder(Path(run_dir).expanduser(), Path(), self.method.name)
        try:
            folder.write_config(self.config)
            steps, arguments = self.record["steps"], self.data.init_arguments
            save_weights(folder.checkpoint, self.method, steps, arguments)
            report_run(folder, self.record, self.method, self.data, self.test)
            self.finish(folder)
        finally:
            folder.release()
        return folder

    def finish(self, folder: RunFolder) -> None:
        """Write the last files into a claimed folder: the method's own, clusters and scores."""
        splits, test = self.data.splits, self.test
        distinct = {"test": splits.test} if splits.test.is_all else splits._asdict()
        images = {name: (_names(split), split.pixels) for name, split in distinct.items()}
        self.method.write_files(folder.path, images)
        _write_test_clusters(folder.test_clusters, test)
        novelty = Novelty.of(test.features.float().cpu().numpy())
        finish_run(folder, self.record, test.fitted[0], novelty)


def _names(split: Split) -> range | list[str]:
    return range(len(split)) if split.names is None else list(map(as_text, split.names))


def _write_test_clusters(path: Path, test: Evaluation) -> None:
    clusters, names = test.scored[0].clusters.tolist(), test.split.names
    if names is None:
        write_table(path, ["index", "cluster"], enumerate(clusters))
        return
    by_name = enumerate(sorted(zip(names, clusters, strict=True)))
    rows = ((index, cluster, as_text(name)) for index, (name, cluster) in by_name)
    write_table(path, ["index", "cluster", "path"], rows)
