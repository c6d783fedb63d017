"""The folder of a first result, which lies in that of the whole until the whole is written."""

import json
from contextlib import suppress
from pathlib import Path

from uvl.model import FIRST_OF
from uvl.store.sorted_folder import NAMES
from uvl.training.run_files.folder import RunFolder

FIRST_RESULT = "first-result"


def remove_first_result(folder: Path) -> None:
    """Delete a first result's own files. Any other result stays, and so do a person's files."""
    with suppress(OSError, ValueError):
        if FIRST_OF in json.loads(RunFolder(folder).results.read_bytes()):
            for name in NAMES:
                if (folder / name).is_file():
                    (folder / name).unlink()
            folder.rmdir()


def refuse_unfinished(folder: Path) -> None:
    """Refuse to build on a sorting that has only its first result, and say how to go on."""
    if RunFolder(folder / FIRST_RESULT).results.exists() and not RunFolder(folder).results.exists():
        raise FileNotFoundError(
            f"the sorting into {folder} has not ended; if it was stopped, run its command again, "
            "and it goes on where it was"
        )
