"""The folder that a run writes, its lock against other runs, and files that are written whole."""

import itertools
import os
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock, Timeout

FORMAT_VERSION = 1
ARRAYS_VERSION = 1


class RunFolder:
    """The paths of a run's files."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.config = path / "config.yaml"
        self.checkpoint = path / "checkpoints" / "last.ckpt"
        self.metrics = path / "metrics.csv"
        self.test_clusters = path / "test_clusters.csv"
        self.clusterer = path / "clusterer.npz"
        self.novelty = path / "seen.npz"
        self.classifier = path / "names.npz"  # only a run that was given answers has one
        self.report = path / "report.html"
        self.results = path / "results.json"  # written last: a run is finished when this exists
        self._lock: FileLock | None = None

    def __repr__(self) -> str:
        return f"RunFolder({self.path!r})"

    def claim(self, continuing: bool = False) -> "RunFolder":
        """Take the folder for this process, until `release` or its death."""
        self.refuse_if_finished()
        self.path.mkdir(parents=True, exist_ok=True)
        self._lock = FileLock(self.path / ".lock", blocking=False)
        try:
            self._lock.acquire()
            self.refuse_if_finished()  # a run may have ended since the first look
            if not continuing:
                self._refuse_if_begun()
        except Timeout:
            raise FileExistsError(
                f"another run is writing to {self.path}; wait for it, or choose another --run_dir"
            ) from None
        except FileExistsError:
            self.release()
            raise
        for file in self.checkpoint, self.config, self.metrics, self.results:
            for left_by_a_kill in file.parent.glob(f".{file.stem}-[0-9]*{file.suffix}"):
                left_by_a_kill.unlink()
        return self

    def write_config(self, text: str) -> None:
        with replacing(self.config) as staged:
            staged.write_text(text, encoding="utf-8")

    def release(self) -> None:
        if self._lock is not None:
            self._lock.release()

    def refuse_if_finished(self) -> None:
        if self.results.exists():
            raise FileExistsError(f"{self.path} holds a finished run; choose another --run_dir")

    def _refuse_if_begun(self) -> None:
        if self.checkpoint.exists():
            raise FileExistsError(
                f"{self.path} holds an unfinished run; continue it with "
                f"--ckpt_path {self.checkpoint}, or choose another --run_dir"
            )
        for file in self.config, self.metrics, self.test_clusters, self.clusterer, self.report:
            if file.exists():
                raise FileExistsError(f"{file} would be overwritten; choose another --run_dir")


def claim_unused_folder(run_dir: Path | None, parent: Path, name: str) -> RunFolder:
    """Claim `run_dir`, or else a new folder in `parent`, named by `name` and the time."""
    if run_dir is not None:
        if run_dir.exists() and not run_dir.is_dir():
            raise NotADirectoryError(f"{run_dir} is a file; give a folder as --run_dir")
        return RunFolder(run_dir).claim()

    stem = f"{name}_{datetime.now():%Y%m%d-%H%M%S}"
    for attempt in itertools.count(1):
        path = parent / (stem if attempt == 1 else f"{stem}-{attempt}")
        with suppress(FileExistsError):  # a run that started this second was first
            path.mkdir(parents=True)
            break
    return RunFolder(path).claim()


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary path to write to, which then replaces `path` in one step."""
    path.parent.mkdir(parents=True, exist_ok=True)
    staged = path.with_stem(f".{path.stem}-{os.getpid()}")
    try:
        yield staged
        with staged.open("r+b") as file:
            os.fsync(file)
        staged.replace(path)
    except OSError as error:
        raise OSError(f"{path} could not be written: {error.strerror or error}") from error
    finally:
        staged.unlink(missing_ok=True)


def write_arrays(path: Path, arrays: Mapping[str, Any]) -> None:
    """Store named arrays in one file, with a format version and no pickle."""
    with replacing(path) as staged:
        np.savez(staged, format_version=ARRAYS_VERSION, **arrays)


def read_arrays(path: Path) -> dict[str, Any]:
    """Read all arrays whole, which also checks their checksums."""
    try:
        with path.open("rb") as file, np.load(file) as stored:
            arrays = dict(stored)
        newer = arrays.pop("format_version") > ARRAYS_VERSION
    except (zipfile.BadZipFile, ValueError, KeyError, EOFError) as error:
        raise ValueError(f"{path} is truncated or damaged; copy it again") from error
    if newer:
        raise ValueError(f"{path} was written by a newer release; upgrade to read it")
    return arrays
