"""Times `python -m uvl` against a plain `transformers` loop of SigLIP2, and measures its memory.

Run `python -m benchmarks.sorting IMAGES`. With `--count`, it sorts that many collages of the
images through shallow networks, which shows the memory that a large folder takes.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image

from datamodules.files.listing import list_images
from uvl.store.first import FIRST_RESULT
from uvl.tables import write_table

TIMED_IMAGES = 256  # the loop's time grows with their number, so it need not see them all
PEER = """
import pathlib, sys, time, torch
from PIL import Image
from transformers import AutoImageProcessor, SiglipVisionModel, logging
logging.set_verbosity_error()
name, files = "google/siglip2-base-patch16-224", sys.argv[2:]
processor, model = AutoImageProcessor.from_pretrained(name), SiglipVisionModel.from_pretrained(name)
times = []
with torch.inference_mode():
    for start in range(0, len(files), 32):
        pictures = [Image.open(file).convert("RGB") for file in files[start : start + 32]]
        model(**processor(pictures, return_tensors="pt"))
        times.append(time.perf_counter())
pathlib.Path(sys.argv[1]).write_text(str((times[-1] - times[0]) / (len(files) - 32)))
"""


def main(images: Path, count: int | None, scratch: Path) -> None:
    network, answers = [], scratch / "answers.csv"
    if count:
        images = write_collages(images, scratch / "collages", count)
        network = shallow_networks(scratch)
    else:  # a first run fetches the networks and reads the vocabulary, which a machine does once
        few = write_collages(images, scratch / "few", 12)
        measure("warming up", "-m", "uvl", str(few), f"--out={scratch}/warm", f"--cache={scratch}")
    names = list_images(images).names
    write_table(answers, ["path", "label"], ((name, n % 10) for n, name in enumerate(names[:50])))
    ours, earlier = ["-m", "uvl", str(images), f"--cache={scratch}"], f"--from={scratch}/first"
    early = scratch / "first" / FIRST_RESULT / "results.json"
    seconds, first = measure("python -m uvl", *ours, f"--out={scratch}/first", *network, file=early)
    measure("another number", *ours, f"--out={scratch}/again", earlier, "--clusters=17")
    measure("answers", *ours, f"--out={scratch}/named", earlier, f"--answers={answers}")
    if not count:
        files = (str(images / name) for name in names[:TIMED_IMAGES])
        measure("plain loop", "-c", PEER, f"{scratch}/loop", *files)
        an_image = float((scratch / "loop").read_text())
        print(f"the loop embeds {1 / an_image:.2f} images a second, once it has started")
        print(f"speed-up: {an_image * len(names) / seconds:.2f}x")
        print(
            f"the first result takes as long as {(first or seconds) / an_image:.0f} of its images"
        )


def measure(title: str, *words: str, file: Path | None = None) -> tuple[float, float | None]:
    """Run Python with `words`, and print its time and peak memory.

    Returns:
        Its seconds, and those until `file` appeared.
    """
    started, appeared = time.perf_counter(), None
    process = subprocess.Popen([sys.executable, *words], stdout=subprocess.DEVNULL)
    while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
        if file and appeared is None and file.exists():
            appeared = time.perf_counter() - started
        time.sleep(0.1)
    _, status, usage = ended
    if status:
        sys.exit(f"{title} failed")
    seconds, gigabytes = time.perf_counter() - started, usage.ru_maxrss * 1024 / 1e9
    print(f"{title:<16}{seconds:>8.1f} s{gigabytes:>7.2f} GB", flush=True)
    return seconds, appeared


def shallow_networks(folder: Path) -> list[str]:
    """Write two networks whose features take as much memory as the real ones', and give flags."""
    from transformers import Dinov2Config, Dinov2Model

    for name in "backbone", "second":
        config = Dinov2Config(hidden_size=384, num_hidden_layers=1, num_attention_heads=6)
        Dinov2Model(config).save_pretrained(folder / name)
    flags = [f"--model.{name}={folder / name}" for name in ("backbone", "second")]
    return [*flags, "--model.second_side=28", "--data.size=28"]


def write_collages(images: Path, folder: Path, count: int) -> Path:
    """Write collages of four images each. Crops of so few images would nearly all be duplicates."""
    pictures = (Image.open(images / name).convert("RGB") for name in list_images(images).names)
    tiles = np.stack([np.asarray(picture.resize((64, 64))) for picture in pictures])
    folder.mkdir()
    for place, four in enumerate(np.random.default_rng(0).integers(len(tiles), size=(count, 2, 2))):
        pixels = tiles[four].swapaxes(1, 2).reshape(128, 128, 3)
        Image.fromarray(pixels).save(folder / f"{place}.jpg")
    return folder


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("images", type=Path, help="A folder of photographs, and nothing else.")
    parser.add_argument("--count", type=int, help="Sort this many collages of them.")
    with tempfile.TemporaryDirectory() as folder:
        main(**vars(parser.parse_args()), scratch=Path(folder))
