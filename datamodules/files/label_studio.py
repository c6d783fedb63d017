"""Reads what Label Studio exports: its addresses of images, and its JSON."""

import json
import re
import unicodedata
from collections import defaultdict
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import unquote

LOCAL_FILES = "/data/local-files/?d="
UPLOAD = re.compile(r"(?:^|/)(upload/\d+/[0-9a-f]{8}-([^/]+))$")
# An upload's path is cut to this length, and then ends in seven random characters.
LONGEST_UPLOAD, CUT_NAME = 100, re.compile(r"(.+)_[A-Za-z0-9]{7}(\..+)")


def local_paths(address: str, folders: Container[str]) -> list[str]:
    """List the paths within the image folder that a local file's address may mean, best first.

    The address starts above that folder, whose names are `folders`; or in it; or at an old name.
    """
    if LOCAL_FILES not in address:
        return []
    parts = unquote(address.partition(LOCAL_FILES)[2], errors="surrogateescape").split("/")
    starts = [place for place, part in enumerate(parts, 1) if part in folders]
    return ["/".join(parts[start:]) for start in (*starts, 0, 1)]


@dataclass
class Uploads:
    """Finds the image of an upload, which has lost its folder and some of its name."""

    names: Sequence[str]

    def image_at(self, address: str) -> str | None:
        if not (upload := UPLOAD.search(unquote(address))):
            return None
        meant = self._images.get(_as_uploaded(upload[2]), set())
        if len(upload[1]) == LONGEST_UPLOAD and (cut := CUT_NAME.fullmatch(upload[2])):
            start, end = _as_uploaded(cut[1]), cut[2]
            longer = (key for key in self._images if key.startswith(start) and key.endswith(end))
            meant = meant.union(*(self._images[key] for key in longer))
        if len(meant) > 1:
            first, second = sorted(meant)[:2]
            raise ValueError(
                f"the upload {address!r} may be {first!r} or {second!r}, since Label Studio keeps "
                "no folder; write the image's path in its place, or import our tasks.json there"
            )
        return next(iter(meant), None)

    @cached_property
    def _images(self) -> dict[str, set[str]]:
        images = defaultdict(set)
        for name in self.names:
            images[_as_uploaded(name.rpartition("/")[2])].add(name)
        return images


def _as_uploaded(name: str) -> str:
    """Change a file's name as Label Studio does, and drop accents, which it loses from a Mac."""
    return re.sub(r"[^-\w.]", "", unicodedata.normalize("NFD", name).strip().replace(" ", "_"))


def annotations(path: Path, text: str) -> Iterator[tuple[str, str, str, str]]:
    """Yield the task, path, class and identity of each choice that a person made."""
    try:
        for number, task in enumerate(json.loads(text), 1):
            data, where = task.get("data", task), f"task {task.get('id', number)}"
            for choice in _choices(task):
                yield (
                    where,
                    data.get("path") or data["image"],
                    choice.strip(),
                    data.get("identity", ""),
                )
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise ValueError(
            f"{path} is no export of an image classification from Label Studio; "
            "give its JSON or CSV, or a CSV with the columns path and label"
        ) from error


def _choices(task: dict[str, Any]) -> list[str]:
    if "data" not in task:  # the form JSON-MIN
        given = task.get("label", task.get("choice", {}))
        return [given] if isinstance(given, str) else given.get("choices", [])
    made = (note for note in task.get("annotations", []) if not note.get("was_cancelled"))
    values = (result["value"] for note in made for result in note["result"])
    return [choice for value in values for choice in value.get("choices", [])]
