"""What the user can choose for a table. Light enough to import for `--help`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from studies.sweep.trials import Trial, as_flags
from studies.tables import published

CURVE = published.CLASSES, 30, published.MOST_COMPONENTS, 260, 520


@dataclass(frozen=True)
class Entry:
    """A place in a table, which one run of each seed fills."""

    method: str
    dataset: str
    accuracy: float | None  # the study's
    settings: Mapping[str, float] = field(default_factory=dict)
    presets: Mapping[str, str] = field(default_factory=dict)  # what the table sets in all entries


@dataclass(frozen=True)
class Choices:
    out: Path
    seeds: Sequence[int]
    flags: Sequence[str] = ()
    paper: bool = False
    runs: Sequence[Path] = ()
    mnist_root: Path | None = None
    chairs_root: Path | None = None
    datasets: Sequence[str] = tuple(published.DATASETS)
    methods: Sequence[str] = tuple(published.METHODS)
    curve: Sequence[int] = CURVE
    pure: bool = False

    def __post_init__(self) -> None:
        if self.curve and min(self.curve) < 2:
            raise ValueError(f"--curve takes 2 clusters or more, not {min(self.curve)}")
        if self.paper and self.pure:
            raise ValueError("--paper and --pure choose different configs; give one of them")

    def config(self, entry: Entry) -> str:
        paper = self.paper and entry.method != "graph"  # the study has no such method
        method = "scae_pure" if self.pure and entry.method == "scae" else entry.method
        return f"{'paper/' if paper else ''}{method}_{entry.dataset}"

    def root_flags(self, dataset: str) -> list[str]:
        root = self.mnist_root if dataset == "mnist" else self.chairs_root
        return [f"--data.root={root}"] if root else []

    def trial(self, entry: Entry, seed: int) -> Trial:
        config = self.config(entry)
        presets = [f"--config={config}", *self.root_flags(entry.dataset), *as_flags(entry.presets)]
        label = config.replace("/", "-")
        settings = {key: str(value) for key, value in entry.settings.items()}
        return Trial(self.out, seed, settings, self.flags, presets=presets, label=label)
