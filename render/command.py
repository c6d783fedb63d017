"""Parsing and error messages for the renderer's command, which the studies' command shares."""

import argparse
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NoReturn


class Parser(argparse.ArgumentParser):
    """An argument parser that takes no abbreviated flags, and whose errors have one line."""

    def __init__(self, **options: Any) -> None:
        super().__init__(allow_abbrev=False, **options)

    def error(self, message: str) -> NoReturn:
        remedy = "write a negative axis as --up=-z" if "--up: expected" in message else ""
        self.exit(2, f"error: {message}; {remedy or f'see {self.prog} --help'}\n")


def expanded_path(text: str) -> Path:
    return Path(text).expanduser()


@contextmanager
def plain_messages() -> Iterator[None]:
    """Print each warning as one line, and exit with a short message on a mistake or on Ctrl-C."""
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda text, *_, **__: print(f"warning: {text}", file=sys.stderr)
            yield
    except (OSError, ValueError) as mistake:
        sys.exit(f"error: {mistake}")
    except KeyboardInterrupt:
        print("Stopped. The same command does what is left.", file=sys.stderr)
        sys.exit(130)
