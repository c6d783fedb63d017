"""python -m benchmarks.sorting IMAGES: the whole command against a plain `transformers` loop.

With `--count`, it measures the memory that a large folder takes instead.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.folders import cost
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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("images", type=Path, help="A folder of photographs, and nothing else.")
    parser.add_argument("--count", type=int, help="Sort this many collages of them.")
    flags = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        scratch, images, network = Path(folder), flags.images, []
        commands = {"plain loop": ["-c", PEER, str(images)]}
        if flags.count:
            images, commands = write_collages(images, scratch / "collages", flags.count), {}
            network = [f"--backbone={write_shallow_network(scratch / 'network')}", "--data.size=28"]
        else:  # what a machine does once: it fetches the networks, and reads the vocabulary
            few = write_collages(images, scratch / "few", 12)
            cost(["-m", "uvl", str(few), f"--out={scratch}/warm"], folder)
        rows = ((name, place % 10) for place, name in enumerate(list_images(images).names[:50]))
        write_table(scratch / "answers.csv", ["path", "label"], rows)
        ours, earlier = ["-m", "uvl", str(images)], f"--from={scratch}/first"
        commands |= {
            "python -m uvl": [*ours, f"--out={scratch}/first", *network],
            "another number": [*ours, f"--out={scratch}/again", earlier, "--clusters=17"],
            "answers": [
                *ours,
                f"--out={scratch}/named",
                earlier,
                f"--answers={folder}/answers.csv",
            ],
        }
        times = []
        for work, words in commands.items():
            seconds, peak = cost(words, folder)
            times.append(seconds)
            ratio = "" if flags.count else f"{times[0] / seconds:>7.1f}x"
            print(f"{work:<16}{seconds:>8.1f} s{peak:>7.2f} GB{ratio}", flush=True)


def write_collages(images: Path, folder: Path, count: int) -> Path:
    """Of four pictures each. Crops of so few pictures would nearly all be duplicates."""
    pictures = (Image.open(images / name).convert("RGB") for name in list_images(images).names)
    tiles = np.stack([np.asarray(each.resize((64, 64))) for each in pictures])
    folder.mkdir()
    for place, four in enumerate(np.random.default_rng(0).integers(len(tiles), size=(count, 2, 2))):
        pixels = tiles[four].swapaxes(1, 2).reshape(128, 128, 3)
        Image.fromarray(pixels).save(folder / f"{place}.jpg")
    return folder


def write_shallow_network(folder: Path) -> Path:
    """Its features are as wide as DINOv2's, and take minutes where those would take an hour."""
    from transformers import Dinov2Config, Dinov2Model

    config = Dinov2Config(hidden_size=384, num_hidden_layers=1, num_attention_heads=6)
    Dinov2Model(config).save_pretrained(folder)
    return folder


if __name__ == "__main__":
    main()
