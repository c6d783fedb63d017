"""A saved sorter: a run folder, and beside its files one that says how it was fitted."""

import json
import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from experiment.result import Result
from experiment.run_folder import RunFolder
from experiment.saved_run import SavedRun

FILE, FORMAT_VERSION = "sorter.json", 1


@dataclass
class Fit:
    parameters: dict[str, Any]  # the sorter's, as far as JSON holds them
    labels: NDArray[np.int64]
    paths: list[Path] | None
    skipped: dict[Path, str]


def write_sorter(path: Path, run: Result | SavedRun, fit: Fit | None) -> None:
    """It is written aside and then moved, so a failure leaves nothing half done."""
    if isinstance(run, Result):
        run.data.refuse_output(path, "a folder")
    _refuse_taken(path)
    path.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".unfinished-", dir=path) as scratch:
        staged = Path(scratch, path.resolve().name)  # the report is named after its folder
        if isinstance(run, Result):
            run.save(staged)
        else:
            _copy(run.folder, staged)
        if fit:
            (staged / FILE).write_text(json.dumps(_stored(fit)), encoding="utf-8")
        _refuse_taken(path)
        for name in _names():
            if (staged / name).exists():
                (path / name).parent.mkdir(exist_ok=True)
                (staged / name).rename(path / name)


def read_fit(run: SavedRun) -> Fit | None:
    path = run.folder.path / FILE
    if not path.exists():
        return None
    try:
        stored = json.loads(path.read_bytes())
        if stored["format_version"] <= FORMAT_VERSION:
            paths = stored["paths"] and list(map(Path, stored["paths"]))
            skipped = {Path(name): reason for name, reason in stored["skipped"].items()}
            labels = np.array(stored["labels"], np.int64).reshape(run.results["n_test"])
            return Fit(dict(stored["parameters"]), labels, paths, skipped)
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise ValueError(
            f"{path} is damaged, or another run's; without it the run opens, but has no labels_"
        ) from error
    raise ValueError(f"{path} was written by a newer release; upgrade to read it")


def _stored(fit: Fit) -> dict[str, Any]:
    return {
        "format_version": FORMAT_VERSION,
        "parameters": fit.parameters,
        "labels": fit.labels.tolist(),
        "paths": fit.paths and list(map(str, fit.paths)),
        "skipped": {str(path): reason for path, reason in fit.skipped.items()},
    }


def _names() -> list[Path]:
    """The results come last, since they mark a run as finished."""
    run = RunFolder(Path())
    files = run.config, run.checkpoint, run.clusterer, run.metrics, run.test_clusters, run.report
    return [*files, Path(FILE), run.results]


def _refuse_taken(path: Path) -> None:
    if path.exists() and not path.is_dir():
        raise NotADirectoryError(f"{path} is a file; give a folder")
    for name in _names():
        if (path / name).exists():
            raise FileExistsError(f"{path / name} exists already; choose another folder")


def _copy(source: RunFolder, target: Path) -> None:
    if not source.results.exists():
        raise FileNotFoundError(f"a loaded sorter is saved from {source.path}, which has gone")
    for name in _names():
        if (source.path / name).exists():
            (target / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source.path / name, target / name)
