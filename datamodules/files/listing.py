"""Finding the image files in a folder."""

import os
from pathlib import Path
from typing import NamedTuple

from datamodules.files import formats

EXTENSIONS = {
    *(".png", ".jpg", ".jpeg", ".jpe", ".jfif", ".bmp", ".tif", ".tiff", ".webp"),
    *(".gif", ".avif", ".pbm", ".pgm", ".ppm", ".pnm", ".mpo", ".heic", ".heif", ".hif"),
    *(".jp2", ".j2k", ".jpx", ".jpf"),
}
SYSTEM_FOLDERS = {"__macosx", "$recycle.bin", "system volume information", "@eadir", "lost+found"}
FEWEST_IMAGES, MOST_FILES = 10, 2_000_000


class Skipped(NamedTuple):
    name: str
    reason: str


class Listing(NamedTuple):
    names: list[str]  # relative to the folder, with forward slashes, sorted
    skipped: list[Skipped]


def list_images(root: Path) -> Listing:
    if not root.is_dir():
        fault = "is a file" if root.exists() else "does not exist"
        raise FileNotFoundError(f"{root} {fault}; give a folder of images")
    listing = Listing([], [])
    _search(root, "", {root.resolve()}, listing)
    if not listing.names:
        cause = "; {} is {}".format(*listing.skipped[0]) if listing.skipped else ""
        raise FileNotFoundError(f"{root} holds no PNG, JPEG, BMP, TIFF or WebP images{cause}")
    return Listing(sorted(listing.names), sorted(listing.skipped))


def refuse_inside(root: Path, output: Path, flag: str) -> None:
    """A user's images are only read."""
    if output.resolve().is_relative_to(root.resolve()):
        raise ValueError(f"{output} lies in the image folder {root}; give {flag} outside it")


def _search(folder: Path, prefix: str, above: set[Path], listing: Listing) -> None:
    """Links are followed, but for those that lead back to a folder `above`."""
    for entry in list(os.scandir(folder)):
        name, extension = prefix + entry.name, Path(entry.name).suffix.lower()
        if entry.name.startswith(".") or entry.name.lower() in SYSTEM_FOLDERS:
            continue
        try:
            if entry.is_dir():
                target = Path(entry).resolve()
                if not any(each.is_relative_to(target) for each in above):
                    _search(target, f"{name}/", above | {target}, listing)
            elif extension in EXTENSIONS and entry.is_file():
                listing.names.append(name)
            elif extension in EXTENSIONS:
                listing.skipped.append(Skipped(name, "a broken link, or no ordinary file"))
            elif other := formats.unread_format_by_name(entry.name):
                listing.skipped.append(Skipped(name, formats.not_read(other)))
            elif entry.is_file():
                _list_by_content(Path(entry), name, listing)
            elif entry.is_symlink():
                listing.skipped.append(Skipped(name, "a broken link, or no ordinary file"))
        except OSError as error:
            listing.skipped.append(Skipped(name, f"not readable ({error.strerror})"))
        if len(listing.names) > MOST_FILES:
            raise ValueError(f"the folder holds more than {MOST_FILES:,} images; give a part of it")


def _list_by_content(path: Path, name: str, listing: Listing) -> None:
    """What is plainly no image, as a text or a table, is passed over."""
    with path.open("rb") as file:
        head = file.read(formats.HEAD)
    kind, extension = formats.format_by_content(head), path.suffix.lower()
    if kind in formats.READ:
        listing.names.append(name)
    elif kind or formats.is_named_as_image(extension):
        listing.skipped.append(Skipped(name, formats.not_read(kind or extension[1:].upper())))
    elif b"\0" in head and not any(map(str.isalpha, extension)):  # scanners number their files
        listing.skipped.append(Skipped(name, "not an image of any known format"))
