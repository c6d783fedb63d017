"""The flag `--open`: serves the page while the command sorts, and then until it is stopped."""

import argparse
import threading
import time
import webbrowser
from collections.abc import Callable
from pathlib import Path

from uvl.cli.flags import print_facts
from uvl.cli.process import quick_imports


def label_live(
    folder: Path, flags: argparse.Namespace, sort: Callable[[], dict[str, str]] | None
) -> None:
    """Serve a sorted folder, which `sort` writes first if it is given."""
    with quick_imports():
        from uvl.app.page import LivePage
        from uvl.sorter import load

    if not (sort or (folder / "sorter.json").exists()):
        load(folder, lazy=True)  # it names the fault, if this is no finished run
        raise ValueError(f"{folder} is a run of train.py; give your images and an --out too")

    def open_browser() -> None:
        page.ready.wait()
        webbrowser.open(page.address)

    def announce() -> None:
        print(f"The page is at {page.address}", flush=True)
        if not flags.no_browser:
            threading.Thread(target=open_browser, daemon=True).start()

    with LivePage(folder, flags.author, flags.port) as page:
        if sort:
            announce()
            page.await_first_result()
            print_facts(sort(), folder)
        sorter = load(folder, device=None, lazy=True)
        page.show(sorter.set_params(cache=flags.cache, device=flags.device))
        try:
            announce() if not sort else print(f"Label them at {page.address}")
            print("Each step is saved at once. Press Ctrl+C when you have finished.", flush=True)
            while True:
                time.sleep(1)
        except (KeyboardInterrupt, SystemExit):  # SIGTERM raises the second
            print()
        if facts := page.close(progress=True):
            print_facts(facts, folder)


def renew_if_logged(folder: Path) -> dict[str, str]:
    """Take in the steps that were logged on a first result, and return the new facts."""
    from uvl.labelling.log import LOG, Log
    from uvl.sorter import load
    from uvl.sorter.session import Session

    if not (log := Log(folder / LOG)).steps:
        return {}
    return Session(load(folder, lazy=True), log, log.steps[-1].author).renew(progress=True)
