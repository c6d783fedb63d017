"""Times the live page in Chromium: its start against `import torch`, and each answer.

Run `python -m benchmarks.page SORTED`, on a sorted folder. It works on a copy.
"""

import argparse
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import Page, sync_playwright

CLASSES, ANSWERS = 10, 40
CALM = "() => parts.advice?.steps === parts.said.steps && !stepping && !parts.reading"
# It notes when the next question and the new labels have been drawn, after the next key.
WATCH = """() => {
  window.times = {};
  const [image, steps] = [asked, parts.said.steps];
  const reached = { question: () => asked !== image, labels: () => parts.labels.steps > steps };
  addEventListener("keydown", ({ timeStamp }) => requestAnimationFrame(function look() {
    for (const name in reached) if (reached[name]()) times[name] ??= performance.now() - timeStamp;
    if (Object.keys(times).length < 2) requestAnimationFrame(look);
  }), { once: true, capture: true });
}"""


def main(folder: Path) -> None:
    peer = min(_seconds_to_import_torch() for _ in range(3))
    with sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        with _opened(page, folder, peer):
            for number in range(CLASSES):
                page.keyboard.type(f"class {chr(ord('a') + number)}\n")
                page.wait_for_function(CALM)
            times = [_answer(page, number) for number in range(ANSWERS)]
        for name in "question", "labels":
            seconds = [found[name] / 1000 for found in times]
            usual, worst = statistics.median(seconds), max(seconds)
            print(f"to the next {name}: {usual:.3f} s, and at most {worst:.3f}")
        with _opened(page, folder, peer):
            pass


@contextmanager
def _opened(page: Page, folder: Path, peer: float) -> Iterator[None]:
    words = [sys.executable, "-m", "uvl", f"--from={folder}", "--open", "--no_browser"]
    started = time.monotonic()
    with subprocess.Popen(words, stdout=subprocess.PIPE, text=True) as command:
        try:
            assert command.stdout
            page.goto(re.findall(r"http\S+", command.stdout.readline())[0])
            page.wait_for_function("() => asked !== undefined")
            seconds = time.monotonic() - started
            print(f"the start: {seconds:.1f} s, or {seconds / peer:.1f} times `import torch`")
            yield
        finally:
            page.goto("about:blank")
            command.kill()


def _answer(page: Page, number: int) -> dict[str, float]:
    page.evaluate(WATCH)
    page.keyboard.press(
        "Enter" if number % 4 and page.is_visible("#accept") else str(number % CLASSES)
    )
    page.wait_for_function("() => Object.keys(times).length === 2")
    page.wait_for_timeout(500)  # a quick person
    return page.evaluate("times")


def _seconds_to_import_torch() -> float:
    started = time.monotonic()
    subprocess.run([sys.executable, "-c", "import torch"], check=True)
    return time.monotonic() - started


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sorted", type=Path)
    with tempfile.TemporaryDirectory() as scratch:
        main(
            Path(
                shutil.copytree(parser.parse_args().sorted, Path(scratch, "sorted"), symlinks=True)
            )
        )
