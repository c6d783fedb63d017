"""Runs every trial, and writes `suite.csv` and `suite.md`."""

import json
import statistics
from collections.abc import Mapping, Sequence
from pathlib import Path

from datamodules.files.listing import refuse_inside
from studies.formats import markdown_table, write_rows
from studies.suite.held_out import Scores, held_out
from studies.suite.sets import LabelledSet, find_sets
from studies.suite.trial import Figures, Trial

TABLES = {
    "Matched accuracy": {
        "classes": "classes",
        "features": "features",
        "given": "given the number",
        "held_out": "with the other sets' settings",
        "auto": "auto",
        "auto_clusters": "its clusters",
        "turtle": "TURTLE",
        "temi": "TEMI",
        "kmeans": "K-means",
        "clustimage": "clustimage",
    },
    "Accuracy of the labels": {
        "names": "from the names alone",
        "questions": "5 questions a class",
        "uncorrected": "before corrections",
        "corrected": "after them",
    },
    **{
        f"What the sorter says of its labels, {how}": {
            f"{key}_auc": "area under the ROC curve",
            f"{key}_error": "error of the estimate",
            f"{key}_held": "its interval holds",
        }
        for key, how in (
            ("questions", "after questions"),
            ("names", "from names"),
            ("corrected", "after corrections"),
        )
    },
    "Wrong labels among as many first suspects": {"suspects": "ours", "cleanlab": "cleanlab"},
    "Planted duplicates and outliers": {
        "precision": "precision",
        "recall": "recall",
        "cleanvision_precision": "cleanvision's precision",
        "cleanvision_recall": "its recall",
        "strangers": "outliers from",
        "outlier_auc": "area under the ROC curve",
    },
}


def run(
    sets: Path, out: Path, seeds: Sequence[int], parts: Sequence[str], backbone: str | None = None
) -> None:
    found = find_sets(sets, out / "unpacked")
    for own in found:
        refuse_inside(own.images, out, "--out")
    _refuse_another_study(out, found, backbone)
    rows: list[Figures] = []
    by_setting = {seed: dict[str, Scores]() for seed in seeds}
    for own, other in zip(found, found[1:] + found[:1], strict=True):
        first = None
        for seed in seeds:
            print(f"{own.name}, seed {seed}", flush=True)
            trial = Trial(own, out / own.name / f"seed{seed}", seed, backbone, first)
            first, row = first or trial, {"set": own.name, "seed": seed} | trial.clusters()
            row |= trial.rivals() if "rivals" in parts else {}
            row |= trial.labels() if "labels" in parts else {}
            if "quality" in parts:
                row |= trial.duplicates() | (trial.outliers(other) if other != own else {})
            if "held-out" in parts and len(found) > 1 and not backbone:
                by_setting[seed][own.name] = trial.settings()
            rows.append(row)
            write_rows(out / "suite.csv", rows)
    for figures in rows:
        if scores := by_setting[figures["seed"]]:
            figures["held_out"] = held_out(scores, figures["set"])
    write_rows(out / "suite.csv", rows)
    tables = {title: _table(rows, keys) for title, keys in TABLES.items()}
    page = "\n\n".join(f"## {title}\n\n{text}" for title, text in tables.items() if text)
    which = "median over the seeds" if len(seeds) > 1 else "result of the seed"
    note = f"Each figure is the {which} {', '.join(map(str, seeds))}."
    (out / "suite.md").write_text(f"# The suite\n\n{note}\n\n{page}\n", encoding="utf-8")
    print(f"\n{page}\n\n{note} The tables are in {out / 'suite.md'}.")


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


def _table(rows: list[Figures], titles: Mapping[str, str]) -> str | None:
    if not (keys := [key for key in titles if any(row.get(key) is not None for row in rows)]):
        return None
    medians = {
        name: [_median([row.get(key) for row in rows if row["set"] == name]) for key in keys]
        for name in dict.fromkeys(row["set"] for row in rows)
    }
    columns = (
        [x for x in column if isinstance(x, float)]
        for column in zip(*medians.values(), strict=True)
    )
    means = [statistics.mean(column) if column else None for column in columns]
    lines = [[name, *map(_cell, cells)] for name, cells in medians.items()]
    lines.append(["mean", *map(_cell, means)])
    header = ["set", *(titles[key] for key in keys)]
    return markdown_table([dict(zip(header, line, strict=True)) for line in lines])


def _median(values: list) -> object:
    if not (values := [value for value in values if value is not None]):
        return None
    return (statistics.median if isinstance(values[0], float) else statistics.median_low)(values)


def _cell(value: object) -> str:
    return f"{value:.3f}" if isinstance(value, float) else "" if value is None else str(value)
