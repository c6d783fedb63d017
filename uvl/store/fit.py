"""A `Fit` on disk, with the slow results that follow from it."""

import io
import json
import zlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from clustering.count import CountChoice
from clustering.neighbours.search import Indices, Points
from clustering.space import ROWS_AT_ONCE, Space
from datamodules.files.preview import Preview, pack_measures, unpack_previews
from datamodules.sources.catalogue import Catalogue
from uvl import records
from uvl.labelling.classes import classes_of
from uvl.labelling.keys import class_keys
from uvl.links import write_or_link
from uvl.model import Model
from uvl.records import Derived, Findings, Fit, Outcome
from uvl.store.migrations import FORMAT_VERSION, Stored, current_fit
from uvl.training.run_files.folder import read_arrays, write_arrays

INDEX, ARRAYS = "sorter.json", "store.npz"
THUMBNAILS, EMBEDDINGS = "thumbnails.bin", "embeddings.npy"
GRAPH, WORDS = "graph.npz", "words.npz"  # these two only save time
NAMES = INDEX, ARRAYS, THUMBNAILS, EMBEDDINGS, GRAPH, WORDS


def write_fit(folder: Path, outcome: Outcome, earlier: Path | None) -> None:
    """Write a fit. Features and thumbnails are shared with an `earlier` folder that has them."""
    fit, images, scores = outcome.fit, outcome.fit.images, outcome.fit.name_scores
    write_rows(folder / EMBEDDINGS, fit.features, images.pictures, earlier and earlier / EMBEDDINGS)
    arrays = outcome.findings._asdict() | {
        "identities": np.array(images.identities, bytes),
        "pictures": images.pictures,
        "stamps": np.array(images.stamps, bytes),
        "originals": fit.originals,
        "clusters": fit.verdict.clusters,
        "hierarchy": np.stack(list(outcome.hierarchy.values())).astype(np.int32),
        "questions": np.array(outcome.questions, np.int64),
        "audit": np.array(outcome.audit, np.int64),
        "class_numbers": outcome.classes.numbers,
        "class_confidence": outcome.classes.confidence,
        "checksum": _checksum(fit.features),
    }
    if fit.estimates:
        arrays["estimated"], arrays["estimated_columns"] = fit.estimates
    if scores:
        arrays["word_logits"] = scores.logits
    if previews := images.previews:
        write_or_link(
            folder / THUMBNAILS,
            lambda: (preview.thumbnail for preview in previews),
            earlier and earlier / THUMBNAILS,
        )
        sums = [(len(preview.thumbnail), zlib.crc32(preview.thumbnail)) for preview in previews]
        arrays |= pack_measures(previews) | {"thumbnail_sums": np.array(sums)}
    write_arrays(folder / ARRAYS, arrays)
    links = {"neighbours": outcome.graph.neighbours.astype(np.int32)}
    write_arrays(folder / GRAPH, vars(outcome.graph.space) | links)
    write_words(folder, fit.read_words)
    # Without a root, relative paths would be lost from another working directory.
    paths = [str(path if images.root else path.absolute()) for path in images.paths or ()]
    index = {
        "format_version": FORMAT_VERSION,
        "parameters": fit.parameters,
        "root": images.root and str(images.root),
        "paths": paths or None,
        "names": images.names,
        "skipped": images.skipped,
        "answers": fit.answers.given,
        "audited": sorted(fit.answers.audited),
        "grouped": fit.answers.grouped,
        "verdicts": fit.answers.decisions,
        "opinions": fit.answers.opinions,
        "keys": class_keys(fit),
        "steps": sorted(fit.answers.steps),
        "words": scores and {"given": scores.given, "names": scores.names},
        "given_labels": vars(fit.given_labels),
        "split": vars(fit.split),
        "options": vars(fit.options),
        "outdated": fit.outdated,
    }
    (folder / INDEX).write_text(json.dumps(index), encoding="utf-8")


def write_words(folder: Path, words: Mapping[str, Points]) -> None:
    """Keep the logits of the words that were read, so that no later load needs the word model."""
    if words:
        write_arrays(folder / WORDS, {"texts": list(words), "logits": list(words.values())})


def read_fit(folder: Path, model: Model) -> tuple[Fit, Derived] | None:
    """Open the fit of a sorted folder, with what was derived from it. A training run has none."""
    if not (folder / INDEX).exists():
        return None
    try:
        index = json.loads((folder / INDEX).read_bytes())
        if index["format_version"] <= FORMAT_VERSION:
            arrays = _read_if_there(folder / ARRAYS)
            stored = arrays | index | {"previews": _read_previews(folder / THUMBNAILS, arrays)}
            stored = current_fit(
                stored,
                folder,
                np.load(folder / EMBEDDINGS, mmap_mode="r"),
                model.classifier.names if model.classifier else [],
            )
            fit, derived = _fit(stored, folder / EMBEDDINGS, model), _derived(stored, model)
            words, graph = _read_if_there(folder / WORDS), _read_if_there(folder / GRAPH)
            if words:
                logits = words["logits"].reshape(len(words["texts"]), len(fit.features))
                fit = replace(
                    fit, read_words=dict(zip(words["texts"].tolist(), logits, strict=True))
                )
            if graph:
                neighbours = graph["neighbours"].reshape(len(fit.features), -1).astype(np.int64)
                derived = derived._replace(links=(Space.of(graph), neighbours))
            return fit, derived
    except (OSError, ValueError, EOFError, LookupError, TypeError, AttributeError) as error:
        raise ValueError(
            f"files in {folder} are damaged, missing or another result's ({error}); copy it again"
        ) from error
    raise ValueError(f"{folder / INDEX} was written by a newer release; upgrade to read it")


def write_rows(path: Path, features: Points, rows: Indices, earlier: Path | None = None) -> None:
    """Do what `np.save(path, features[rows])` does, but with no copy, and name a full disk."""
    header = {"descr": "<f4", "fortran_order": False, "shape": (len(rows), features.shape[1])}
    np.lib.format.write_array_header_1_0(heading := io.BytesIO(), header)

    def blocks() -> Iterator[bytes]:
        yield heading.getvalue()
        for start in range(0, len(rows), ROWS_AT_ONCE):
            yield features[rows[start : start + ROWS_AT_ONCE]].tobytes()

    write_or_link(path, blocks, earlier)


def _read_if_there(path: Path) -> dict[str, Any]:
    return read_arrays(path) if path.exists() else {}


def _checksum(features: Points) -> int:
    return zlib.crc32(np.ascontiguousarray(features).data)


def _fit(stored: Stored, embeddings: Path, model: Model) -> Fit:
    images = Catalogue(
        stored["identities"].astype(str).tolist(),
        stored["pictures"].reshape(model.record["n_test"]),
        stored["previews"],
        stored["paths"] and list(map(Path, stored["paths"])),
        stored["root"] and Path(stored["root"]),
        stored["stamps"].astype(str).tolist(),
        dict(stored["skipped"]),
        stored["names"],
    )
    features = _read_rows(embeddings, images.firsts)
    if "checksum" in stored and _checksum(features) != stored["checksum"]:
        raise ValueError(f"{embeddings.name} has changed")
    model.clusterer.n_features_in_ = features.shape[1]  # so it refuses others, as before saving
    chosen = model.record["cluster_choice"]
    answers = records.Answers(
        dict(stored["answers"]),
        frozenset(stored["audited"]),
        stored["grouped"],
        stored["verdicts"],
        stored["opinions"],
        stored["keys"],
        frozenset(stored["steps"]),
    )
    return Fit(
        dict(stored["parameters"]),
        images,
        features,
        stored["originals"],
        model.clusterer.judge(features)._replace(clusters=stored["clusters"]),
        chosen
        and CountChoice(
            model.clusterer.clusters,
            {int(count): score for count, score in chosen["scores"].items()},
        ),
        stored["words"] and records.NameScores(**stored["words"], logits=stored["word_logits"]),
        _estimates(stored),
        answers,
        records.GivenLabels(**stored["given_labels"]),
        records.Split(**stored["split"]),
        records.ExportOptions(**stored["options"]),
        outdated=stored["outdated"],
    )


def _estimates(stored: Stored) -> records.Estimates | None:
    if "estimated" not in stored:
        return None
    return records.Estimates(stored["estimated"], int(stored["estimated_columns"]))


def _derived(stored: Stored, model: Model) -> Derived:
    """The slow results that were stored. Any that is missing is computed when it is needed."""
    levels, found = stored.get("hierarchy", ()), "outliers" in stored
    classes, estimate = None, model.record.get("estimated_accuracy")
    if model.classifier and "class_numbers" in stored:  # its classifier has the probabilities
        names, numbers = model.classifier.names, stored["class_numbers"]
        classes = classes_of(names, numbers, np.empty((len(numbers), 0), np.float32))
        classes = classes._replace(confidence=stored["class_confidence"])
    return Derived(
        classes=classes,
        estimate=classes and estimate and records.Estimate(**estimate),
        audit=stored["audit"].tolist() if "audit" in stored else None,
        findings=Findings(*(stored[name] for name in Findings._fields)) if found else None,
        hierarchy={len(np.unique(level)): level.astype(int) for level in levels} or None,
        questions=stored["questions"].tolist() if "questions" in stored else None,
    )


def _read_rows(path: Path, places: Indices) -> Points:
    """Read some rows. Each block is mapped anew, so that the pages read do not add up."""
    order = np.argsort(places)
    rows = np.empty((len(places), np.load(path, mmap_mode="r").shape[1]), np.float32)
    for block in np.array_split(order, 1 + len(order) // ROWS_AT_ONCE):
        rows[block] = np.load(path, mmap_mode="r")[places[block]]
    return rows


def _read_previews(path: Path, arrays: dict[str, Any]) -> Sequence[Preview] | None:
    if "thumbnail_sums" not in arrays:
        return None
    lengths, sums = arrays["thumbnail_sums"].T.tolist()
    with path.open("rb") as file:
        previews = unpack_previews(map(file.read, lengths), arrays)
    if [zlib.crc32(preview.thumbnail) for preview in previews] != sums:
        raise ValueError(f"{path.name} has changed")
    return previews
