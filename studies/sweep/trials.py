"""One run that a study wants: its flags, and its place under `--out`."""

import hashlib
import json
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote

from uvl.training.runs.folder import RunFolder, replacing

FORMAT_VERSION = 1  # of a trial's record
LONGEST_NAME = 150
SET_BY_THE_STUDY = {
    "seed_everything": "give --seeds",
    "run_dir": "each run gets a folder under --out",
    "ckpt_path": "a broken run continues by itself",
    "evaluate_only": "score a checkpoint with train.py",
    "print_config": "--dry_run prints the plan",
}


@dataclass(frozen=True)
class Trial:
    out: Path
    seed: int
    settings: Mapping[str, str]  # what tells it from the study's other runs, as flags' values
    flags: Sequence[str] = ()  # the user's
    presets: Sequence[str] = field(default=(), kw_only=True)  # the study's; `flags` win over them
    label: str = field(default="", kw_only=True)
    sets_flags: bool = field(default=True, kw_only=True)  # or else `settings` only name it
    taken_from: Path | None = field(default=None, kw_only=True)  # a finished run, anywhere
    rescores: Path | None = field(default=None, kw_only=True)  # a checkpoint, in place of training
    data_fingerprint: str | None = field(default=None, kw_only=True)

    @property
    def name(self) -> str:
        """It stays the same when a grid grows, and differs whenever a value does."""
        parts = [self.label] if self.label else []
        parts += (f"{key}={value}" for key, value in sorted(self.settings.items()))
        name = quote(",".join([*parts, f"seed={self.seed}"]), "=,", errors="surrogateescape")
        return name if len(name) <= LONGEST_NAME else f"{name[:LONGEST_NAME]}-{digest(name)}"

    @property
    def folder(self) -> RunFolder:
        return RunFolder(self.taken_from or self.out / "runs" / self.name)

    @property
    def log(self) -> Path:
        return self.out / "logs" / f"{self.name}.log"

    @property
    def record(self) -> Path:
        """Says which data the run was trained on."""
        return self.out / "fingerprints" / f"{self.name}.json"

    @property
    def finished(self) -> bool:
        return self.folder.results.exists()

    @property
    def cell(self) -> tuple[str, ...]:
        """The arguments that it shares with its other seeds."""
        return *self.presets, *self.flags, *as_flags(self.settings if self.sets_flags else {})

    @property
    def arguments(self) -> list[str]:
        """For `train.py`. The same ones start a run and continue it."""
        own = [f"--seed_everything={self.seed}", f"--run_dir={self.folder.path}"]
        if self.rescores:
            return [*self.cell, *own, f"--ckpt_path={self.rescores}", "--evaluate_only=true"]
        return [*self.cell, *own, "--ckpt_path=last"]

    def recorded_fingerprint(self) -> str | None:
        try:
            return json.loads(self.record.read_bytes())["data"]
        except (FileNotFoundError, ValueError, LookupError, TypeError):
            return None

    def record_fingerprint(self) -> None:
        if self.data_fingerprint not in (None, self.recorded_fingerprint()):
            content = {"format_version": FORMAT_VERSION, "data": self.data_fingerprint}
            with replacing(self.record) as staged:
                staged.write_text(json.dumps(content) + "\n")


def as_flags(settings: Mapping[str, str]) -> list[str]:
    return [f"--{key}={value}" for key, value in settings.items()]


def digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:8]


def short_key(key: str) -> str:
    return key.replace(".init_args", "")


def check_choices(seeds: Sequence[int], varied: Iterable[str], flags: Sequence[str]) -> None:
    """Refuse what would make two runs the same, or take a run out of the study's hands."""
    refuse_repeats("--seeds", seeds)
    if outside := [seed for seed in seeds if not 0 <= seed < 2**32]:
        raise ValueError(f"--seeds must be from 0 to {2**32 - 1}, not {outside[0]}")
    fixed = [short_key(word[2:].partition("=")[0]) for word in flags if word.startswith("--")]
    varied = list(varied)
    for key in (*varied, *fixed):
        if key in SET_BY_THE_STUDY:
            raise ValueError(f"leave out {key}; {SET_BY_THE_STUDY[key]}")
        if key in varied and key in fixed and key != "config":  # configs lie over each other
            raise ValueError(f"the study varies {key}; leave out --{key}")


def refuse_repeats(flag: str, values: Iterable[object]) -> None:
    if repeated := [value for value, count in Counter(values).items() if count > 1]:
        raise ValueError(f"{flag} has {repeated[0]} twice; keep one")
