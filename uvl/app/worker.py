"""Keeps what the page shows up to date. Each slow part has a thread, so none delays an answer."""

import secrets
import threading
import time
import traceback
from collections.abc import Callable
from functools import partial
from typing import Any

from uvl.app import view
from uvl.messages import MISTAKES, describe
from uvl.sorter.session import Session
from uvl.training.isolation import IN_BACKGROUND

ADVICE_PAUSE, TABLES_PAUSE = 0.1, 2.0  # in seconds without a step


def in_background(work: Callable[[], object]) -> threading.Thread:
    def run() -> None:
        IN_BACKGROUND.set(True)
        work()

    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    return thread


class Worker:
    """Holds a session's state in parts, each with a version, and renews them after each step.

    Attributes:
        edition: It tells a tab whether its images are those of this session.
        parts: The version and the content of each part, by its name.
        lock: Whoever takes a step holds it.
    """

    def __init__(self, session: Session) -> None:
        self.session, self.edition = session, secrets.token_hex(4)
        self.parts: dict[str, tuple[int, Any]] = {}
        self.lock, self.stopped = threading.Lock(), False
        self._analysis, self._steps = session.relabel()
        self.outcome = self._analysis.labelled()
        self._before = self.labels = view.Labels.of(self.outcome)
        self._tables_hold = -1 if session.is_behind else self._steps
        self._publish("notice", "")
        self._publish("reading", False)
        self._publish("labels", view.labels(session, self.labels, self._before, self._steps))
        self._jobs = {
            job: threading.Event()
            for job in (self._relabel, self._read_words, self._advise, self._write_tables)
        }
        self._threads = {job: in_background(partial(self._repeat, job)) for job in self._jobs}
        self.stepped()

    def stepped(self) -> None:
        """Tell of what has been said at once, and start on what follows from it."""
        self._publish("said", view.said(self.session))
        for job in self._relabel, self._read_words:
            self._jobs[job].set()

    def stop(self) -> None:
        """Take no more steps, and wait for any file that is being written."""
        with self.lock:
            self.stopped = True
        for wanted in self._jobs.values():
            wanted.set()
        for thread in self._threads.values():
            thread.join()

    def _relabel(self) -> None:
        analysis, steps = self.session.relabel()
        outcome = analysis.labelled()
        if steps != self._steps:
            self._before = self.labels
        self._analysis, self._steps, self.labels = analysis, steps, view.Labels.of(outcome)
        self._publish("labels", view.labels(self.session, self.labels, self._before, steps))
        self._jobs[self._advise].set()

    def _read_words(self) -> None:
        def reading() -> None:
            self._publish("reading", True)

        (slow := threading.Timer(0.5, reading)).start()
        try:
            if self.session.read_words():
                self._jobs[self._relabel].set()
        except ValueError as fault:
            self._publish("notice", f"The classes' names are not read, since {fault}.")
        finally:
            slow.cancel()
            slow.join()
            self._publish("reading", False)

    def _advise(self) -> None:
        if self._is_calm_for(ADVICE_PAUSE):
            analysis, steps = self._analysis, self._steps
            self._publish("advice", view.advice(self.session, analysis, steps))
            self._jobs[self._write_tables].set()

    def _write_tables(self) -> None:
        steps = self._steps
        if (
            steps != self._tables_hold
            and not self.session.first_of
            and self._is_calm_for(TABLES_PAUSE)
        ):
            self.session.renew_tables()
            self._tables_hold = steps

    def _is_calm_for(self, seconds: float) -> bool:
        """Wait, and give up at a new step, after which the job is called again."""
        end, steps = time.monotonic() + seconds, self._steps
        while not self.stopped and self.session.steps == steps:
            if time.monotonic() > end:
                return True
            time.sleep(0.05)
        return False

    def _repeat(self, job: Callable[[], None]) -> None:
        while self._jobs[job].wait() and not self.stopped:
            self._jobs[job].clear()
            if self.stopped:
                return
            try:
                job()
            except Exception as fault:  # the page must not go on as if its labels were new
                if not isinstance(fault, MISTAKES):
                    traceback.print_exc()
                self._publish(
                    "notice", f"Your steps are kept, but what follows failed: {describe(fault)}"
                )

    def _publish(self, name: str, content: Any) -> None:
        version, old = self.parts.get(name, (0, None))
        if content != old:
            self.parts[name] = version + 1, content
