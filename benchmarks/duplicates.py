"""Plants edited copies in labelled sets, and counts those that we and two other tools find.

Run `python -m benchmarks.duplicates SETS`. The precision leaves out pairs with the same pixels, and
those in `suite_alike.csv`. That list is model-labelled: one photograph saved twice (clothing),
frames of one sign (gtsrb), and overlapping crops of one photograph (neu_steel).
"""

import argparse
import csv
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from PIL import Image

from datamodules.files.decoding import MOST_PIXELS, open_picture
from datamodules.files.preview import Preview
from lightning_modules.pretrained import Pretrained
from studies.suite import peers
from studies.suite.planting import EDITS, plant_copies
from studies.suite.scores import pairs_in
from studies.suite.sets import find_sets
from uvl.quality.duplicates import duplicate_groups

SIDE = 168
ALIKE = Path(__file__).with_name("suite_alike.csv")
PEERS = {"cleanvision": peers.cleanvision_groups, "imagededup": peers.imagededup_groups}
Pairs = set[frozenset[str]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", type=Path, help="A folder of sets, as `uvl-study suite` takes it.")
    parser.add_argument("--seed", type=int, default=2, help="Seeds 0 and 1 chose the thresholds.")
    flags = parser.parse_args()
    alike: dict[str, Pairs] = defaultdict(set)
    for name, *pair in csv.reader(ALIKE.read_text().splitlines()):
        alike[name].add(frozenset(pair))

    totals: dict[str, Counter[str]] = defaultdict(Counter)
    print(f"{'set':<16}{'tool':<12}{'precision':>10}{'recall':>8}", *EDITS)
    with TemporaryDirectory() as scratch:
        for source in find_sets(flags.sets, Path(scratch, "sets")):
            folder, names = Path(scratch, "planted", source.name), sorted(source.truth)
            originals = plant_copies(source.images, names, folder, flags.seed)
            ours = our_groups(folder, [*names, *originals])
            theirs = {tool: find_groups(folder) for tool, find_groups in PEERS.items()}
            for tool, groups in {"ours": ours, **theirs}.items():
                if groups is not None:  # or else the peer is not installed
                    counts = count_pairs(pairs_in(groups), originals, folder, alike[source.name])
                    totals[tool].update(counts)
                    show(source.name, tool, counts)
    for tool, counts in totals.items():
        show("all", tool, counts)


def our_groups(folder: Path, names: Sequence[str]) -> list[list[str]]:
    def read(places: Iterable[int], side: int) -> Iterable[Image.Image]:
        return (open_picture(folder / names[place], side) for place in places)

    places = range(len(names))
    previews = [Preview.of(picture) for picture in read(places, MOST_PIXELS)]
    small = [picture.convert("RGB").resize((SIDE, SIDE)) for picture in read(places, SIDE)]
    network = Pretrained((3, SIDE, SIDE), patches=True, half_precision=True)
    features = network.embed_all(np.array(small).transpose(0, 3, 1, 2)).numpy()
    groups = duplicate_groups(previews, features, read)
    return [np.array(names)[groups == group].tolist() for group in range(groups.max() + 1)]


def count_pairs(
    pairs: Pairs, originals: dict[str, str], folder: Path, alike: Pairs
) -> Counter[str]:
    """Count the false pairs, and for each edit the copies that were planted and that were found."""

    @cache
    def pixels(name: str) -> int:
        return hash(open_picture(folder / name, MOST_PIXELS).tobytes())

    sources = ([originals.get(name, name) for name in pair] for pair in pairs)
    counts = Counter(false=sum(pixels(a) != pixels(b) and {a, b} not in alike for a, b in sources))
    for copy, original in originals.items():
        edit = Path(copy).name.partition("-")[0]
        counts.update({edit: 1, f"{edit} found": int({copy, original} in pairs)})
    return counts


def show(name: str, tool: str, counts: Counter[str]) -> None:
    true, planted = (sum(counts[edit + end] for edit in EDITS) for end in (" found", ""))
    precision = true / (true + counts["false"]) if counts["false"] else 1
    recalls = (f"{counts[f'{e} found'] / max(1, counts[e]):>{len(e)}.2f}" for e in EDITS)
    print(f"{name:<16}{tool:<12}{precision:>10.3f}{true / planted:>8.3f}", *recalls, flush=True)


if __name__ == "__main__":
    main()
