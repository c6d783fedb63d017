"""Times `python -m uvl` against a plain `transformers` loop, and measures its peak memory.

Run `python -m benchmarks.sorting IMAGES`. With `--count`, it sorts that many collages of the
images through a shallow network, which shows the memory that a large folder takes.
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
from uvl.tables import write_table

PEER = """
import pathlib, sys, torch
from PIL import Image
from sklearn.cluster import KMeans
from transformers import AutoImageProcessor, AutoModel, SiglipVisionModel
files, features = sorted(pathlib.Path(sys.argv[1]).rglob("*.*")), []
for kind, name in [
    (SiglipVisionModel, "google/siglip2-base-patch16-224"), (AutoModel, "facebook/dinov2-small")
]:
    processor, model = AutoImageProcessor.from_pretrained(name), kind.from_pretrained(name)
    rows = []
    with torch.inference_mode():
        for start in range(0, len(files), 32):
            pictures = [Image.open(file).convert("RGB") for file in files[start : start + 32]]
            rows.append(model(**processor(pictures, return_tensors="pt")).pooler_output)
    features.append(torch.nn.functional.normalize(torch.cat(rows)))
KMeans(10, n_init=10).fit(torch.cat(features, 1).numpy())
"""


def main(images: Path, count: int | None, scratch: Path) -> None:
    os.environ["XDG_CACHE_HOME"] = str(scratch)
    network, answers = [], scratch / "answers.csv"
    if count:
        from transformers import Dinov2Config, Dinov2Model

        images = write_collages(images, scratch / "collages", count)
        # As wide as DINOv2, so the features take as much memory, but in minutes and not an hour.
        config = Dinov2Config(hidden_size=384, num_hidden_layers=1, num_attention_heads=6)
        Dinov2Model(config).save_pretrained(scratch / "network")
        network = [f"--backbone={scratch}/network", "--data.size=28"]
    else:  # a first run fetches the networks and embeds the vocabulary, which a machine does once
        few = write_collages(images, scratch / "few", 12)
        measure("warming up", "-m", "uvl", str(few), f"--out={scratch}/warm")
    rows = ((name, place % 10) for place, name in enumerate(list_images(images).names[:50]))
    write_table(answers, ["path", "label"], rows)
    ours, earlier = ["-m", "uvl", str(images)], f"--from={scratch}/first"
    seconds = measure("python -m uvl", *ours, f"--out={scratch}/first", *network)
    measure("another number", *ours, f"--out={scratch}/again", earlier, "--clusters=17")
    measure("answers", *ours, f"--out={scratch}/named", earlier, f"--answers={answers}")
    if not count:
        print(f"speed-up: {measure('plain loop', '-c', PEER, str(images)) / seconds:.1f}x")


def measure(title: str, *words: str) -> float:
    """Run Python with `words`, print its time and peak memory, and return the time."""
    started = time.perf_counter()
    process = subprocess.Popen([sys.executable, *words], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{title} failed")
    seconds, gigabytes = time.perf_counter() - started, usage.ru_maxrss * 1024 / 1e9
    print(f"{title:<16}{seconds:>8.1f} s{gigabytes:>7.2f} GB", flush=True)
    return seconds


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
