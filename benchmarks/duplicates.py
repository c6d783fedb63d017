"""Plants edited copies in labelled sets, and counts those that we and two other tools find.

Run `python -m benchmarks.duplicates SETS`. The precision leaves out pairs with the same pixels, and
those in `suite_alike.csv`. That list is model-labelled: one photograph saved twice (clothing),
frames of one sign (gtsrb), and overlapping crops of one photograph (neu_steel).
"""

import argparse
import csv
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from contextlib import redirect_stdout
from functools import cache
from importlib.util import find_spec
from io import StringIO
from itertools import combinations
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from PIL import Image

from datamodules.files.decoding import MOST_PIXELS, open_picture
from datamodules.files.preview import Preview
from lightning_modules.pretrained import Pretrained
from studies.suite.planting import EDITS, plant_copies
from studies.suite.sets import find_sets
from uvl.quality.duplicates import duplicate_groups

SIDE = 168
ALIKE = Path(__file__).with_name("suite_alike.csv")
Pairs = set[frozenset[str]]
Groups = list[list[str]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", type=Path, help="A folder of sets, as `uvl-study suite` takes it.")
    parser.add_argument("--seed", type=int, default=2, help="Seeds 0 and 1 chose the thresholds.")
    flags = parser.parse_args()
    alike: dict[str, Pairs] = defaultdict(set)
    for name, *pair in csv.reader(ALIKE.read_text().splitlines()):
        alike[name].add(frozenset(pair))

    peers = {"cleanvision": cleanvision_groups, "imagededup": imagededup_groups}
    totals: dict[str, Counter[str]] = defaultdict(Counter)
    print(f"{'set':<16}{'tool':<12}{'precision':>10}{'recall':>8}", *EDITS)
    with TemporaryDirectory() as scratch:
        for source in find_sets(flags.sets, Path(scratch, "sets")):
            folder, names = Path(scratch, "planted", source.name), sorted(source.truth)
            originals = plant_copies(source.images, names, folder, flags.seed)
            ours = our_groups(folder, [*names, *originals])
            theirs = {tool: find(folder) for tool, find in peers.items() if find_spec(tool)}
            for tool, groups in {"ours": ours, **theirs}.items():
                counts = count_pairs(groups, originals, folder, alike[source.name])
                totals[tool].update(counts)
                show(source.name, tool, counts)
    for tool, counts in totals.items():
        show("all", tool, counts)


def our_groups(folder: Path, names: Sequence[str]) -> Groups:
    def read(places: Iterable[int], side: int) -> Iterable[Image.Image]:
        return (open_picture(folder / names[place], side) for place in places)

    places = range(len(names))
    previews = [Preview.of(picture) for picture in read(places, MOST_PIXELS)]
    small = [picture.convert("RGB").resize((SIDE, SIDE)) for picture in read(places, SIDE)]
    network = Pretrained((3, SIDE, SIDE), patches=True, half_precision=True)
    features = network.embed_all(np.array(small).transpose(0, 3, 1, 2)).numpy()
    groups = duplicate_groups(previews, features, read)
    return [np.array(names)[groups == group].tolist() for group in range(groups.max() + 1)]


def cleanvision_groups(folder: Path) -> Groups:
    from cleanvision import Imagelab

    kinds = "exact_duplicates", "near_duplicates"
    with redirect_stdout(StringIO()):
        lab = Imagelab(data_path=str(folder), verbose=False)
        lab.find_issues({kind: {} for kind in kinds}, n_jobs=1, verbose=False)
    groups = (group for kind in kinds for group in lab.info[kind]["sets"])
    return [[Path(file).relative_to(folder).as_posix() for file in group] for group in groups]


def imagededup_groups(folder: Path) -> Groups:
    """Find pairs by imagededup's perceptual hash, at its default distance."""
    from imagededup.methods import PHash

    found = PHash(verbose=False).find_duplicates(
        str(folder), recursive=True, num_enc_workers=0, num_dist_workers=0
    )
    return [[name, copy] for name, copies in found.items() for copy in copies]


def count_pairs(groups: Groups, originals: dict[str, str], folder: Path, alike: Pairs) -> Counter:
    """Count the false pairs, and for each edit the copies that were planted and that were found."""

    @cache
    def pixels(name: str) -> int:
        return hash(open_picture(folder / name, MOST_PIXELS).tobytes())

    pairs = {frozenset(pair) for group in groups for pair in combinations(group, 2)}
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
