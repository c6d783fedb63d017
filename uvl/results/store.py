"""A `Fit` on disk: `sorter.json`, `store.npz`, `thumbnails.bin` and `embeddings.npy`."""

import json
import zlib
from collections.abc import Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np

from clustering.count import CountChoice
from clustering.neighbours.search import Indices, Points
from clustering.space import ROWS_AT_ONCE
from datamodules.files.preview import Preview, pack_measures, unpack_previews
from datamodules.sources.catalogue import Catalogue
from uvl.labelling.answers import Answers
from uvl.quality.findings import Findings
from uvl.results import migrations
from uvl.results.fit import Fit
from uvl.results.model import Model
from uvl.training.runs.array_files import read_arrays, write_arrays
from uvl.words.matching import Words

FORMAT_VERSION = 2
INDEX, ARRAYS = "sorter.json", "store.npz"
THUMBNAILS, EMBEDDINGS = "thumbnails.bin", "embeddings.npy"


def write_fit(folder: Path, fit: Fit) -> None:
    images = fit.images
    write_rows(folder / EMBEDDINGS, fit.features, images.pictures)
    arrays = vars(fit.findings) | {
        "identities": np.array(images.identities, bytes),
        "pictures": images.pictures,
        "stamps": np.array(images.stamps, bytes),
        "originals": fit.originals,
        "clusters": fit.verdict.clusters,
        "hierarchy": np.stack(list(fit.hierarchy.values())).astype(np.int32),
        "questions": np.array(fit.questions, np.int64),
        "checksum": checksum(fit.features),
    }
    if fit.words:
        arrays["word_logits"] = fit.words.logits
    if images.previews:
        arrays |= _write_previews(folder / THUMBNAILS, images.previews)
    write_arrays(folder / ARRAYS, arrays)
    # Without a root, relative paths would be lost from another working directory.
    paths = [str(each if images.root else each.absolute()) for each in images.paths or ()]
    index = {
        "format_version": FORMAT_VERSION,
        "parameters": fit.parameters,
        "root": images.root and str(images.root),
        "paths": paths or None,
        "names": images.names,
        "skipped": images.skipped,
        "answers": dict(fit.answers.given),
        "asked": sorted(fit.answers.asked),
        "grouped": fit.answers.grouped,
        "verdicts": fit.answers.verdicts,
        "words": fit.words and {"given": fit.words.given, "names": fit.words.names},
    }
    (folder / INDEX).write_text(json.dumps(index), encoding="utf-8")


def read_fit(folder: Path, model: Model) -> Fit | None:
    """None for a run of `train.py`."""
    if not (folder / INDEX).exists():
        return None
    try:
        index = json.loads((folder / INDEX).read_bytes())
        if index["format_version"] <= FORMAT_VERSION:
            arrays = read_arrays(folder / ARRAYS) if (folder / ARRAYS).exists() else {}
            rows = np.load(folder / EMBEDDINGS, mmap_mode="r")
            previews: Sequence[Preview] | None
            if index["format_version"] == 1:
                index, arrays, previews = migrations.from_version_1(index, arrays, rows)
                index |= {"grouped": {}, "verdicts": {}, "words": None}
            else:
                previews = _read_previews(folder / THUMBNAILS, arrays)
            return _fit(index, arrays, previews, folder / EMBEDDINGS, model)
    except (OSError, ValueError, EOFError, LookupError, TypeError, AttributeError) as error:
        raise ValueError(
            f"files in {folder} are damaged, missing or another result's ({error}); copy it again"
        ) from error
    raise ValueError(f"{folder / INDEX} was written by a newer release; upgrade to read it")


def write_rows(path: Path, features: Points, places: Indices) -> None:
    """`np.save(path, features[places])`, without that copy."""
    header = {"descr": "<f4", "fortran_order": False, "shape": (len(places), features.shape[1])}
    with path.open("wb") as file:
        np.lib.format.write_array_header_1_0(file, header)
        for start in range(0, len(places), ROWS_AT_ONCE):
            features[places[start : start + ROWS_AT_ONCE]].tofile(file)


def checksum(features: Points) -> int:
    return zlib.crc32(np.ascontiguousarray(features).data)


def _fit(
    index: dict[str, Any],
    arrays: dict[str, Any],
    previews: Sequence[Preview] | None,
    embeddings: Path,
    model: Model,
) -> Fit:
    images = Catalogue(
        arrays["identities"].astype(str).tolist(),
        arrays["pictures"].reshape(model.record["n_test"]),
        previews,
        index["paths"] and list(map(Path, index["paths"])),
        index["root"] and Path(index["root"]),
        arrays["stamps"].astype(str).tolist(),
        dict(index["skipped"]),
        index["names"],
    )
    features = _read_rows(embeddings, images.firsts)
    if "checksum" in arrays and checksum(features) != arrays["checksum"]:
        raise ValueError(f"{embeddings.name} has changed")
    model.clusterer.n_features_in_ = features.shape[1]  # so it refuses others, as before saving
    chosen = model.record["cluster_choice"]
    fit = Fit(
        dict(index["parameters"]),
        images,
        features,
        arrays["originals"],
        model.clusterer.judge(features)._replace(clusters=arrays["clusters"]),
        chosen and CountChoice({int(count): score for count, score in chosen["scores"].items()}),
        Answers(
            dict(index["answers"]), frozenset(index["asked"]), index["grouped"], index["verdicts"]
        ),
        model.network.preparation.levels if model.network else (),
    )
    if index["words"]:
        fit.words = Words(**index["words"], logits=arrays["word_logits"])
    if "questions" in arrays:
        fit.questions = arrays["questions"].tolist()
    if "hierarchy" in arrays:
        fit.hierarchy = {len(np.unique(each)): each.astype(int) for each in arrays["hierarchy"]}
    if "outliers" in arrays:
        fit.findings = Findings(*(arrays[each.name] for each in fields(Findings)))
    return fit


def _read_rows(path: Path, places: Indices) -> Points:
    """With a map for each block, so that the pages read do not add up in this process."""
    order = np.argsort(places)
    rows = np.empty((len(places), np.load(path, mmap_mode="r").shape[1]), np.float32)
    for block in np.array_split(order, 1 + len(order) // ROWS_AT_ONCE):
        rows[block] = np.load(path, mmap_mode="r")[places[block]]
    return rows


def _write_previews(path: Path, previews: Sequence[Preview]) -> dict[str, Any]:
    with path.open("wb") as file:
        file.writelines(each.thumbnail for each in previews)
    sums = [(len(each.thumbnail), zlib.crc32(each.thumbnail)) for each in previews]
    return pack_measures(previews) | {"thumbnail_sums": np.array(sums)}


def _read_previews(path: Path, arrays: dict[str, Any]) -> Sequence[Preview] | None:
    if "thumbnail_sums" not in arrays:
        return None
    lengths, sums = arrays["thumbnail_sums"].T.tolist()
    with path.open("rb") as file:
        previews = unpack_previews(map(file.read, lengths), arrays)
    if [zlib.crc32(each.thumbnail) for each in previews] != sums:
        raise ValueError(f"{path.name} has changed")
    return previews
