"""Classes and paths as people and tools spell them, matched to the ones that they mean."""

import posixpath
import re
import unicodedata
import warnings
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from datamodules.files import label_studio

UNDECODABLE = re.compile(r"[\ud800-\udfff]")  # bytes of a name, which a browser replaces
FULL_WIDTH, FULL_STOP = re.compile(r"[\uff01-\uff5e]"), re.compile(r"(?<=\w)\.$")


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
    uploads, folders = label_studio.Uploads(names), {root.absolute().name, root.resolve().name}

    def find(written: str) -> str | None:
        plain = _plain(written.strip())
        spellings = [written, written.removeprefix("./")]
        spellings += (plain.removeprefix(prefix) for prefix in prefixes)
        spellings += map(_plain, label_studio.local_paths(written, folders))
        found = next((images[spelling] for spelling in spellings if spelling in images), None)
        return found or uploads.image_at(written)

    return find


def _plain(path: str) -> str:
    """Normalise a path, in which Windows writes backslashes and macOS takes accents apart."""
    return posixpath.normpath(unicodedata.normalize("NFC", path).replace("\\", "/"))
