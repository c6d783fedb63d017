"""Replaces files of a finished result, and loses none that a person has added or changed."""

import json
import shutil
import warnings
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import count, filterfalse
from pathlib import Path

from datamodules.files.listing import UNFINISHED
from uvl.training.run_files.folder import replacing

MANIFEST, SET_ASIDE = "written.json", "set-aside"
MANIFEST_VERSION = 1


def write_manifest(folder: Path, names: Sequence[str]) -> None:
    """Note the files under `names` as they are, so that a renewal knows them for its own."""
    _write(folder, _fingerprints(folder, names))


@contextmanager
def renewing(out: Path, names: Sequence[str]) -> Iterator[Path]:
    """Give a hidden folder to write into, whose entries then replace those `names` in `out`."""
    scratch = out / f"{UNFINISHED}-renewal"
    shutil.rmtree(scratch, ignore_errors=True)  # a kill may have left it
    try:
        (new := scratch / "new").mkdir(parents=True)
        yield new
        manifest = out / MANIFEST
        written = json.loads(manifest.read_bytes())["files"] if manifest.exists() else {}
        found, coming = _fingerprints(out, names), _fingerprints(new, names)
        _set_aside(out, [f for f in found if found[f] not in (written.get(f), coming.get(f))])
        for name in names:
            if (out / name).is_dir() or ((out / name).exists() and not (new / name).exists()):
                (out / name).rename(scratch / name)
            if (new / name).exists():
                (new / name).replace(out / name)
        _write(
            out, {f: mark for f, mark in written.items() if f.split("/")[0] not in names} | coming
        )
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def _fingerprints(folder: Path, names: Sequence[str]) -> dict[str, int]:
    """By its path, a table's checksum or another file's size. Links hold nothing to lose."""
    entries = (entry for name in names for entry in (folder / name, *(folder / name).rglob("*")))
    return {
        file.relative_to(folder).as_posix(): (
            zlib.crc32(file.read_bytes()) if file.suffix == ".csv" else file.stat().st_size
        )
        for file in entries
        if not file.is_symlink() and file.is_file()
    }


def _set_aside(out: Path, files: list[str]) -> None:
    if not files:
        return
    places = (out / SET_ASIDE / str(number) for number in count(1))
    place = next(filterfalse(Path.exists, places))
    for file in files:
        (place / file).parent.mkdir(parents=True, exist_ok=True)
        (out / file).rename(place / file)
    text = f"files that you may have added or changed, such as {files[0]!r}, are now in {place}"
    warnings.warn(text, stacklevel=1)


def _write(folder: Path, files: dict[str, int]) -> None:
    with replacing(folder / MANIFEST) as staged:
        staged.write_text(json.dumps({"format_version": MANIFEST_VERSION, "files": files}))
