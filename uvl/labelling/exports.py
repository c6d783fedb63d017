"""The classes in the forms that other tools read."""

import json
import re
import unicodedata
import warnings
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import quote
from xml.sax.saxutils import quoteattr

import numpy as np

from datamodules.files.decoding import MOST_PIXELS, Unreadable, loads_as_shown, open_picture
from datamodules.files.label_studio import LOCAL_FILES
from datamodules.files.labels import as_cell
from uvl.labelling.dataset import Dataset, Example
from uvl.results.fit import Fit
from uvl.results.placing import Placer
from uvl.tables import as_text, write_columns, write_table

UNSAFE = re.compile(r'[\x00-\x1f<>:"/\\|?*%]|^[. ]|[. ]$')
WINDOWS_DEVICE = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\.|$)", re.IGNORECASE)
LONGEST_FOLDER = 200  # bytes


def write_exports(folder: Path, fit: Fit, dataset: Dataset) -> None:
    folder.mkdir()
    names, examples = fit.images.names, dataset.examples
    columns = {
        "path": [as_text(each.path) for each in examples],
        "label": [as_cell(each.label) for each in examples],
        "source": [each.source for each in examples],
        "confidence": np.array([each.confidence for each in examples]),
    }
    splits = [each.split for each in examples]
    write_columns(folder / "labels.csv", columns | ({"split": splits} if any(splits) else {}))
    left_out = ((as_text(names[image]), reason) for image, reason in dataset.left_out.items())
    write_table(folder / "left_out.csv", ["path", "reason"], left_out)
    if dataset.selected:
        write_columns(
            folder / "selected.csv", {"path": [as_text(names[i]) for i in dataset.selected]}
        )
    if fit.images.paths and fit.classes.names:
        _write_for_fiftyone(folder / "fiftyone", fit, examples)
        _write_for_label_studio(folder / "label-studio", fit, examples)


def place_classes(folder: Path, fit: Fit, dataset: Dataset, placer: Placer) -> None:
    """For torchvision's `ImageFolder`. A file that it would not load as we did becomes a PNG."""
    names, taken = sorted({each.label for each in dataset.examples}), set(fit.images.names)
    folders = dict(zip(names, folder_names(names), strict=True))
    files = {each.path: (fit.images.file(each.image), each) for each in dataset.examples}
    for path, (file, example) in files.items():
        within = folder / example.split / folders[example.label]
        (within / path).parent.mkdir(parents=True, exist_ok=True)
        try:
            if loads_as_shown(file):
                placer(file.resolve(strict=True), within / path)
                continue
            own = path
            while not path.endswith(".png") or (path != own and path in taken):
                path += ".png"
            taken.add(path)
            open_picture(file, MOST_PIXELS, fit.levels).save(within / path)
        except (FileNotFoundError, Unreadable):
            warnings.warn(f"{path!r} has gone or changed since sorting", stacklevel=1)


def folder_names(names: Sequence[str]) -> list[str]:
    """One folder each, on any system: what a name cannot hold is written as in a URL."""
    folders, taken = [], set()
    for name in names:
        safe = UNSAFE.sub(lambda match: f"%{ord(match[0]):02X}", name)
        if WINDOWS_DEVICE.match(safe):
            safe = f"%{ord(safe[0]):02X}{safe[1:]}"
        if len(content := safe.encode()) > LONGEST_FOLDER:
            safe = content[:LONGEST_FOLDER].decode(errors="ignore") + "…"
        folder, attempt = safe, 1
        while (key := unicodedata.normalize("NFC", folder).casefold()) in taken:
            attempt += 1
            folder = f"{safe} ({attempt})"
        taken.add(key)
        folders.append(folder)
    return folders


def _write_for_fiftyone(folder: Path, fit: Fit, examples: list[Example]) -> None:
    """A `FiftyOneImageClassificationDataset` whose images stay where they are."""
    numbers = {name: number for number, name in enumerate(fit.classes.names)}
    labels = {str(fit.images.file(image)): numbers[name] for image, _, name, *_ in examples}
    (folder / "data").mkdir(parents=True)  # FiftyOne wants it, even if all paths are absolute
    (folder / "labels.json").write_text(json.dumps({"classes": list(numbers), "labels": labels}))


def _write_for_label_studio(folder: Path, fit: Fit, examples: list[Example]) -> None:
    """An answer is an annotation, and an inferred class only a prediction."""
    tasks, images = [], fit.images
    root = images.file(0).parents[images.names[0].count("/")].resolve().name
    for image, path, name, source, *_ in examples:
        choice = {"from_name": "label", "to_name": "image", "type": "choices"}
        result = {"result": [choice | {"value": {"choices": [name]}}]}
        file = quote(f"{root}/{path}", errors="surrogateescape")
        verdict = (
            {"annotations": [result]}
            if source == "answered"
            else {"predictions": [result | {"model_version": "uvl"}]}
        )
        data = {"image": LOCAL_FILES + file, "identity": images.identities[images.pictures[image]]}
        tasks.append({"data": data} | verdict)
    choices = "".join(f"    <Choice value={quoteattr(name)}/>\n" for name in fit.classes.names)
    interface = (
        '<View>\n  <Image name="image" value="$image"/>\n'
        f'  <Choices name="label" toName="image">\n{choices}  </Choices>\n</View>\n'
    )
    folder.mkdir()
    (folder / "tasks.json").write_text(json.dumps(tasks))
    (folder / "interface.xml").write_text(interface, encoding="utf-8")
