"""The command `python -m uvl`. It imports little until its flags are checked."""

import argparse
import sys
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import yaml
from platformdirs import user_cache_path

from uvl.cli.flags import Parser, as_a_command, path, print_facts
from uvl.cli.live import label_live, renew_if_logged
from uvl.cli.process import quick_imports, rank_among_machines

SECTIONS = "model.", "data.", "evaluation.", "trainer."
SETTINGS = (
    "clusters",
    "config",
    "backbone",
    "random_state",
    "head",
    "word_model",
    "overrides",
    "thorough",
)
OF_THIS_MACHINE = "device", "devices", "cache"
OPTIONS = "files", "split", "split_by", "select", "clean", "onnx"  # of `Sorter.save`
FORGETTABLE = (
    "classes",
    "exclude",
    "labels",
    "split",
    "select",
    "files",
    "keep_all",
    "onnx",
    "thorough",
)
FLAGS = {"clean": "--keep_all", "random_state": "--seed", "overrides": "a setting of the config"}
FORGOTTEN_WITH = {"clean": "keep_all", "split_by": "split"}  # options that go by another word


def main(arguments: list[str] | None = None) -> None:
    parser = _parser()
    overrides, words = _overrides(parser, sys.argv[1:] if arguments is None else arguments)
    flags, others = parser.parse_known_args(words, argparse.Namespace(overrides=overrides or None))
    if others:
        hint = "" if others[0].startswith("-") else " (put a path that has spaces in quotes)"
        parser.error(f"{others[0]} is not understood{hint}")
    if not (flags.images or flags.earlier):
        parser.error("give the folder of your images")
    only_search = flags.search is not None and flags.earlier and not (flags.out or flags.images)
    only_open = flags.open and flags.earlier and not (flags.out or flags.images)
    if not flags.open and (flags.port or flags.no_browser or flags.author is not None):
        parser.error("--port, --no_browser and --author need --open")
    if only_open and (changing := _changing_flags(flags)):
        parser.error(f"{changing[0]} gives a new result, so it needs --out too")
    if not (flags.out or only_search or only_open):
        parser.error("the following arguments are required: --out")
    if flags.open and flags.search is not None:
        parser.error("the page has its own search, so give either --search or --open")
    if flags.onnx and not (flags.earlier or flags.answers or flags.classes):
        parser.error("--onnx needs classes, from --answers or --classes")
    with as_a_command(flags.modules):
        with quick_imports():
            from uvl.sorter import Sorter, load
            from uvl.store.first import refuse_unfinished

        if flags.earlier:
            refuse_unfinished(flags.earlier)
        if only_open:
            return label_live(flags.earlier, flags, None)
        sorter = load(flags.earlier, device=None, lazy=True) if flags.earlier else Sorter()
        if not hasattr(sorter, "labels_"):  # a run of `train.py` has a number for its own data
            sorter.clusters = "auto"
        rank, machines = rank_among_machines()
        sorter.set_params(
            progress=True, machines=machines, **_given(flags, SETTINGS + OF_THIS_MACHINE)
        )
        sorter.set_params(**dict.fromkeys({*flags.forget} & {"classes", "exclude", "thorough"}))
        sorter.exclude = list(dict.fromkeys([*(sorter.exclude or ()), *flags.exclude])) or None
        if rank:
            count = 0 if only_search or flags.embeddings else sorter.embed_share(flags.images, rank)
            print(f"Rank {rank} has embedded {count:,} images; rank 0 writes the result.")
            return
        if flags.open:
            _refuse_early(flags)
            return label_live(flags.out, flags, partial(_sort, sorter, flags))
        if not only_search:
            print_facts(_sort(sorter, flags) | renew_if_logged(flags.out), flags.out)
        if flags.search is not None:
            _print_found(sorter.search_scores(flags.search, flags.count), sorter.paths_)


def _print_found(scores: dict[int, float], paths: list[Path] | None) -> None:
    """Print each path with its score. A program that reads the output gets the paths alone."""
    for place, score in scores.items():
        print(f"{score:.3f}  " * sys.stdout.isatty() + str(paths[place] if paths else place))
    if not sys.stdout.isatty():
        print("Scores:", *(f"{score:.3f}" for score in scores.values()), file=sys.stderr)


def _sort(sorter: Any, flags: argparse.Namespace) -> dict[str, str]:
    """Sort and save. The flags add to what the sorter of an earlier result holds."""
    from uvl.exports.dataset import checked
    from uvl.exports.onnx import require_onnx
    from uvl.records import ExportOptions
    from uvl.store.first import FIRST_RESULT, remove_first_result
    from uvl.words.names import joined_class_names

    forgotten = set(flags.forget)
    has_classes = any(getattr(sorter, "classes_", ()))
    if flags.labels and (flags.answers or flags.classes or not has_classes):
        forgotten.add("labels")  # the new labels only score; else they may replace mended ones
    for what in forgotten & {"labels", "split"} if hasattr(sorter, "labels_") else ():
        sorter.forget(what)
    stored = getattr(sorter, "export_options_", {})
    options = {key: stored[key] for key in stored if FORGOTTEN_WITH.get(key, key) not in forgotten}
    options |= _given(flags, OPTIONS)
    if checked(ExportOptions(**options)).onnx:
        require_onnx()
    _refuse_early(flags)
    sorter.classes = joined_class_names(sorter.classes or [], flags.classes) or None
    if flags.earlier:
        sorter.update(flags.images, embeddings=flags.embeddings)
    else:
        sorter.fit(flags.images, embeddings=flags.embeddings, first=flags.out / FIRST_RESULT)
    if flags.answers:
        sorter.teach(flags.answers)
    facts = sorter.save(flags.out, labels=flags.labels, **options)
    remove_first_result(flags.out / FIRST_RESULT)
    return facts


def _refuse_early(flags: argparse.Namespace) -> None:
    from uvl.store.sorted_folder import NAMES
    from uvl.store.staging import refuse_early

    if flags.open and (flags.out / "sorter.json").exists():
        raise FileExistsError(
            f"{flags.out} holds a result already; to go on labelling it, give only --from with "
            "that folder and --open, or else choose another folder"
        )
    refuse_early(flags.out, NAMES, flags.images, flags.labels, *flags.answers)


def _changing_flags(flags: argparse.Namespace) -> list[str]:
    """The flags that were given, and that ask for more than the page of a result as it is."""
    names = *SETTINGS, *OPTIONS, "forget", "exclude", "answers", "classes", "labels", "embeddings"
    given = (name for name in names if getattr(flags, name) not in (None, []))
    return [FLAGS.get(name, f"--{name}") for name in given]


def _given(flags: argparse.Namespace, names: Sequence[str]) -> dict[str, Any]:
    return {name: getattr(flags, name) for name in names if getattr(flags, name) is not None}


def _parser() -> Parser:
    parser = Parser(
        needs_out=False,
        prog="python -m uvl" if Path(sys.argv[0]).name == "__main__.py" else None,
        description="Sort a folder of images into clusters, without labels, and label it.",
        epilog="A setting of the config is changed as in train.py, such as --data.size 112.",
    )
    add = parser.add_argument
    add("images", type=lambda given: path(given).absolute(), nargs="?", metavar="IMAGES",
        help="The folder; it is only read. With --from, by default that result's.")  # fmt: skip
    add("--clusters", type=_count, metavar="N|auto", help="How many clusters; by default `auto`.")
    add("--from", dest="earlier", type=path, metavar="DIR",
        help="An earlier --out. Its features, settings, answers and labels are kept.")  # fmt: skip
    add("--forget", choices=FORGETTABLE, action="append", default=[],
        help="With --from, do not keep this flag of the earlier result.")  # fmt: skip
    add("--exclude", action="append", default=[], metavar="PATTERN",
        help='Pass over these files or folders, such as thumbs or "*_mask.png".')  # fmt: skip
    add("--answers", action="append", default=[], metavar="CSV",
        help="Classes of some images, as path,label, or `folders`; they spread.")  # fmt: skip
    add("--classes", action="append", default=[], metavar='"a,b,c"|FILE',
        help="Label the images from these names alone.")  # fmt: skip
    add("--open", action="store_true",
        help="Label the result on a live page. With --from, it needs no --out.")  # fmt: skip
    add("--port", type=int, default=0, metavar="N", help="The page's port; by default a free one.")
    add("--no_browser", action="store_true", help="Only print the page's address, as over SSH.")
    add("--author", metavar="NAME", help="Who labels on the page; by default your login.")
    add("--split", type=_share, metavar="SHARE", help="Export this share as a validation split.")
    add("--split_by", choices=["clip", "folder", "image"],
        help="What stays on one side of the split; by default each clip.")  # fmt: skip
    add("--select", type=int, metavar="N", help="Export the N images that cover the folder best.")
    add("--keep_all", dest="clean", action="store_false", default=None,
        help="Export duplicates, blank images and dropped ones too.")  # fmt: skip
    add("--onnx", action="store_true", default=None, help="Export the labeller as one ONNX file.")
    add("--search", metavar="TEXT|IMAGE",
        help="Print the images that are most like it. With --from, it needs no --out.")  # fmt: skip
    add("--count", type=int, default=10, metavar="N", help="How many images a search prints.")
    add("--thorough", action="store_true", default=None,
        help="Show every image to the large network, which is slower on a CPU.")  # fmt: skip
    add("--word_model", metavar="NAME", help="Another SigLIP model, by name or by folder.")
    add("--config", metavar="NAME", help="The config that gives the features; by default chosen.")
    add("--backbone", metavar="NAME", help="Another network, by name or by folder.")
    add("--embeddings", type=path, metavar="FILE",
        help="Your own features: a .npz file that holds paths and embeddings.")  # fmt: skip
    add("--head", metavar="NAME", help="A config, such as scan_features, that gives the clusters.")
    add("--seed", dest="random_state", type=int, metavar="N", help="The seed; by default 0.")
    add("--device", metavar="NAME", help="Such as cpu or cuda:1; by default a GPU, if any.")
    add("--devices", type=int, metavar="N", help="Embed on this many GPUs at once.")
    add("--cache", type=path, default=user_cache_path("unsupervised-visual-learning"),
        metavar="DIR", help="For features; by default in your cache folder.")  # fmt: skip
    return parser


def _overrides(parser: Parser, words: list[str]) -> tuple[dict[str, Any], list[str]]:
    """Take the config's settings out of the words, before a value could pass for the folder."""
    overrides, others, left = {}, [], iter(words)
    for word in left:
        key, equals, value = word.removeprefix("--").partition("=")
        if not (word.startswith("--") and key.startswith(SECTIONS)):
            others.append(word)
            continue
        if not (value := value if equals else next(left, "")) or value.startswith("--"):
            parser.error(f"--{key} needs a value")
        try:
            overrides[key] = yaml.safe_load(value)
        except yaml.YAMLError:
            parser.error(f"the value of --{key} is not valid YAML")
    return overrides, others


def _share(given: str) -> float:
    try:
        return float(given[:-1]) / 100 if given.endswith("%") else float(given.replace(",", "."))
    except ValueError:
        raise argparse.ArgumentTypeError(f"must be a share, such as 0.2, not {given}") from None


def _count(given: str) -> int | str:
    if given.lower() != "auto" and not given.isdecimal():
        raise argparse.ArgumentTypeError(f"must be a whole number or `auto`, not {given}")
    return int(given) if given.isdecimal() else "auto"
