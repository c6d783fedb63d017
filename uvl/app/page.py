"""Serves a sorted folder's page on this machine, from threads beside the program's own."""

import getpass
import html
import secrets
import socket
import threading
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Self

import uvicorn
from filelock import FileLock, Timeout

from uvl.app.server import application
from uvl.app.worker import Worker, in_background
from uvl.labelling.log import LOG, Log
from uvl.sorter import Sorter, load
from uvl.sorter.session import Session
from uvl.store.first import FIRST_RESULT
from uvl.training.run_files.folder import RunFolder

LOOPBACK, LONGEST_AUTHOR = "127.0.0.1", 100


class LivePage:
    """The page of one folder, whose log it alone may write. It waits until it is given a sorter.

    Attributes:
        address: Where a browser finds the page. Anyone on this machine who has it can label.
        ready: It is set once there are images to show.
    """

    def __init__(self, folder: Path, author: str | None = None, port: int = 0) -> None:
        self.folder = folder.absolute()
        self.author = " ".join((getpass.getuser() if author is None else author).split())
        if not (0 < len(self.author) <= LONGEST_AUTHOR and self.author.isprintable()):
            raise ValueError(f"the author must be a name of up to {LONGEST_AUTHOR} characters")
        self.worker: Worker | None = None
        self.ready, self._closed = threading.Event(), threading.Event()
        self._showing = threading.RLock()
        with ExitStack() as resources:
            self._lock(resources)
            self._log = Log(self.folder / LOG)
            listening, token = resources.enter_context(_listen(port)), secrets.token_urlsafe(24)
            self.address = f"http://{LOOPBACK}:{listening.getsockname()[1]}/{token}/"
            self._serve(listening, token, resources)
            self._resources = resources.pop_all()

    @property
    def session(self) -> Session | None:
        return self.worker.session if self.worker else None

    def show(self, sorter: Sorter) -> Self:
        """Show a sorter that was loaded from the folder, in place of any first result."""
        with self._showing:
            if self.worker:
                self.worker.stop()
            self.worker = Worker(Session(sorter, self._log, self.author))
        self.ready.set()
        return self

    def await_first_result(self) -> None:
        """Show the first result of the sorting that goes on, as soon as there is one."""
        first = self.folder / FIRST_RESULT

        def watch() -> None:
            while not (self._closed.wait(0.2) or self.worker):
                with self._showing, suppress(OSError, ValueError):  # it is being replaced
                    if not self.worker and RunFolder(first).results.exists():
                        self.show(load(first, lazy=True))

        in_background(watch)

    def close(self, progress: bool = False) -> dict[str, str]:
        """Stop serving, and bring the folder's files up to date. Returns their facts, if new."""
        if self._closed.is_set():
            return {}
        self._closed.set()
        with self._resources, self._showing:
            if not self.worker:
                return {}
            self.worker.stop()
            if (session := self.worker.session).first_of or not session.is_behind:
                return {}
            with suppress(ValueError):  # the page has told of it
                session.read_words()
            return session.renew(progress=progress)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"The page of {self.folder} is at {self.address}"

    def _repr_html_(self) -> str:
        return (
            f"<p>Your work is kept in <code>{html.escape(str(self.folder))}</code>. "
            f'<a href="{self.address}" target="_blank">Open the page in a tab.</a></p>'
            f'<iframe src="{self.address}" style="width: 100%; height: 720px; border: 0"></iframe>'
        )

    def _lock(self, resources: ExitStack) -> None:
        if not self.folder.exists():
            self.folder.mkdir(parents=True)
            resources.callback(_remove_if_empty, self.folder)
        lock = FileLock(self.folder / f".{LOG}.lock", blocking=False, thread_local=False)
        try:
            resources.enter_context(lock)
        except Timeout:
            raise FileExistsError(
                f"{self.folder} is open on another page; use that, or stop its command first"
            ) from None

    def _serve(self, listening: socket.socket, token: str, resources: ExitStack) -> None:
        config = uvicorn.Config(
            application(token, lambda: self.worker, self._closed),
            log_config=None,  # the program's logging stays as it is
            log_level=None,
            access_log=False,
            lifespan="off",
            ws="none",
            loop="asyncio",
            timeout_graceful_shutdown=2,
        )
        server = uvicorn.Server(config)
        resources.callback(in_background(lambda: server.run([listening])).join)
        resources.callback(setattr, server, "should_exit", True)


def _listen(port: int) -> socket.socket:
    try:
        listening = socket.create_server((LOOPBACK, port))
    except (OSError, OverflowError) as fault:
        raise OSError(f"port {port} cannot be used ({fault}); choose another, or none") from fault
    listening.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listening


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        for lock in folder.glob(f".{LOG}.lock"):
            lock.unlink()
        folder.rmdir()
