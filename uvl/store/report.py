"""What `results.json` and `report.html` say of a sorted folder. The page has no absolute path."""

from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np

from clustering.storage import settings
from uvl.labelling.answers import disagreements, present_answers
from uvl.labelling.given import Scoring, given_classes, present_labels
from uvl.messages import counted
from uvl.model import FIRST_OF, OWN_FEATURES, Model
from uvl.quality.findings import BLANK, BLURRED
from uvl.records import Classes, Estimate, Fit, Outcome
from uvl.report.browser import Browser, preview_of
from uvl.report.sorting import Sorting
from uvl.training.run_files.titles import describe_method

MOST_WORDS = 12
MEASURED = (
    "{:.0%} of the labels are right, or {:.0%} to {:.0%}, by {:,} checks; {:,} more would halve "
    "that interval"
)
GUESSED = (
    "a guess is that {:.0%} of the labels are right; to measure it, answer audit.csv from the top"
)
SCARCE = "hardly any image suits {}; if the folder has some, use other words, or answer one"
DISPUTED = "authors disagree on {}; the latest answer holds until you settle them with --open"
SCARCE_SHARE = 0.05  # of an even share
NO_ESTIMATE = "too few answers tell how right the labels are; answer some questions"


def results_of(
    model: Model, fit: Fit, estimate: Estimate | None, scoring: Scoring
) -> dict[str, Any]:
    """The model's record, with the entries that describe the clusters and the classes."""
    count, choice = len(fit.images.names), fit.choice
    clusterer = model.clusterer
    sizes = np.bincount(scoring.clusters, minlength=clusterer.clusters) / count
    scores = scoring.cluster_accuracies
    scores |= {"largest_cluster": sizes.max(), "smallest_cluster": sizes.min()}
    return model.record | {
        "dataset": "image-folder",
        "dataset_details": {"labelled": scoring.labelled, "skipped": fit.images.skipped},
        "n_train": count,
        "n_test": count,
        "accuracy": scores.get("matched_accuracy"),
        "clusters": clusterer.clusters,
        "assignment": "matched",
        "clusterer": clusterer.name,
        "validation_clusterer": clusterer.name,
        "cluster_choice": choice
        and {key: getattr(choice, key) for key in ("reason", "scores", "levels")},
        "evaluations": {clusterer.name: settings(clusterer) | scores},
        "n_estimated": int(fit.estimates.pictures[fit.images.pictures].sum())
        if fit.estimates
        else 0,
        "answers": len(present_answers(fit).given),
        "estimated_accuracy": estimate and {k: round(v, 4) for k, v in estimate._asdict().items()},
        "answered_accuracy": scoring.class_accuracy,
    }


def facts_of(outcome: Outcome, record: dict[str, Any]) -> dict[str, str]:
    """The lines that the command prints, and that stand at the top of the report."""
    fit, found, classes = outcome.fit, outcome.findings, outcome.classes
    rows, new = fit.images.pictures, record.get("n_embedded", 0)
    sizes = np.bincount(fit.verdict.clusters[rows], minlength=record["clusters"])
    found_counts = {f"{flaw} image": (found.flaws[rows] == flaw).sum() for flaw in (BLANK, BLURRED)}
    found_counts["outlier"] = found.outliers[rows].sum()
    findings = [f"{counted(int(outcome.copies.groups.max()) + 1, 'group')} of duplicates"]
    findings += [counted(int(count), noun) for noun, count in found_counts.items()]
    reused = new < len(fit.features) and record["method"] != OWN_FEATURES
    told = {
        "Features": describe_method(record),
        "Images": f"{len(rows):,}" + (f"; {new:,} needed embedding" if reused else ""),
        "Clusters": f"{len(sizes)}, of {sizes.min():,} to {sizes.max():,} images",
        "Found": ", ".join(findings),
    }
    if whole := record.get(FIRST_OF):
        told["Images"] = f"{len(rows):,} of {whole:,}, as a first result by the small network"
    if estimated := record["n_estimated"]:
        told["Seen"] = (
            f"the large network saw {len(rows) - estimated:,} images, and the small one all; "
            "--thorough shows all to both"
        )
    if fit.choice:
        told["Number"] = fit.choice.reason
    if classes.names:
        named, count = int((classes.numbers[rows] >= 0).sum()), len(set(classes.labels) - {""})
        sources = ["the given labels"] * fit.given_labels.are_classes
        sources += ["the names"] * bool(fit.name_scores)
        sources += ["the clusters' names"] * bool(fit.answers.grouped)
        sources += [counted(record["answers"], "answer")] * bool(record["answers"])
        into = f"into {count:,} class{'es' * (count > 1)}"
        told["Answers"] = f"{' and '.join(sources)} put {counted(named, 'image')} {into}"
        if scarce := scarce_classes(fit, classes):
            told["Scarce"] = SCARCE.format(", ".join(scarce[:MOST_WORDS]))
        if disputed := len(disagreements(present_answers(fit))):
            told["Disputed"] = DISPUTED.format(counted(disputed, "image"))
        if estimate := outcome.estimate:
            told["Estimate"] = (MEASURED if estimate.audited else GUESSED).format(*estimate)
        elif not fit.given_labels.are_classes:
            told["Estimate"] = NO_ESTIMATE
    elif words := record.get("cluster_words"):
        firsts = [suggested[0] for suggested in words if suggested]
        told["Words"] = ", ".join(firsts[:MOST_WORDS]) + ", ..." * (len(firsts) > MOST_WORDS)
    return told


def scarce_classes(fit: Fit, classes: Classes) -> list[str]:
    """The names in words that got next to no image and no answer, each with its count."""
    listed = set(fit.name_scores.names if fit.name_scores else ()) - set(fit.answers.given.values())
    sizes = Counter(classes.labels[fit.images.pictures])
    least = SCARCE_SHARE * len(fit.images.names) / len(classes.names)
    return [
        f"{name!r} ({sizes[name]})"
        for name in classes.names
        if name in listed and sizes[name] <= least
    ]


def page_of(
    out: Path,
    earlier: Path | None,
    outcome: Outcome,
    record: dict[str, Any],
    facts: dict[str, str],
) -> Sorting:
    """What the report shows. Its links start from `out`, the folder that it will lie in."""
    fit, note = outcome.fit, record.get("features_choice", "")
    images, choice, rows = fit.images, fit.choice, fit.images.pictures
    if not outcome.classes.names:
        outcome = outcome._replace(classes=given_classes(fit))
    return Sorting(
        title=(images.root or out).resolve().name,
        facts={name: fact for name, fact in facts.items() if name != "Number"},
        names=images.names,
        clusters=fit.verdict.clusters[rows],
        cluster_count=record["clusters"],
        confidence=fit.verdict.confidence[rows],
        typicality=fit.verdict.typicality[rows],
        features=np.empty((len(rows), 0), np.float32),  # the browser has its map already
        picture=lambda image: preview_of(fit, image).picture(),
        skipped=list(images.skipped.items()),
        count_scores=choice.scores if choice else {},
        count_reason=choice.reason if choice else "",
        browser=Browser(
            outcome, present_labels(fit), record["cluster_words"] or [], note, out, earlier
        ),
    )
