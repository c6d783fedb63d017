"""Which data each run was trained on, so that its scores never pass for those of other data."""

import functools
import hashlib
import json
import warnings
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from datamodules.files.labels import names_folders
from datamodules.images import ImageDataModule, Splits
from studies.sweep.configs import Config, planned_config, saved_config
from studies.sweep.recognition import was_scored_on
from studies.sweep.trials import Trial, short_key
from uvl.messages import MISTAKES, describe
from uvl.training.configs.files import PLACES
from uvl.training.configs.parser import Parser

IMAGES_AT_ONCE = 256
PLACE_KEYS = tuple(map(short_key, PLACES))
Flags = tuple[str, ...]


class Fingerprints:
    """Loads each data set once, and holds only the latest."""

    def __init__(self) -> None:
        self.splits = functools.lru_cache(1)(_load)
        self.of = functools.cache(lambda flags: fingerprint(self.splits(flags)))


def identified(trials: Sequence[Trial], finished_only: bool = False) -> list[Trial]:
    """The trials with their data's fingerprints. Raises if a run was trained on other data."""
    fingerprints, known = Fingerprints(), []
    for trial in trials:
        found = None
        if _has_trained(trial):
            found = _confirmed(trial, fingerprints, finished_only)
        elif not finished_only:
            found = _expected(trial, fingerprints)
        known.append(replace(trial, data_fingerprint=found))
    return known


def refuse_other_data(trials: Sequence[Trial], finished_only: bool = False) -> None:
    identified([trial for trial in trials if _has_trained(trial)], finished_only)


def fingerprint(splits: Splits) -> str:
    """Of the pixels and labels, wherever they lie and however they are packed."""
    digest = hashlib.sha256()
    for split in splits:
        digest.update(repr(split.images.shape).encode() + split.labels.tobytes())
        for start in range(0, len(split), IMAGES_AT_ONCE):
            digest.update(np.asarray(split.images[start : start + IMAGES_AT_ONCE]).tobytes())
    return digest.hexdigest()


def _has_trained(trial: Trial) -> bool:
    """A run that the user names is taken as it is."""
    folder = trial.folder
    begun = folder.config.exists() and (trial.finished or folder.checkpoint.exists())
    return begun and not trial.taken_from


def _expected(trial: Trial, fingerprints: Fingerprints) -> str | None:
    try:
        return fingerprints.of(_data_flags(_planned(trial)))
    except MISTAKES:  # the run will download the data, or say what is wrong
        return None


def _confirmed(trial: Trial, fingerprints: Fingerprints, finished_only: bool) -> str | None:
    saved, planned = saved_config(trial.folder), _planned(trial)
    places = {key: planned[key] for key in PLACE_KEYS if key in planned}
    moved = any(
        _place(saved.get(k)) != _place(planned.get(k)) for k in ("data.root", "data.labels")
    )
    other = FileExistsError(
        f"{trial.folder.path} was trained on other data: {saved.get('data.root')} as it was then; "
        "give that data, or another --out"
    )
    if saved["data.class_path"] != planned["data.class_path"]:
        raise other
    # A table takes a shortened run as it is, so only the places are the plan's.
    flags = _data_flags(saved | places)
    try:
        now = fingerprints.of(flags)
    except FileNotFoundError as missing:
        names_root = any(short_key(word).startswith("--data.root") for word in trial.cell)
        if moved and (names_root or not finished_only):
            raise other from missing
        warnings.warn(f"{planned.get('data.root')} is gone; its runs are not checked", stacklevel=1)
        return None
    except MISTAKES as mistake:
        raise ValueError(describe(mistake)) from mistake

    if (then := trial.recorded_fingerprint()) is not None:
        same = then == now
    elif not trial.finished:  # `train.py` judges whether it can continue
        return now
    else:
        try:
            same = was_scored_on(trial.folder, fingerprints.splits(flags))
        except (OSError, ValueError, LookupError):  # its checkpoint is deleted, say
            same = not moved
    if not same:
        raise other
    return now


def _planned(trial: Trial) -> Config:
    """Without the settings that cannot touch the data, since parsing is slow."""
    settings = {k: v for k, v in trial.settings.items() if k.startswith(("config", "data"))}
    return planned_config(replace(trial, settings=settings).cell)


def _place(given: str | None) -> Path | str | None:
    if given is None or names_folders(given):
        return given
    return Path(str(given)).expanduser().resolve()


def _data_flags(config: Config) -> Flags:
    chosen = {key: value for key, value in config.items() if key.startswith("data.")}
    chosen.pop("data.batch_size", None)
    if "data.download" in chosen:
        chosen["data.download"] = False
    kind = f"--data={chosen.pop('data.class_path')}"
    texts = {k: v if isinstance(v, str) else json.dumps(v) for k, v in sorted(chosen.items())}
    return kind, *(f"--{key}={text}" for key, text in texts.items())


def load_splits(config: Config) -> Splits:
    """Load the data set that a config names, and download nothing."""
    return _load(_data_flags(config))


def _load(flags: Flags) -> Splits:
    parser = Parser()
    parser.add_subclass_arguments(ImageDataModule, "data")
    return parser.instantiate(parser.parse_args(list(flags))).data.splits
