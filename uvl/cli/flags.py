"""What the commands that sort share: their parser, and how they end. It imports nothing slow."""

import argparse
import importlib
import sys
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NoReturn

from uvl.cli.process import exiting_on_sigterm, importing_from_working_directory, prepare_process
from uvl.messages import MISTAKES, describe


class Once(argparse.Action):
    """Refuses a second value, which would replace the first in silence."""

    def __call__(self, parser: Any, flags: Any, value: Any, flag: str | None = None) -> None:
        if getattr(flags, self.dest) not in (None, value):
            parser.error(f"{flag} is given twice; join the two files, and give one")
        setattr(flags, self.dest, value)


class Parser(argparse.ArgumentParser):
    """The flags that sorting and prediction share."""

    def __init__(self, needs_out: bool = True, **options: Any) -> None:
        super().__init__(allow_abbrev=False, **options)
        add = self.add_argument
        add("--out", type=path, required=needs_out, metavar="DIR", help="Where the results go.")
        add("--labels", action=Once, metavar="CSV",
            help="Labels that you have already: a path,label CSV, or `folders`.")  # fmt: skip
        add("--files", choices=["link", "copy"], help="Make a folder for each cluster and class.")
        add("--import", dest="modules", action="append", default=[], metavar="MODULE",
            help="A module of your own, whose classes the stored result names.")  # fmt: skip

    def error(self, message: str) -> NoReturn:
        sys.exit(f"error: {message}; --help lists the flags")


def path(given: str) -> Path:
    return Path(given).expanduser()


@contextmanager
def as_a_command(modules: Sequence[str]) -> Iterator[None]:
    """Import the user's modules, and turn warnings and mistakes into plain lines."""
    prepare_process()
    try:
        with exiting_on_sigterm(), warnings.catch_warnings():
            warnings.showwarning = lambda text, *_, **__: print(f"warning: {text}", file=sys.stderr)
            _import(modules)
            yield
    except (FloatingPointError, *MISTAKES) as mistake:
        sys.exit(f"error: {describe(mistake)}")
    except KeyboardInterrupt:
        print("\nStopped. To go on, run the same command again.", file=sys.stderr)
        sys.exit(130)


def print_facts(facts: Mapping[str, str], out: Path) -> None:
    for name, fact in facts.items():
        print(f"{name + ':':<10}{fact}")
    print(f"Results are in {out / 'clusters.csv'}; open report.html beside it.")


def _import(modules: Sequence[str]) -> None:
    for module in modules:
        try:
            with importing_from_working_directory():
                importlib.import_module(module)
        except ModuleNotFoundError as error:
            raise ValueError(f"--import {module}: {error}") from error
