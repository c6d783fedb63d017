"""Files that a result shares with an earlier one, as hard links, so that they take no room."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path


def write_or_link(path: Path, blocks: Callable[[], Iterable[bytes]], earlier: Path | None) -> None:
    """Write the blocks to a new file, or link the `earlier` file if it holds just those."""
    with suppress(OSError):  # it has gone, or lies on another disk, or the disk has no links
        if earlier and _holds(earlier, blocks()):
            return path.hardlink_to(earlier.resolve())
    with path.open("wb") as file:
        file.writelines(blocks())


def link_if_same(path: Path, earlier: Path) -> None:
    """Replace a small file that was just written by a link, if the `earlier` one is the same."""
    content = path.read_bytes()
    path.unlink()
    write_or_link(path, lambda: [content], earlier)


def _holds(path: Path, blocks: Iterable[bytes]) -> bool:
    with path.open("rb") as file:
        return all(file.read(len(block)) == block for block in blocks) and not file.read(1)
