"""Where a run writes, and the rule that no run overwrites another."""

import itertools
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @property
    def config(self) -> Path:
        return self.path / "config.yaml"

    @property
    def checkpoint(self) -> Path:
        return self.path / "checkpoints" / "last.ckpt"

    @property
    def metrics(self) -> Path:
        return self.path / "metrics.csv"

    @property
    def results(self) -> Path:
        """Written last: a run is finished when this exists."""
        return self.path / "results.json"

    @property
    def test_clusters(self) -> Path:
        return self.path / "test_clusters.csv"

    @property
    def clusterer(self) -> Path:
        return self.path / "clusterer.npz"

    def refuse_if_used(self) -> None:
        if self.results.exists():
            raise FileExistsError(f"{self.path} holds a finished run; choose another --run_dir")
        if self.checkpoint.exists():
            raise FileExistsError(
                f"{self.path} holds an unfinished run; continue it with "
                f"--ckpt_path {self.checkpoint}, or choose another --run_dir"
            )
        for file in self.config, self.metrics, self.test_clusters, self.clusterer:
            if file.exists():
                raise FileExistsError(f"{file} would be overwritten; choose another --run_dir")


def choose_folder(run_dir: Path | None, resumed: Path | None, parent: Path, name: str) -> RunFolder:
    """An unfinished run continues in its own folder; anything else gets an unused one."""
    if resumed is not None:
        own = RunFolder(resumed.resolve().parent.parent)
        unfinished = own.config.exists() and not own.results.exists()
        is_latest = own.checkpoint == resumed.resolve()
        if unfinished and is_latest and (run_dir is None or run_dir.resolve() == own.path):
            return own
    if run_dir is not None:
        if run_dir.exists() and not run_dir.is_dir():
            raise NotADirectoryError(f"{run_dir} is a file; give a folder as --run_dir")
        RunFolder(run_dir).refuse_if_used()
        run_dir.mkdir(parents=True, exist_ok=True)
        return RunFolder(run_dir)

    stem = f"{name}_{datetime.now():%Y%m%d-%H%M%S}"
    attempts = itertools.count(1)
    while True:
        attempt = next(attempts)
        path = parent / (stem if attempt == 1 else f"{stem}-{attempt}")
        try:
            path.mkdir(parents=True)  # fails if a run that started this second was first
        except FileExistsError:
            continue
        return RunFolder(path)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Write to the path given; `path` then changes in one step, or not at all."""
    path.parent.mkdir(exist_ok=True)
    staged = path.with_stem(f".{path.stem}-{os.getpid()}")
    try:
        yield staged
        staged.replace(path)
    finally:
        staged.unlink(missing_ok=True)
