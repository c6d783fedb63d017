"""The folder `exports/`: tables of the labels, and projects for FiftyOne and Label Studio."""

import json
import os
import shutil
import warnings
from pathlib import Path
from urllib.parse import quote
from xml.sax.saxutils import quoteattr

import numpy as np

from datamodules.files.decoding import Unreadable, open_picture
from datamodules.files.labels import as_cell
from datamodules.files.labels.spelling import LOCAL_FILES
from datamodules.preparation.levels import Levels
from datamodules.sources.catalogue import Catalogue
from uvl.exports.dataset import ANSWERED, CLUSTER, GIVEN, Dataset, Example
from uvl.tables import as_text, write_columns, write_table

LABELS, SELECTED, LABEL_STUDIO = "labels.csv", "selected.csv", "label-studio"
STAND_INS = Path(LABEL_STUDIO, "images")  # JPEG copies of the files that a browser cannot show
STAND_IN_SIDE = 1024
IN_BROWSERS = ".png", ".jpg", ".jpeg", ".jfif", ".gif", ".webp", ".bmp", ".avif"


def write_tables(folder: Path, images: Catalogue, dataset: Dataset) -> None:
    examples = dataset.examples
    columns = {
        "path": [as_text(example.path) for example in examples],
        "label": [as_cell(example.label.name) for example in examples],
        "source": [example.label.source for example in examples],
        "confidence": np.array([example.label.confidence for example in examples], float),
    }
    sides = [example.side for example in examples]
    write_columns(folder / LABELS, columns | ({"split": sides} if any(sides) else {}))
    left_out = ((as_text(images.names[image]), why) for image, why in dataset.left_out.items())
    write_table(folder / "left_out.csv", ["path", "reason"], left_out)
    if dataset.selected:
        write_table(
            folder / SELECTED, ["path"], ([as_text(images.names[i])] for i in dataset.selected)
        )


def has_classes(dataset: Dataset) -> bool:
    return any(example.label.source != CLUSTER for example in dataset.examples)


def write_for_fiftyone(folder: Path, images: Catalogue, examples: list[Example]) -> None:
    """Write a `FiftyOneImageClassificationDataset` whose images stay where they are."""
    numbers = {name: number for number, name in enumerate(_names(examples))}
    labels = {str(images.file(image)): numbers[label.name] for image, _, label, _ in examples}
    (folder / "fiftyone/data").mkdir(parents=True)  # it is wanted even if all paths are absolute
    content = {"classes": list(numbers), "labels": labels}
    (folder / "fiftyone/labels.json").write_text(json.dumps(content))


def write_stand_ins(
    folder: Path,
    earlier: Path | None,
    images: Catalogue,
    examples: list[Example],
    levels: tuple[Levels, ...] | None,
) -> dict[int, Path]:
    """Convert the files that a browser cannot show, or copy what `earlier` exports hold.

    Returns:
        By image, the path of its stand-in within `folder`.
    """
    stand_ins = {}
    for image, path, *_ in examples:
        if path.lower().endswith(IN_BROWSERS):
            continue
        name = STAND_INS / f"{images.identities[images.pictures[image]]}.jpg"
        (folder / STAND_INS).mkdir(parents=True, exist_ok=True)
        try:
            if earlier and (earlier / name).exists():
                shutil.copyfile(earlier / name, folder / name)
            else:
                picture = open_picture(images.file(image), STAND_IN_SIDE, levels)
                picture.thumbnail((STAND_IN_SIDE, STAND_IN_SIDE))
                picture.save(folder / name, quality=90)
            stand_ins[image] = name
        except Unreadable:
            warnings.warn(f"{path!r} has gone or changed since sorting", stacklevel=1)
    return stand_ins


def write_for_label_studio(
    folder: Path, images: Catalogue, examples: list[Example], stand_ins: dict[int, Path]
) -> None:
    """Write tasks and an interface. A person's label is an annotation, and a guess a prediction.

    `stand_ins` holds the absolute paths of the files that are shown in the place of some images.
    """
    root = images.file(0).parents[images.names[0].count("/")].resolve()
    served = os.path.commonpath([root.parent, *stand_ins.values()])
    tasks = []
    for image, path, label, _ in examples:
        file = stand_ins.get(image, root / path).relative_to(served).as_posix()
        data = {
            "image": LOCAL_FILES + quote(file, errors="surrogateescape"),
            "path": path,
            "identity": images.identities[images.pictures[image]],
        }
        choice = {"from_name": "label", "to_name": "image", "type": "choices"}
        result = {"result": [choice | {"value": {"choices": [label.name]}}]}
        if label.source in (ANSWERED, GIVEN):
            tasks.append({"data": data, "annotations": [result]})
        else:
            tasks.append({"data": data, "predictions": [result | {"model_version": "uvl"}]})
    choices = "".join(f"    <Choice value={quoteattr(name)}/>\n" for name in _names(examples))
    interface = (
        '<View>\n  <Image name="image" value="$image"/>\n'
        f'  <Choices name="label" toName="image">\n{choices}  </Choices>\n</View>\n'
    )
    (folder / LABEL_STUDIO).mkdir(exist_ok=True)
    (folder / LABEL_STUDIO / "tasks.json").write_text(json.dumps(tasks))
    (folder / LABEL_STUDIO / "interface.xml").write_text(interface, encoding="utf-8")


def _names(examples: list[Example]) -> list[str]:
    return sorted({example.label.name for example in examples})
