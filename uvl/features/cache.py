"""A store of vectors in an SQLite file, so that none is computed twice."""

import hashlib
import sqlite3
import warnings
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

PATIENCE = 600  # seconds for another process to finish writing
CHECKSUM_BYTES = 8


class FeatureCache:
    """Bytes by key. A damaged entry counts as absent.

    Each of several machines writes a file of its own, named by its `rank`, since locks often fail
    on a shared disk. With no `path`, or one that cannot be written, new entries last as long as
    this object.
    """

    def __init__(self, path: Path | None, rank: int = 0) -> None:
        self.path = self.own = path.with_suffix(f".{rank}.sqlite") if path and rank else path
        self.databases = [_connect("")]  # a temporary one; new entries go to the first
        self.shares: dict[Path, sqlite3.Connection] = {}  # of the other machines
        try:
            if self.path:
                self.path.parent.mkdir(parents=True, exist_ok=True)
                self.databases.insert(0, _connect(self.path))
        except (OSError, sqlite3.Error) as fault:
            self._stop_writing(fault)

    def find_shares(self) -> None:
        """Read from the files that other machines have begun by now, too."""
        files = (
            self.own.parent.glob(f"{self.own.name.partition('.')[0]}.*sqlite") if self.own else ()
        )
        for file in sorted(set(files) - {self.own, *self.shares}):
            with suppress(sqlite3.Error):
                self.shares[file] = sqlite3.connect(file, timeout=PATIENCE)

    def put(self, entries: Mapping[str, bytes]) -> None:
        rows = [(key, _with_checksum(key, value)) for key, value in entries.items()]
        try:
            with self.databases[0] as database:
                database.executemany("REPLACE INTO features VALUES (?, ?)", rows)
        except sqlite3.Error as fault:
            if self.path is None:
                raise OSError(f"a temporary file could not be written: {fault}") from fault
            self._stop_writing(fault)
            self.put(entries)

    def get(self, key: str) -> bytes:
        """The entry, or no bytes if there is none."""
        for database in (*self.databases, *self.shares.values()):
            with suppress(sqlite3.DatabaseError):  # a damaged page, of which `put` will warn
                for (row,) in database.execute("SELECT value FROM features WHERE key = ?", [key]):
                    value = row[CHECKSUM_BYTES:] if isinstance(row, bytes) else b""
                    if row == _with_checksum(key, value):
                        return value
        return b""

    def close(self) -> None:
        for database in (*self.databases, *self.shares.values()):
            database.close()

    def _stop_writing(self, fault: Exception) -> None:
        text = f"the cache {self.path} cannot be used for new vectors ({fault})"
        warnings.warn(f"{text}; if it is damaged, delete it", stacklevel=1)
        self.path = None
        self.databases.reverse()


def _connect(path: Path | str) -> sqlite3.Connection:
    database = sqlite3.connect(path, timeout=PATIENCE)
    database.execute("CREATE TABLE IF NOT EXISTS features (key TEXT PRIMARY KEY, value BLOB)")
    return database


def _with_checksum(key: str, value: bytes) -> bytes:
    return hashlib.sha256(key.encode() + value).digest()[:CHECKSUM_BYTES] + value
