"""Finds out which data each run was trained on, so that its scores never pass for other data's."""

import csv
import functools
import hashlib
import json
import math
import warnings
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from clustering.protocol import agreement
from datamodules.files.labels import names_folders
from datamodules.images import ImageDataModule, Splits
from studies.sweep.configs import PLACE_KEYS, Config, planned_config, saved_config
from studies.sweep.trials import Trial, short_key
from uvl.messages import MISTAKES
from uvl.store.model import read_model
from uvl.training.configs.parser import Parser
from uvl.training.run_files import record as results
from uvl.training.run_files.folder import RunFolder

IMAGES_AT_ONCE, MOST_PREDICTED = 256, 1000
LEAST_ALIKE = 0.98  # another device may move an image that lies between two clusters


def fingerprinted(trials: Sequence[Trial], finished_only: bool = False) -> list[Trial]:
    """Return the trials with their data's fingerprints. Raise if one was trained on other data."""
    _fingerprint.cache_clear()  # the files may have changed since an earlier call
    return [replace(trial, data_fingerprint=_of_trial(trial, finished_only)) for trial in trials]


def load_data(flags: Sequence[str]) -> ImageDataModule:
    """Build the data set that the result of `data_flags` describes."""
    parser = Parser()
    parser.add_subclass_arguments(ImageDataModule, "data")
    return parser.instantiate(parser.parse_args(list(flags))).data


def data_flags(config: Config) -> tuple[str, ...]:
    """Return the flags that decide a config's images and labels, with any download turned off."""
    chosen = {key: value for key, value in config.items() if key.startswith("data.")}
    chosen.pop("data.batch_size", None)
    if "data.download" in chosen:
        chosen["data.download"] = False
    kind = f"--data={chosen.pop('data.class_path')}"
    texts = {k: v if isinstance(v, str) else json.dumps(v) for k, v in sorted(chosen.items())}
    return kind, *(f"--{key}={text}" for key, text in texts.items())


@functools.cache
def _fingerprint(flags: tuple[str, ...]) -> str:
    """Hash a data set's pixels and labels, wherever they lie and however they are packed."""
    digest = hashlib.sha256()
    for split in load_data(flags).splits:
        digest.update(repr(split.images.shape).encode() + split.labels.tobytes())
        for start in range(0, len(split), IMAGES_AT_ONCE):
            digest.update(np.asarray(split.images[start : start + IMAGES_AT_ONCE]).tobytes())
    return digest.hexdigest()


def _of_trial(trial: Trial, finished_only: bool) -> str | None:
    if trial.has_trained:
        return _confirmed(trial, finished_only)
    try:
        return None if finished_only else _fingerprint(data_flags(_planned(trial)))
    except MISTAKES:  # the run will download the data, or say what is wrong
        return None


def _planned(trial: Trial) -> Config:
    """Parse a trial's config without the settings that cannot touch the data, since it is slow."""
    settings = {k: v for k, v in trial.settings.items() if k.startswith(("config", "data"))}
    return planned_config(replace(trial, settings=settings).cell)


def _confirmed(trial: Trial, finished_only: bool) -> str | None:
    """Return the fingerprint of the planned data, if that is what the trial was trained on."""
    saved, planned = saved_config(trial.folder), _planned(trial)
    moved = any(_place(saved, key) != _place(planned, key) for key in ("data.root", "data.labels"))
    other = FileExistsError(
        f"{trial.folder.path} was trained on other data: {saved.get('data.root')} as it was then; "
        "give that data, or another --out"
    )
    if saved["data.class_path"] != planned["data.class_path"]:
        raise other
    # A table takes a shortened run as it is, so only the places are the plan's.
    flags = data_flags(saved | {key: planned[key] for key in PLACE_KEYS if key in planned})
    try:
        now = _fingerprint(flags)
    except FileNotFoundError as missing:
        names_root = any(short_key(word).startswith("--data.root") for word in trial.cell)
        if moved and (names_root or not finished_only):
            raise other from missing
        warnings.warn(f"{planned.get('data.root')} is gone; its runs are not checked", stacklevel=1)
        return None

    if (then := trial.recorded_fingerprint()) is not None:
        same = then == now
    else:
        try:  # if it is not finished, `train.py` judges whether it can continue
            same = not trial.finished or was_scored_on(trial.folder, load_data(flags).splits)
        except (OSError, ValueError, LookupError):  # its checkpoint is deleted, say
            same = not moved
    if not same:
        raise other
    return now


def _place(config: Config, key: str) -> Path | str | None:
    given = config.get(key)
    return given if given is None or names_folders(given) else Path(given).expanduser().resolve()


def was_scored_on(folder: RunFolder, splits: Splits) -> bool:
    """Tell whether a finished run that has no fingerprint was scored on `splits`.

    The sizes must agree, the labels must give its score, and the images its clusters.
    """
    record, test = results.read(folder), splits.test
    if [record[f"n_{name}"] for name in splits._fields] != [len(split) for split in splits]:
        return False
    with folder.test_clusters.open(encoding="utf-8-sig", errors="replace", newline="") as file:
        clusters = np.array([int(row["cluster"]) for row in csv.DictReader(file)])
    order = np.arange(len(test)) if test.names is None else np.argsort(test.names)  # the file's

    labels, then = test.labels[order], record["evaluations"][record["clusterer"]].get("ari")
    if (labelled := labels >= 0).any() != (then is not None):
        return False
    if then is not None:
        now = agreement(torch.tensor(clusters[labelled]), torch.tensor(labels[labelled]))
        if not math.isclose(now, then, abs_tol=1e-6):
            return False

    model = read_model(folder.path)
    run, sample = model.require_network(), slice(None, None, math.ceil(len(test) / MOST_PREDICTED))
    images = np.asarray(test.images[order[sample]])
    if images.shape[1:] != tuple(run.preparation.shape):
        return False
    again, *_ = model.clusterer.judge(run.method.embed_all(images))
    return bool((again.cpu().numpy() == clusters[sample]).mean() >= LEAST_ALIKE)
