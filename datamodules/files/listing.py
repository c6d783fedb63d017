"""Finds the image files in a folder."""

import hashlib
import mimetypes
import os
import unicodedata
import warnings
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from pathspec import GitIgnoreSpec
from tqdm import tqdm

from datamodules.files import formats

EXTENSIONS = {
    *(".png", ".jpg", ".jpeg", ".jpe", ".jfif", ".bmp", ".tif", ".tiff", ".webp"),
    *(".gif", ".avif", ".pbm", ".pgm", ".ppm", ".pnm", ".mpo", ".heic", ".heif", ".hif"),
    *(".jp2", ".j2k", ".jpx", ".jpf"),
}
SYSTEM_FOLDERS = {  # none may be a name that someone would give a class, as `trash` is
    *("__macosx", "$recycle.bin", "system volume information", "lost+found"),
    *("#recycle", "#snapshot", "@eadir", "@sharebin", "@sharesnap", "@tmp"),  # Synology
    *("@recycle", "@recently-snapshot", "@transcode", "network recycle bin"),  # QNAP
    *("~snapshot", "~snapsht", "network trash folder", "temporary items"),  # NetApp, AFP shares
}
RESULT_MARKS = (  # all the files of a row mark a result of ours
    ("results.json", "clusterer.npz"),
    ("clusters.csv", "embeddings.npy", "skipped.csv"),
    ("config.yaml", "checkpoints/last.ckpt"),
    ("config.yaml", ".lock"),
)
UNFINISHED = ".unfinished"
RESULT_FOLDERS = {"clusters", "classes", "exports", "thumbnails", "checkpoints"}
FEWEST_IMAGES, MOST_FILES = 10, 2_000_000


class Skipped(NamedTuple):
    """A file that cannot be used. The reason completes "the file is"."""

    name: str
    reason: str


class Listing(NamedTuple):
    """The images in a folder, and the files that were skipped."""

    names: list[str]  # relative to the folder, with forward slashes, sorted
    skipped: list[Skipped]


def list_images(root: Path, progress: bool = True, exclude: Sequence[str] = ()) -> Listing:
    """List the images in a folder and below it, and the files that look like unreadable ones.

    Hidden files, bins, snapshots and our own results are passed over, and so is whatever the
    patterns in `exclude` match. They mean what the lines of a `.gitignore` in `root` would.
    """
    if not root.is_dir():
        fault = "is a file" if root.exists() else "does not exist"
        raise FileNotFoundError(f"{root} {fault}; give a folder of images")
    patterns = [exclude] if isinstance(exclude, str) else exclude
    spec = GitIgnoreSpec.from_lines(_as_gitignore(pattern, root) for pattern in patterns)
    listing, matched = Listing([], []), list[str]()

    def excludes(path: str) -> bool:
        verdict = spec.check_file(path).include  # None if no pattern matches
        if verdict is not None:
            matched.append(path)
        return bool(verdict)

    walk = _walk(root, "", {root.resolve()}, excludes)
    for found in tqdm(walk, "Listing", unit=" files", delay=2, mininterval=1, disable=not progress):
        if isinstance(found, Skipped):
            listing.skipped.append(found)
        else:
            listing.names.append(found)
        if len(listing.names) > MOST_FILES:
            raise ValueError(f"the folder holds more than {MOST_FILES:,} images; give a part of it")
    for pattern, rule in zip(patterns, spec.patterns, strict=True):
        if not any(map(rule.match_file, matched)):
            text = f"{pattern!r} excludes nothing in {root}; give a name, or a path within it"
            warnings.warn(text, stacklevel=1)
    if not listing.names:
        cause = "; {} is {}".format(*listing.skipped[0]) if listing.skipped else ""
        cause = " that are not excluded" if matched else cause
        raise FileNotFoundError(f"{root} holds no PNG, JPEG, BMP, TIFF or WebP images{cause}")
    return Listing(sorted(listing.names), sorted(listing.skipped))


def stamp_of(path: Path) -> str:
    """Return a digest of a file's path, inode, size and times, which changes if the file does."""
    try:
        status = path.stat()
    except OSError:  # reading says why
        return ""
    facts = path.absolute(), status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
    return hashlib.sha256(ascii(facts).encode()).hexdigest()[:16]


def has_image_extension(name: str) -> bool:
    return Path(name).suffix.lower() in EXTENSIONS


def refuse_inside(root: Path, output: Path, flag: str) -> None:
    """Refuse an output that lies in the image folder, which is only ever read."""
    if output.resolve().is_relative_to(root.resolve()):
        raise ValueError(f"{output} lies in the image folder {root}; give {flag} outside it")


def _as_gitignore(pattern: str, root: Path) -> str:
    """Turn a pattern as it is typed at any system's shell into a line of a `.gitignore`."""
    if not pattern.strip():
        raise ValueError("a pattern to exclude is empty; give a name, or a path within the folder")
    line = unicodedata.normalize("NFC", pattern).replace("\\", "/")
    for top in "./", f"{root.absolute().as_posix()}/":
        if line.startswith(top):
            return "/" + line.removeprefix(top)
    return f"\\{line}" if line.startswith("#") else line  # or it would be a comment


def _walk(
    folder: Path, prefix: str, above: set[Path], excludes: Callable[[str], bool]
) -> Iterator[str | Skipped]:
    """Yield a folder's images. Links are followed, but for those that lead back to one `above`."""
    entries = list(os.scandir(folder))
    if _holds_result(folder, {entry.name for entry in entries}):
        entries = [entry for entry in entries if entry.name not in RESULT_FOLDERS]
        if prefix:
            if any(map(_may_hold_images, entries)):
                yield Skipped(prefix[:-1], "a folder that holds a sorted result")
            return
    for entry in entries:
        name = prefix + entry.name
        try:
            path = unicodedata.normalize("NFC", f"{name}/" if entry.is_dir() else name)
            if excludes(path) or entry.name.startswith(".") or entry.name.lower() in SYSTEM_FOLDERS:
                continue
            if entry.is_dir():
                target = Path(entry).resolve()
                if not any(parent.is_relative_to(target) for parent in above):
                    yield from _walk(target, f"{name}/", above | {target}, excludes)
            elif entry.is_file():
                yield from [name] if has_image_extension(name) else _by_content(Path(entry), name)
            elif entry.is_symlink() or has_image_extension(name):
                yield Skipped(name, "a broken link, or no ordinary file")
        except OSError as error:
            yield Skipped(name, f"not readable ({error.strerror})")


def _by_content(path: Path, name: str) -> Iterator[str | Skipped]:
    """Yield a file of an unusual name, unless it is plainly no image, as a text or a table."""
    with path.open("rb") as file:
        head = file.read(formats.HEAD)
    kind, extension = formats.format_of(path.name, head), path.suffix.lower()
    if kind in formats.READ:
        yield name
    elif kind or mimetypes.types_map.get(extension, "").startswith("image/"):
        yield Skipped(name, formats.not_read(kind or extension[1:].upper()))
    elif b"\0" in head and not any(map(str.isalpha, extension)):  # scanners number their files
        yield Skipped(name, "not an image of any known format")


def _holds_result(folder: Path, names: set[str]) -> bool:
    candidates = (marks for marks in RESULT_MARKS if marks[0] in names)
    marked = any(all((folder / mark).exists() for mark in marks) for marks in candidates)
    return marked or any(name.partition("-")[0] == UNFINISHED for name in names)


def _may_hold_images(entry: os.DirEntry[str]) -> bool:
    hidden = entry.name.startswith(".")
    return not hidden and (entry.is_dir() or has_image_extension(entry.name))
