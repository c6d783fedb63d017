"""Small data sets, and ways to run the product, that the tests share."""

import csv
import functools
import gzip
import json
import struct
import subprocess
import sys
from pathlib import Path

import numpy as np
import torch
from matplotlib.figure import Figure
from pytorch_lightning import Trainer

from datamodules.images import Batch, ImageDataModule, Split
from datamodules.mnist import FILES, MNIST
from uvl.cli.train import main

REPOSITORY = Path(__file__).parent.parent
CONFIGS = REPOSITORY / "configs"
PIXELS = "--config=paper/kmeans_mnist", "--data.size=8", "--clusters=2"  # a sort with no network
# The moved digits' configs are the others on other data, and have tests of their own.
METHOD_CONFIGS = sorted(
    path.stem for path in CONFIGS.glob("*_mnist.yaml") if "_affine_" not in path.stem
)
NETWORK_CONFIGS = [
    name for name in METHOD_CONFIGS if "pixels.Pixels" not in (CONFIGS / f"{name}.yaml").read_text()
]


@functools.cache
def real_digits():
    """4,000 training and 1,000 test digits."""
    return MNIST(embedded=True).load()


def digit_batch(size):
    return Batch(torch.from_numpy(real_digits()[0].images[:size]), torch.arange(size))


class Digits(ImageDataModule):
    """Real digits, as they are or in orange on a canvas of 24 by 34."""

    name = "digits"

    def __init__(
        self,
        colour: bool = False,
        batch_size: int = 64,
        val_size: int = 200,
        train_size: int | None = None,
    ):
        super().__init__(batch_size, val_size, train_size)
        self.colour = colour

    def load(self):
        return tuple(self._painted(split) if self.colour else split for split in real_digits())

    def _painted(self, split):
        wide = np.pad(split.images[:, :, 2:-2], [(0, 0), (0, 0), (0, 0), (3, 3)])
        return Split(np.concatenate([wide, wide // 2, wide // 8], axis=1), split.labels)


def idx_bytes(array):
    header = struct.pack(f">4B{array.ndim}I", 0, 0, 8, array.ndim, *array.shape)
    return header + array.astype(np.uint8).tobytes()


def write_mnist(folder, train, test, packed=False):
    folder.mkdir(parents=True, exist_ok=True)
    arrays = train.images[:, 0], train.labels, test.images[:, 0], test.labels
    for name, array in zip(FILES, arrays, strict=True):
        if packed:
            (folder / f"{name}.gz").write_bytes(gzip.compress(idx_bytes(array)))
        else:
            (folder / name).write_bytes(idx_bytes(array))
    return folder


def train(*arguments):
    """`train.py`, in this process."""
    main([str(word) for word in arguments])


def skip_figures(patch):
    """Matplotlib takes a third of a short run. The marker `real_figures` keeps it."""
    patch.setattr("uvl.callbacks.pictures.confusion_figure", lambda _: Figure(figsize=(0.1, 0.1)))


def skip_report(patch):
    patch.setattr("uvl.training.result.Result.write_report", lambda *_: None)


def command(*arguments, cwd=REPOSITORY, **options):
    """`train.py`, as a user runs it."""
    words = [sys.executable, REPOSITORY / "train.py", *arguments]
    return subprocess.run(
        map(str, words), cwd=cwd, capture_output=True, text=True, timeout=300, **options
    )


def fit(method, data, **settings):
    trainer = Trainer(accelerator="cpu", barebones=True, limit_val_batches=0, **settings)
    trainer.fit(method, datamodule=data)
    return trainer


def assert_it_learns(run):
    """It must mend three in ten of its untrained self's errors. With no weights, of chance's."""
    before = run.evaluation.final()[1].accuracy if run.method.learns else 0.12
    after = run.execute(started=0).accuracy
    assert 1 - after < 0.7 * (1 - before), f"{before:.3f} untrained, and {after:.3f} trained"


def results_of(folder):
    return json.loads((folder / "results.json").read_text())


def clusters_of(folder):
    return [int(row["cluster"]) for row in rows_of(folder / "test_clusters.csv")]


def rows_of(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def contents_of(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def sort(images, out, *flags):
    """`python -m uvl`, in this process. Returns the rows of `clusters.csv`, by path."""
    from uvl.cli.sort import main as sort_folder

    sort_folder([str(word) for word in (images, "--out", out, *flags)])
    return {row["path"]: row for row in rows_of(out / "clusters.csv")}


def exported_by(out):
    """The rows of a sorted folder's `exports/labels.csv`, by path."""
    return {row["path"]: row for row in rows_of(out / "exports/labels.csv")}


def sides_of(out):
    return {path: row["split"] for path, row in exported_by(out).items()}


def write_answers(path, answers):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([("path", "label"), *answers.items()])
    return path


def method_of(run, **objects):
    from uvl.store.model import read_model

    return read_model(run, objects=objects).network.method
