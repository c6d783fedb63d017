"""A trial is one run that a study wants: its flags, and its place under `--out`."""

import hashlib
import json
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from urllib.parse import quote

from uvl.training.run_files.folder import RunFolder, replacing

FORMAT_VERSION = 1  # of a trial's record
LONGEST_NAME = 150
RESCORED = ",scored="  # in the name of a folder that holds another run's new scores


@dataclass(frozen=True)
class Trial:
    """One run of `train.py`, with one seed."""

    out: Path
    seed: int
    settings: Mapping[str, str]  # what tells it from the study's other runs, as flags' values
    flags: Sequence[str] = ()  # the user's
    _: KW_ONLY
    presets: Sequence[str] = ()  # the study's; `flags` win over them
    label: str = ""
    sets_flags: bool = True  # or else `settings` only name it
    taken_from: Path | None = None  # a finished run, anywhere
    rescores: Path | None = None  # a checkpoint to score, in place of training
    data_fingerprint: str | None = None

    @property
    def name(self) -> str:
        """The name of the run's folder. It differs with any value, but not when a grid grows."""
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
        """The file that holds the fingerprint of the data that the run was trained on."""
        return self.out / "fingerprints" / f"{self.name}.json"

    @property
    def finished(self) -> bool:
        return self.folder.results.exists()

    @property
    def has_trained(self) -> bool:
        """Whether the run has a result or a checkpoint. One that the user names does not count."""
        begun = self.folder.config.exists() and (self.finished or self.folder.checkpoint.exists())
        return begun and not self.taken_from

    @property
    def cell(self) -> tuple[str, ...]:
        """The arguments that the run shares with those of the other seeds."""
        return *self.presets, *self.flags, *as_flags(self.settings if self.sets_flags else {})

    @property
    def arguments(self) -> list[str]:
        """The arguments of `train.py`, which both start the run and continue it."""
        own = [f"--seed_everything={self.seed}", f"--run_dir={self.folder.path}"]
        if self.rescores:
            return [*self.cell, *own, f"--ckpt_path={self.rescores}", "--evaluate_only=true"]
        return [*self.cell, *own, "--ckpt_path=last"]

    def rescoring(self, arguments: Sequence[str], results: Mapping[str, object]) -> "Trial":
        """Plan a run that scores this one's checkpoint under other arguments, with no training."""
        # Another run in this place, or other arguments, must not find its folder finished.
        label = f"{self.label or 'run'}{RESCORED}{digest(json.dumps([results, *arguments]))}"
        checkpoint = self.folder.checkpoint
        return Trial(self.out, self.seed, {}, presets=arguments, label=label, rescores=checkpoint)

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
    """Spell a config's key as a flag does, without `init_args`."""
    return key.replace(".init_args", "")


def refuse_repeats(flag: str, values: Iterable[object]) -> None:
    if repeated := [value for value, count in Counter(values).items() if count > 1]:
        raise ValueError(f"{flag} has {repeated[0]} twice; keep one")
