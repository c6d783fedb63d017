"""Output that replaces nothing, and that a failure never leaves half done."""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from datamodules.files.labels import names_folders, read_rows
from datamodules.files.listing import UNFINISHED, refuse_inside
from uvl.labelling.log import is_log


def refuse_early(out: Path, names: Sequence[str], images: Path | None, *tables: str | None) -> None:
    """Refuse bad labels files, and a folder that lies among the images or holds any of `names`."""
    if images:
        refuse_inside(images, out, "a folder")
    if out.exists() and not out.is_dir():
        raise NotADirectoryError(f"{out} is a file; give a folder for the results")
    for name in names:
        if (out / name).exists():
            raise FileExistsError(f"{out / name} exists already; choose another folder")
    for table in tables:
        if table and not (names_folders(table) or is_log(Path(table).expanduser())):
            read_rows(Path(table).expanduser())


@contextmanager
def staged(out: Path, names: Sequence[str], images: Path | None) -> Iterator[Path]:
    """Give a hidden folder to write into, and move its files to `out`, the last of `names` last."""
    refuse_early(out, names, images)
    new = not out.exists()
    out.mkdir(parents=True, exist_ok=True)
    # A plain folder, since on Windows files keep a temporary one's rights, the owner's alone.
    scratch, lock = out / UNFINISHED, FileLock(out / f"{UNFINISHED}.lock", blocking=False)
    try:
        lock.acquire()
    except Timeout:
        raise FileExistsError(f"another command is writing to {out}; choose another") from None
    try:
        for left_by_a_kill in scratch, *out.glob(f"{UNFINISHED}-*"):
            shutil.rmtree(left_by_a_kill, ignore_errors=True)
        scratch.mkdir()
        yield scratch
        refuse_early(out, names, images)  # another may have ended meanwhile
        for entry in sorted(scratch.iterdir(), key=lambda path: path.name == names[-1]):
            entry.rename(out / entry.name)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
        lock.release()
        Path(lock.lock_file).unlink(missing_ok=True)
        if new:
            with suppress(OSError):  # it is not empty
                out.rmdir()
