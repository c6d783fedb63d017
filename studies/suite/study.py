"""`python -m studies suite`: runs every trial, and writes `suite.csv` and `suite.md`."""

import json
import statistics
from collections.abc import Hashable, Sequence
from itertools import groupby, product
from pathlib import Path

from datamodules.files.listing import refuse_inside
from studies.formats import markdown_table, write_rows, write_text
from studies.suite.held_out import (
    Scores,
    best_for_the_others,
    held_out,
    scores_given_the_number,
    scores_of_auto,
)
from studies.suite.labels import PEOPLE, worth
from studies.suite.sets import LabelledSet, find_sets
from studies.suite.trial import HEADS, Figures, Trial

HELD_OUT = {"held_out": scores_given_the_number, "auto_held_out": scores_of_auto}
TABLES = {  # the columns of `suite.csv` that each shows
    "The sets": ["classes", "auto_clusters", "features", "seen"],
    "Matched accuracy": ["given", "held_out", "auto", "auto_held_out", "kmeans", *HEADS],
    "Accuracy of the labels, with no slips": ["names", "questions", "corrected"],
    "Accuracy of each kind of person's labels": [*PEOPLE, "late_class"],
    "Right labels broken for each correction": ["broken", "broken_in_clusters", "broken_in_review"],
    "Answers that reach an accuracy of 0.98": ["effort", "cleanlab_effort"],
    "Area under the ROC curve of the labels' confidence": [f"{kind}_auc" for kind in PEOPLE],
    "Whether the audit's interval holds the truth": [f"{kind}_held" for kind in PEOPLE],
    "Width of that interval": [f"{kind}_width" for kind in PEOPLE],
    "Share of wrong labels among as many first suspects": ["suspects", "cleanlab"],
    "Outliers that were planted from another set": ["strangers", "outlier_auc"],
}


def run(
    sets: Path, out: Path, seeds: Sequence[int], parts: Sequence[str], backbone: str | None = None
) -> None:
    found = find_sets(sets, out / "unpacked")
    for own in found:
        refuse_inside(own.images, out, "--out")
    _refuse_another_study(out, found, backbone)
    rows: list[Figures] = []
    by_setting = {(key, seed): dict[str, Scores]() for key in HELD_OUT for seed in seeds}
    labelled = {seed: dict[str, dict[Hashable, Figures]]() for seed in seeds}
    for own, other in zip(found, found[1:] + found[:1], strict=True):
        first = None
        for seed in seeds:
            print(f"{own.name}, seed {seed}", flush=True)
            trial = Trial(own, out, seed, backbone, first)
            first, row = first or trial, {"set": own.name, "seed": seed} | trial.clusters()
            if "rivals" in parts:
                row |= {head: trial.head_accuracy(head) for head in HEADS}
            if "labels" in parts:
                figures, labelled[seed][own.name] = trial.labels()
                row |= figures
            if "quality" in parts and other != own:
                row |= trial.outliers(other)
            if "held-out" in parts and len(found) > 1 and not backbone:
                for key, score in HELD_OUT.items():
                    by_setting[key, seed][own.name] = score(trial)
            rows.append(row)
            write_rows(out / "suite.csv", rows)
    for figures, key in product(rows, HELD_OUT):
        if scores := by_setting[key, figures["seed"]]:
            figures[key] = held_out(scores, figures["set"])
    for figures in rows:
        if by_set := labelled[figures["seed"]]:
            worths = {name: {key: worth(own[key]) for key in own} for name, own in by_set.items()}
            figures |= by_set[figures["set"]][best_for_the_others(worths, figures["set"])]
    write_rows(out / "suite.csv", rows)
    page = "".join(_section(title, keys, rows) for title, keys in TABLES.items())
    which = "median over the seeds" if len(seeds) > 1 else "result of the seed"
    note = f"Each figure is the {which} {', '.join(map(str, seeds))}."
    write_text(out / "suite.md", f"# The suite\n\n{page}{note}")
    print(f"\n{page}{note} The tables are in {out / 'suite.md'}.")


def _refuse_another_study(out: Path, sets: list[LabelledSet], backbone: str | None) -> None:
    """Refuse an `out` that holds results of other images, since they would be used."""
    for own in sets:
        sizes = {path: (own.images / path).stat().st_size for path in own.truth}
        identity = json.dumps([own.truth, sizes, backbone, [other.name for other in sets]])
        file = out / own.name / "identity.json"
        if file.exists() and file.read_text() != identity:
            raise FileExistsError(
                f"{out} holds a study of other sets or flags; choose another --out"
            )
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(identity)


def _section(title: str, keys: Sequence[str], rows: list[Figures]) -> str:
    """Tabulate each set's medians over the seeds, and the means of those that are fractions."""
    table: dict[str, dict[str, str]] = {row["set"]: {} for row in rows} | {"mean": {}}
    for key in keys:
        for name, median in (medians := _medians(rows, key)).items():
            table[name][key] = f"{median:.3f}" if isinstance(median, float) else str(median)
        if fractions := [median for median in medians.values() if isinstance(median, float)]:
            table["mean"][key] = f"{statistics.mean(fractions):.3f}"
    lines = [{"set": name} | cells for name, cells in table.items() if cells]
    return f"## {title}\n\n{markdown_table(lines)}\n\n" if lines else ""


def _medians(rows: list[Figures], key: str) -> Figures:
    medians = {}
    for name, seeds in groupby((row for row in rows if key in row), lambda row: row["set"]):
        values = [row[key] for row in seeds]
        median = statistics.median if isinstance(values[0], float) else statistics.median_low
        medians[name] = median(values)
    return medians
