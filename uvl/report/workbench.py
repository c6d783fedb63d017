"""The part of a report in which one browses every image, and gives answers."""

import base64
import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from uvl.records import Answers

THUMBNAILS = "thumbnails"
MOST_INLINE, FILES_IN_A_FOLDER = 5000, 1000
PNG_START = b"\x89PNG"


@dataclass
class Workbench:
    """The data behind the workbench. Each array has a row for each image."""

    originals: str | None  # the images' folder, as an address relative to the page
    identities: Sequence[str]
    thumbnails: Iterable[bytes]  # JPEG or PNG files
    places: NDArray[np.float32]  # (N, 2), on the map
    neighbours: NDArray[np.int64]  # (N, few), nearest first
    class_names: Sequence[str]
    classes: NDArray[np.int64]  # by the answers so far; -1 for none
    label_confidence: NDArray[np.float32]  # NaN for an image with no class
    said: Answers[int]  # by image
    levels: Sequence[NDArray[np.int64]]  # of the hierarchy, coarsest first
    cluster_words: Sequence[Sequence[str]]
    suspects: Sequence[tuple[int, str, str]]  # image, label and suggestion
    questions: Sequence[int]
    duplicate_groups: NDArray[np.int64]  # -1 for none
    kept: NDArray[np.bool_]  # the best copy of each group
    flaws: Sequence[str]  # empty for none
    outlier_scores: NDArray[np.float32]
    outliers: NDArray[np.bool_]
    of_a_folder: bool  # so that the command can apply saved answers
    note: str = ""  # why these features

    def data(self, names: Sequence[str], beside: Path) -> dict[str, Any]:
        """The JSON for the page's script. Many thumbnails go into files, in `beside`."""
        scaled = (self.places - self.places.min(0)) / np.ptp(self.places, axis=0).clip(1e-6)
        tables = {"answer": self.said.given, "group": self.said.grouped, **self.said.decisions}
        applied = {kind: sorted(table.items()) for kind, table in tables.items()}
        state = self.identities, applied, self.class_names
        return {
            "key": hashlib.sha256(ascii(state).encode()).hexdigest()[:16],
            "originals": self.originals,
            "identities": list(self.identities),
            "names": list(names),
            "thumbnails": self._addresses(beside),
            "places": np.rint(scaled * 100_000).astype(int).tolist(),
            "neighbours": self.neighbours.tolist(),
            "classNames": list(self.class_names),
            "classes": self.classes.tolist(),
            "applied": applied,
            "labelConfidence": np.nan_to_num(self.label_confidence).astype(float).round(2).tolist(),
            "levels": [level.tolist() for level in self.levels],
            "words": list(self.cluster_words),
            "suspects": list(self.suspects),
            "questions": list(self.questions),
            "duplicateGroups": self.duplicate_groups.tolist(),
            "flaws": list(self.flaws),
            "outlierScores": self.outlier_scores.astype(float).round(2).tolist(),
            "outliers": np.flatnonzero(self.outliers).tolist(),
            "kept": np.flatnonzero(self.kept & (self.duplicate_groups >= 0)).tolist(),
        }

    def _addresses(self, beside: Path) -> list[str]:
        addresses = []
        for image, content in enumerate(self.thumbnails):
            kind = "png" if content.startswith(PNG_START) else "jpeg"
            if len(self.identities) <= MOST_INLINE:
                addresses.append(f"data:image/{kind};base64,{base64.b64encode(content).decode()}")
                continue
            addresses.append(f"{THUMBNAILS}/{image // FILES_IN_A_FOLDER}/{image}.{kind}")
            if image % FILES_IN_A_FOLDER == 0:
                (beside / addresses[-1]).parent.mkdir(parents=True, exist_ok=True)
            (beside / addresses[-1]).write_bytes(content)
        return addresses
