"""Writes a study's files. All of them come from the run folders, and are written anew each time."""

import statistics
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from matplotlib.figure import Figure
from torch.utils.tensorboard.writer import SummaryWriter

from clustering.collapse import COLLAPSED_SHARE
from studies import formats
from studies.formats import NUMBER, Row, write_text
from studies.sweep.outcomes import Measure, Outcome, Runs
from uvl.training.run_files.folder import replacing

FACTS = "method", "dataset", "clusterer", "clusters", "assignment", "n_train", "steps"
PROBES = {"k-NN probe": "supervised_knn_accuracy", "linear probe": "supervised_linear_accuracy"}
SCORES = (
    *("accuracy", "val_accuracy", "matched_accuracy", "majority_accuracy"),
    *("nmi", "ari", "silhouette", "wall_seconds", *PROBES.values()),
)
PAPER_SCORES = {"NMI": "nmi", "ARI": "ari"}
CAPTION = (
    "Test scores in per cent, as the mean and the sample standard deviation over seeds. "
    "A single seed has no deviation."
)


@dataclass
class Report:
    """What a study has to say of its runs."""

    blocks: Sequence[str]  # headings and tables, in Markdown
    notes: Sequence[str]
    figures: Mapping[str, Figure]  # by the stems of their files
    further_runs: Sequence[Outcome] = ()  # have no row in the CSV, but their failures are reported


def write_report(out: Path, name: str, report: Report, runs: Runs) -> None:
    """Write the CSV, the plots, TensorBoard's files and the pages, and print the main page."""
    formats.write_rows(out / f"{name}.csv", map(_row, runs))
    for stem, figure in report.figures.items():
        with replacing(out / f"{stem}.png") as staged:
            figure.savefig(staged)
    _write_hparams(out / f"{name}_hparams", runs.finished)
    failed = (run for run in (*runs, *report.further_runs) if run.failure)
    notes = [*report.notes, *_collapses(runs)]
    notes += (f"Failed: {run.trial.name}: {run.failure}" for run in failed)
    page = "\n\n".join([*report.blocks, "\n".join(f"- {formats.escaped(note)}" for note in notes)])
    pictures = "".join(f"\n\n![{stem}]({stem}.png)" for stem in report.figures)
    write_text(out / f"{name}.md", page + pictures)
    if write_paper_table(out, name, runs):
        print(f"\nMeans and deviations for a paper are in {out / name}_paper.md and .tex.")
    print(f"\n{page}\n\nThis is {out / name}.md; the CSV and the plots are beside it.")


def write_paper_table(out: Path, name: str, runs: Sequence[Outcome]) -> bool:
    """Write means and deviations as `NAME_paper.md` and `.tex`. Without labels, return False."""
    scored = Runs(run for run in runs if run.score("accuracy") is not None)
    if not scored:
        return False
    blank = {key: "" for run in scored for key in run.trial.settings}
    measures = scored.distinct_measures
    scores = PAPER_SCORES | {
        title: probe for title, probe in PROBES.items() if scored.spread(probe)
    }
    groups = scored.grouped(lambda run: (run.trial.cell, run.title, run.score("dataset")))
    rows = [
        {"method": title, "data": data, **blank, **seeds[0].trial.settings}
        | {"clusters found" if "clusters" in blank else "clusters": seeds.counts}
        | _paper_figures(seeds, measures, scores)
        for (_, title, data), seeds in groups.items()
    ]
    latex = formats.latex_table(rows, CAPTION, len(measures) + len(scores))
    write_text(out / f"{name}_paper.md", f"{formats.markdown_table(rows)}\n\n{CAPTION}")
    write_text(out / f"{name}_paper.tex", latex)
    return True


def _collapses(runs: Runs) -> Iterator[str]:
    for run in runs.finished:
        if (share := run.score("largest_cluster") or 0) > COLLAPSED_SHARE:
            yield f"Collapsed: {run.trial.name}: one cluster holds {share:.0%} of the images."


def _paper_figures(
    runs: Runs, measures: Sequence[Measure], scores: Mapping[str, str]
) -> dict[str, str]:
    row = {"seeds": str(len(runs))}
    for measure in measures:
        row[f"ACC ({measure})"] = _mean_and_deviation(run.accuracy(measure) for run in runs)
    for title, score in scores.items():
        row[title] = _mean_and_deviation(run.score(score) for run in runs)
    return row


def _mean_and_deviation(shares: Iterable[float | None]) -> str:
    values = [100 * share for share in shares if share is not None]
    deviation = f" ± {statistics.stdev(values):.2f}" if len(values) > 1 else ""
    return f"{statistics.mean(values):.2f}{deviation}" if values else ""


def _row(run: Outcome) -> Row:
    row = {**run.trial.settings, "seed": run.trial.seed, "status": run.status}
    # A setting may have a result's name, as `clusters` does. What the run found then stands.
    for key in *FACTS, *SCORES:
        row[key] = row.get(key) if run.score(key) is None else run.score(key)
    row |= {"method_title": run.title, **run.columns}
    return {
        **row,
        "folder": str(run.trial.folder.path),
        "scored_in": str(run.scored_in or ""),
        "failure": run.failure,
    }


def _write_hparams(folder: Path, runs: Runs) -> None:
    for earlier in folder.glob("*/events.out.tfevents.*"):
        earlier.unlink()
    # TensorBoard gives a column one type, and can sort and filter numbers.
    texts = {k for run in runs for k, v in run.trial.settings.items() if not NUMBER.fullmatch(v)}
    for run in runs:
        chosen = {k: v if k in texts else float(v) for k, v in run.trial.settings.items()}
        chosen |= {key: run.results[key] for key in ("method", "dataset", "seed")}
        scores = {name: score for name in SCORES if (score := run.score(name)) is not None}
        with SummaryWriter(folder / run.trial.name) as writer:
            writer.add_hparams(chosen | {"method_title": run.title}, scores, run_name=".")
