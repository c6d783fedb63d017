"""The images in a folder for each cluster or class, as links or as copies."""

import re
import shutil
import unicodedata
import warnings
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from datamodules.files.decoding import MOST_PIXELS, Unreadable, loads_as_shown, open_picture
from datamodules.preparation.levels import Levels
from datamodules.sources.catalogue import Catalogue
from uvl.exports.dataset import Example
from uvl.records import FileMode

UNSAFE = re.compile(r'[\x00-\x1f<>:"/\\|?*%]|^[. ]|[. ]$')
WINDOWS_DEVICE = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\.|$)", re.IGNORECASE)
LONGEST_FOLDER = 200  # bytes

CopyFunction = Callable[[Path, Path], object]  # from an image to its new place


def copy_function(mode: FileMode, image: Path, folder: Path) -> CopyFunction:
    """Choose how to link or copy. A link is tried first, since Windows may not allow it."""
    if mode == "copy":
        return shutil.copy2
    if mode != "link":
        raise ValueError(f"files must be 'link' or 'copy', not {mode!r}")
    trial = folder / "trial"
    try:
        for link in _symbolic_link, _hard_link:
            try:
                link(image.resolve(), trial)
            except OSError as error:
                refusal = error.strerror or error
                continue
            if link is _hard_link:
                text = f"symbolic links are not allowed here ({refusal}), so these are hard links"
                warnings.warn(text, stacklevel=1)
            return link
    finally:
        trial.unlink(missing_ok=True)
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
        copy(file.resolve(), target)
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
    names, taken = sorted({example.label.name for example in examples}), set(images.names)
    folders = dict(zip(names, folder_names(names), strict=True))
    for path, example in {example.path: example for example in examples}.items():
        file, within = (
            images.file(example.image),
            folder / example.side / folders[example.label.name],
        )
        (within / path).parent.mkdir(parents=True, exist_ok=True)
        if loads_as_shown(file):
            copy(file.resolve(), within / path)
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


def _symbolic_link(image: Path, place: Path) -> None:
    place.symlink_to(image)


def _hard_link(image: Path, place: Path) -> None:
    place.hardlink_to(image.resolve())
