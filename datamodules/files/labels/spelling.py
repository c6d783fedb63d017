"""Matches classes and paths, as people and tools spell them, to the ones that they mean."""

import posixpath
import re
import unicodedata
import warnings
from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Sequence
from pathlib import Path
from urllib.parse import unquote

UNDECODABLE = re.compile(r"[\ud800-\udfff]")  # bytes of a name, which a browser replaces
FULL_WIDTH, FULL_STOP = re.compile(r"[\uff01-\uff5e]"), re.compile(r"(?<=\w)\.$")
# Label Studio's addresses of a local file and of an upload.
LOCAL_FILES = "/data/local-files/?d="
UPLOAD = re.compile(r"(?:^|/)(upload/\d+/[0-9a-f]{8}-([^/]+))$")
# An upload's path is cut to this length, and then ends in seven random characters.
LONGEST_UPLOAD, CUT_NAME = 100, re.compile(r"(.+)_[A-Za-z0-9]{7}(\..+)")


def class_key(label: str) -> str:
    """Return a key that ignores a label's case, spacing, width of letters and final full stop.

    A single letter keeps its case, since `a` and `A` may be the very classes.
    """
    visible = "".join(letter for letter in label if unicodedata.category(letter) != "Cf")
    narrow = FULL_WIDTH.sub(lambda match: unicodedata.normalize("NFKC", match[0]), visible)
    words = FULL_STOP.sub("", " ".join(unicodedata.normalize("NFC", narrow).split()))
    return words.casefold() if len(words) > 1 else words


def one_spelling(labels: Iterable[str], known: Iterable[str] = ()) -> dict[str, str]:
    """Map each label to its class: the first of `known` or `labels` with the same `class_key`."""
    known = dict.fromkeys(known)
    spellings, classes = {class_key(name): name for name in reversed(known)}, {}
    for label in dict.fromkeys(labels):
        tidy = " ".join(label.split())
        classes[label] = label if label in known else spellings.setdefault(class_key(label), tidy)
        if classes[label] != tidy:
            warnings.warn(f"{label!r} is taken for the class {classes[label]!r}", stacklevel=1)
    return classes


def name_finder(root: Path, names: Sequence[str]) -> Callable[[str], str | None]:
    """Return a function from a written path to the one of `names` that it means, or None.

    The function raises a `ValueError` for an upload to Label Studio that may be several of them.
    """
    images = {UNDECODABLE.sub("\ufffd", _plain(name)): name for name in names}
    images |= {name: name for name in names}
    prefixes = "", *(f"{_plain(str(top))}/" for top in (root, root.absolute(), root.resolve()))
    find_upload, folders = _upload_finder(names), {root.absolute().name, root.resolve().name}

    def find(written: str) -> str | None:
        plain = _plain(written.strip())
        spellings = [written, written.removeprefix("./")]
        spellings += (plain.removeprefix(prefix) for prefix in prefixes)
        spellings += map(_plain, _local_paths(written, folders))
        found = next((images[spelling] for spelling in spellings if spelling in images), None)
        return found or find_upload(written)

    return find


def _plain(path: str) -> str:
    """Normalise a path, in which Windows writes backslashes and macOS takes accents apart."""
    return posixpath.normpath(unicodedata.normalize("NFC", path).replace("\\", "/"))


def _local_paths(address: str, folders: Container[str]) -> list[str]:
    """List the paths within the image folder that a local file's address may mean, best first.

    The address starts above that folder, whose names are `folders`; or in it; or at an old name.
    """
    if LOCAL_FILES not in address:
        return []
    parts = unquote(address.partition(LOCAL_FILES)[2], errors="surrogateescape").split("/")
    starts = [place for place, part in enumerate(parts, 1) if part in folders]
    return ["/".join(parts[start:]) for start in (*starts, 0, 1)]


def _upload_finder(names: Sequence[str]) -> Callable[[str], str | None]:
    """Return a function from an upload's address, which has lost its folder, to its image."""
    images: dict[str, set[str]] = defaultdict(set)

    def find(address: str) -> str | None:
        if not (upload := UPLOAD.search(unquote(address))):
            return None
        if not images:  # few tables hold an upload
            for name in names:
                images[_as_uploaded(name.rpartition("/")[2])].add(name)
        keys = [_as_uploaded(upload[2])]
        if len(upload[1]) == LONGEST_UPLOAD and (cut := CUT_NAME.fullmatch(upload[2])):
            start, end = _as_uploaded(cut[1]), cut[2]
            keys += (key for key in images if key.startswith(start) and key.endswith(end))
        meant = sorted({name for key in keys for name in images[key]})
        if len(meant) > 1:
            raise ValueError(
                f"the upload {address!r} may be {meant[0]!r} or {meant[1]!r}, since Label Studio "
                "keeps no folder; write the image's path in its place, or import our tasks.json"
            )
        return meant[0] if meant else None

    return find


def _as_uploaded(name: str) -> str:
    """Change a file's name as Label Studio does, and drop accents, which it loses from a Mac."""
    return re.sub(r"[^-\w.]", "", unicodedata.normalize("NFD", name).strip().replace(" ", "_"))
