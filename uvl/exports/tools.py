"""Writes the images for other tools: as tables, folders, and FiftyOne and Label Studio projects."""

import json
import os
import re
import shutil
import unicodedata
import warnings
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from urllib.parse import quote
from xml.sax.saxutils import quoteattr

import numpy as np

from datamodules.files.decoding import MOST_PIXELS, Unreadable, loads_as_shown, open_picture
from datamodules.files.labels import as_cell
from datamodules.files.labels.spelling import LOCAL_FILES
from datamodules.preparation.levels import Levels
from datamodules.preparation.picture import shrunk
from datamodules.sources.catalogue import Catalogue
from uvl.exports.dataset import ANSWERED, GIVEN, Dataset, Example
from uvl.features.given import folder_of
from uvl.records import FileMode
from uvl.tables import as_text, write_columns, write_table

LABELS, SELECTED, LABEL_STUDIO = "labels.csv", "selected.csv", "label-studio"
STAND_INS = Path(LABEL_STUDIO, "images")  # JPEG copies of the files that a browser cannot show
STAND_IN_SIDE = 1024
IN_BROWSERS = ".png", ".jpg", ".jpeg", ".jfif", ".gif", ".webp", ".bmp", ".avif"

UNSAFE = re.compile(r'[\x00-\x1f<>:"/\\|?*%]|^[. ]|[. ]$')
WINDOWS_DEVICE = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\.|$)", re.IGNORECASE)
LONGEST_FOLDER = 200  # bytes

CopyFunction = Callable[[Path, Path], object]  # it fills a new place with an image


def write_tables(folder: Path, images: Catalogue, dataset: Dataset) -> None:
    examples, paths = dataset.examples, list(map(as_text, images.names))
    columns = {
        "path": [paths[example.image] for example in examples],
        "label": [as_cell(example.label.name) for example in examples],
        "source": [example.label.source for example in examples],
        "confidence": np.array([example.label.confidence for example in examples], float),
    }
    sides = [example.side for example in examples]
    write_columns(folder / LABELS, columns | ({"split": sides} if any(sides) else {}))
    left_out = ((paths[image], why) for image, why in dataset.left_out.items())
    write_table(folder / "left_out.csv", ["path", "reason"], left_out)
    if dataset.selected:
        write_table(folder / SELECTED, ["path"], ([paths[image]] for image in dataset.selected))


def write_for_fiftyone(folder: Path, images: Catalogue, examples: list[Example]) -> None:
    """Write a `FiftyOneImageClassificationDataset` whose images stay where they are."""
    numbers = {name: number for number, name in enumerate(_names(examples))}
    labels = {str(images.file(image)): numbers[label.name] for image, _, label, _ in examples}
    (folder / "fiftyone/data").mkdir(parents=True)  # it is wanted even if all paths are absolute
    content = {"classes": list(numbers), "labels": labels}
    (folder / "fiftyone/labels.json").write_text(json.dumps(content))


def write_stand_in(
    file: Path, copy: Path, earlier: Path | None, levels: tuple[Levels, ...] | None
) -> None:
    """Write a JPEG copy of a file that a browser cannot show, or take the `earlier` copy."""
    copy.parent.mkdir(parents=True, exist_ok=True)
    if earlier and earlier.exists():
        shutil.copyfile(earlier, copy)
        return
    try:
        shrunk(open_picture(file, STAND_IN_SIDE, levels), STAND_IN_SIDE).save(copy, quality=90)
    except Unreadable:
        warnings.warn(f"{file} has gone or changed since sorting", stacklevel=1)


def stand_ins_of(images: Catalogue, examples: list[Example]) -> dict[int, Path]:
    """By image, the path within the exports of the copy that a browser is shown in its place."""
    unshown = (image for image, path, *_ in examples if not path.lower().endswith(IN_BROWSERS))
    return {i: STAND_INS / f"{images.identities[images.pictures[i]]}.jpg" for i in unshown}


def write_for_label_studio(
    folder: Path, final: Path, images: Catalogue, examples: list[Example]
) -> None:
    """Write tasks and an interface. A person's label is an annotation, and a guess a prediction.

    `final` is the absolute path that `folder` will have once the result is whole.
    """
    stand_ins = {image: final / name for image, name in stand_ins_of(images, examples).items()}
    root = folder_of(images).resolve()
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
    (folder / LABEL_STUDIO).mkdir()
    (folder / LABEL_STUDIO / "tasks.json").write_text(json.dumps(tasks))
    (folder / LABEL_STUDIO / "interface.xml").write_text(interface, encoding="utf-8")


def _names(examples: list[Example]) -> list[str]:
    return sorted({example.label.name for example in examples})


def copy_function(mode: FileMode, image: Path, folder: Path) -> CopyFunction:
    """Choose how to link or copy. A link is tried first, since Windows may not allow it."""
    if mode == "copy":
        return lambda place, file: shutil.copy2(file, place)
    trial = folder / "trial"
    for link in Path.symlink_to, Path.hardlink_to:
        try:
            link(trial, image.resolve())
        except OSError as error:
            refusal = error.strerror or error
            continue
        trial.unlink()
        if link is Path.hardlink_to:
            text = f"symbolic links are not allowed here ({refusal}), so these are hard links"
            warnings.warn(text, stacklevel=1)
        return link
    raise OSError(
        f"no link can be made in {folder.parent} ({refusal}); use --files copy, "
        "or on Windows turn Developer Mode on"
    )


def write_cluster_folders(
    folder: Path, images: Iterable[tuple[Path, str, int]], count: int, copy: CopyFunction
) -> None:
    """Put each file into its cluster's folder. It keeps its whole name, so that none collide."""
    digits, gone = len(str(count - 1)), []
    folder.mkdir()
    for file, name, cluster in dict.fromkeys(images):  # a list may name a file twice
        if not file.exists():
            gone.append(name)
            continue
        target = folder / f"{cluster:0{digits}}" / name
        target.parent.mkdir(parents=True, exist_ok=True)
        copy(target, file.resolve())
    if gone:
        text = f"{len(gone):,} images have gone since sorting, such as {gone[0]!r}"
        warnings.warn(text, stacklevel=1)


def write_class_folders(
    folder: Path,
    images: Catalogue,
    examples: list[Example],
    levels: tuple[Levels, ...] | None,
    copy: CopyFunction,
) -> None:
    """Write a tree for `ImageFolder`. A file that it would not load as we did becomes a PNG."""
    names, taken = _names(examples), set(images.names)
    folders = dict(zip(names, folder_names(names), strict=True))
    for path, example in {example.path: example for example in examples}.items():
        file = images.file(example.image)
        within = folder / example.side / folders[example.label.name]
        (within / path).parent.mkdir(parents=True, exist_ok=True)
        if loads_as_shown(file):
            copy(within / path, file.resolve())
            continue
        while not path.endswith(".png") or (path != example.path and path in taken):
            path += ".png"
        taken.add(path)
        try:
            open_picture(file, MOST_PIXELS, levels).save(within / path)
        except Unreadable:
            warnings.warn(f"{example.path!r} has changed since sorting", stacklevel=1)


def folder_names(names: Sequence[str]) -> list[str]:
    """Give each class a folder's name for any system. Unsafe characters are written as in a URL."""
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
