"""What every study writes. All of it comes from the run folders, and is written anew each time."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from matplotlib.figure import Figure
from torch.utils.tensorboard.summary import hparams
from torch.utils.tensorboard.writer import SummaryWriter

from studies.rows import NUMBER, Row, write_rows
from studies.sweep import markdown
from studies.sweep.outcomes import Outcome
from studies.sweep.paper_table import write_paper_table
from studies.sweep.spread import titles
from uvl.training.runs.folder import replacing

FACTS = "method", "dataset", "clusterer", "clusters", "assignment", "n_train", "steps"
PROBES = {"k-NN probe": "supervised_knn_accuracy", "linear probe": "supervised_linear_accuracy"}
SCORES = (
    *("accuracy", "val_accuracy", "matched_accuracy", "majority_accuracy"),
    *("nmi", "ari", "silhouette", "wall_seconds", *PROBES.values()),
)


def write_study(
    name: str,
    outcomes: Sequence[Outcome],
    blocks: Sequence[str],
    figures: Mapping[str, Figure],
    columns: Sequence[Row] | None = None,
) -> None:
    """`blocks` are Markdown. `columns` holds more for each run's row, and `figures` is by name."""
    out = outcomes[0].trial.out
    extras = columns or [{}] * len(outcomes)
    write_rows(out / f"{name}.csv", map(_row, outcomes, extras))
    for stem, figure in figures.items():
        with replacing(out / f"{stem}.png") as staged:
            figure.savefig(staged)
    _write_hparams(out / f"{name}_hparams", outcomes)
    page = "\n\n".join(filter(None, blocks))
    pictures = "".join(f"\n![{stem}]({stem}.png)\n" for stem in figures)
    with replacing(out / f"{name}.md") as staged:
        staged.write_text(f"{page}\n{pictures}", encoding="utf-8")
    if write_paper_table(out, name, outcomes):
        print(f"\nMeans and deviations for a paper are in {out / name}_paper.md and .tex.")
    print(f"\n{page}\n\nThis is {out / name}.md; the CSV and the plots are beside it.")


def failures(outcomes: Iterable[Outcome]) -> str:
    return markdown.bullets(f"Failed: {o.trial.name}: {o.failure}" for o in outcomes if o.failure)


def _row(outcome: Outcome, extra: Row) -> Row:
    trial = outcome.trial
    scored = {key: outcome.score(key) for key in (*FACTS, *SCORES)}
    # A setting may be called as a result is: `clusters`. What the run found then stands.
    row = {**trial.settings, "seed": trial.seed, "status": outcome.status}
    row |= {key: value for key, value in scored.items() if value is not None or key not in row}
    row["method_title"] = titles([outcome])
    return {**row, **extra, "folder": str(trial.folder.path), "failure": outcome.failure}


def _write_hparams(folder: Path, outcomes: Sequence[Outcome]) -> None:
    for earlier in folder.glob("*/events.out.tfevents.*"):
        earlier.unlink()
    finished = [outcome for outcome in outcomes if outcome.results]
    # TensorBoard gives a column one type, and can sort and filter numbers.
    texts = {k for o in finished for k, v in o.trial.settings.items() if not NUMBER.fullmatch(v)}
    for outcome in finished:
        trial = outcome.trial
        chosen = {k: v if k in texts else float(v) for k, v in trial.settings.items()}
        chosen |= {key: outcome.results[key] for key in ("method", "dataset", "seed")}
        chosen["method_title"] = titles([outcome])
        scores = {name: score for name in SCORES if (score := outcome.score(name)) is not None}
        with SummaryWriter(folder / trial.name) as writer:
            # `add_hparams` would write into one more folder, under a name of its own.
            for summary in hparams(chosen, scores):
                writer._get_file_writer().add_summary(summary)
            for name, score in scores.items():
                writer.add_scalar(name, score)
