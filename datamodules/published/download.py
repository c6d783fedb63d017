"""Downloads that give up soon on a dead host, wait for a slow link, and leave nothing half done."""

import socket
import tarfile
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http.client import HTTPConnection, HTTPResponse
from pathlib import Path
from typing import Any

FETCH_FAULTS = RuntimeError, OSError, tarfile.TarError, EOFError
ANSWER_SECONDS = 10  # for a host to accept the connection, and to begin its answer
PAUSE_SECONDS = 120  # the longest silence after that


def fetch_into(root: Path, fetch: Callable[[Path], object]) -> None:
    """Have `fetch` fill an empty folder, and move the files to `root` only if it succeeds."""
    root.mkdir(parents=True, exist_ok=True)
    with _timeouts(), tempfile.TemporaryDirectory(dir=root) as staging:
        fetch(Path(staging))
        _move_in(Path(staging), root)


def try_download(root: Path, fetch: Callable[[Path], object]) -> Exception | None:
    """Run `fetch_into`, and return its failure. Another process may have brought the files."""
    try:
        fetch_into(root, fetch)
    except FETCH_FAULTS as fault:
        return fault
    return None


class _PatientResponse(HTTPResponse):
    """A response that allows longer pauses once its headers have come."""

    def __init__(self, sock: socket.socket, *args: Any, **kwargs: Any) -> None:
        super().__init__(sock, *args, **kwargs)
        self.socket = sock

    def begin(self) -> None:
        super().begin()  # it reads the headers
        self.socket.settimeout(PAUSE_SECONDS)


@contextmanager
def _timeouts() -> Iterator[None]:
    """Give every connection a time-out, since torchvision sets none and takes none."""
    usual_timeout, usual_response = socket.getdefaulttimeout(), HTTPConnection.response_class
    socket.setdefaulttimeout(ANSWER_SECONDS)
    HTTPConnection.response_class = _PatientResponse
    try:
        yield
    finally:
        socket.setdefaulttimeout(usual_timeout)
        HTTPConnection.response_class = usual_response


def _move_in(source: Path, folder: Path) -> None:
    """Move `source`'s content into `folder`: a new folder in one step, and replacing nothing."""
    for entry in list(source.iterdir()):
        target = folder / entry.name
        if entry.is_dir() and target.is_dir():
            _move_in(entry, target)
        elif not target.exists():
            entry.rename(target)
