"""The command that runs a study. A study's module is imported only once it is chosen."""

import argparse
import difflib
import pkgutil
import re
import sys
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

from render.command import Parser, expanded_path, plain_messages
from studies.affine import choices as affine
from studies.leaderboard import choices as leaderboard
from studies.tables.published import CURVE, DATASETS, METHODS
from studies.viewpoints import choices as viewpoints
from uvl.cli.process import exiting_on_sigterm, importing_from_working_directory, prepare_process

Options = dict[str, Any]  # of `add_argument`


def main(arguments: list[str] | None = None) -> None:
    parser = _parser()
    known, others = parser.parse_known_args(arguments)
    chosen = vars(known)
    _refuse_typos(parser, others, own=re.findall(r"--\w+", chosen.pop("usage")()))
    if "flags" in chosen:
        chosen["flags"] = others
    elif others:
        parser.error(f"unrecognized arguments: {' '.join(others)}")
    prepare_process()
    # SIGTERM becomes an exception, so that a sweep lets its runs save before it ends.
    with plain_messages(), exiting_on_sigterm(), importing_from_working_directory():
        pkgutil.resolve_name(f"studies.{chosen.pop('function')}")(**chosen)


def _refuse_typos(parser: argparse.ArgumentParser, words: list[str], own: list[str]) -> None:
    """Catch a misspelt flag of the study's own, which would else be taken for one of `train.py`."""
    for flag in (word.partition("=")[0] for word in words if word.startswith("--")):
        if "." not in flag and (
            meant := difflib.get_close_matches(flag, set(own) - {flag}, 1, 0.8)
        ):
            parser.exit(2, f"error: there is no flag {flag}. Did you mean {meant[0]}?\n")


def _boolean(text: str) -> bool:
    if text.lower() not in ("true", "false"):
        raise argparse.ArgumentTypeError(f"must be true or false, not {text}")
    return text.lower() == "true"


def _any_of(names: Collection[str]) -> Options:
    return {"nargs": "+", "choices": names, "default": list(names), "help": "(default: all)"}


FOLDER: Options = {"type": expanded_path, "metavar": "DIR"}
NUMBERS: Options = {"type": int, "nargs": "+", "metavar": "N"}
REPEATED: Options = {"nargs": "+", "action": "extend", "default": []}
SWITCH: Options = {"type": _boolean, "nargs": "?", "const": True, "metavar": "true|false"}


def _parser() -> argparse.ArgumentParser:
    name = Path(sys.argv[0]).name
    parser = Parser(
        prog="python -m studies" if name == "__main__.py" else name,
        description="Repeat an experiment of the sources, with their figures beside ours.",
    )
    studies = parser.add_subparsers(title="studies", required=True)

    def study(name: str, function: str, summary: str, *shared: Parser) -> Callable[..., object]:
        """Add a study that calls `function` with its flags, and return its `add_argument`."""
        own = studies.add_parser(name, help=summary, description=summary, parents=shared)
        own.add_argument("--out", **FOLDER, required=True, help="a folder for the results")
        own.set_defaults(function=function, usage=own.format_usage)
        return own.add_argument

    training = _training_flags()
    fixed, datasets = _fixed_config_flags(training), _dataset_flags()
    table = Parser(add_help=False, parents=[fixed])
    table.add_argument("--paper", **SWITCH, help="run configs/paper/ in place of the tuned configs")

    add = study("sweep", "sweep.grid:Sweep.run", "Train any --config over a grid.", training)
    add("--grid", **REPEATED, metavar="KEY=A,B", help="a flag of train.py, and its values")

    add = study("table1", "tables.table1:Table1.run", "Compare every method.", table, datasets)
    add("--methods", **_any_of(METHODS))
    add("--curve", **NUMBERS | {"nargs": "*"}, default=CURVE, help="the curve's numbers of "
        "clusters; with none, no curve (default: %(default)s)")  # fmt: skip

    add = study("table2", "tables.ablations:Table2.run", "Vary SCAE's capsules.", table, datasets)
    add("--pure", **SWITCH, help="run the SCAE that has no contrastive loss")

    study("table3", "tables.ablations:Table3.run", "Vary MoCo's momentum and queue.", table)

    add = study("viewpoints", "viewpoints.study:Viewpoints.run", "Vary the views.", training)
    add("--meshes", **FOLDER, dest="source", help="as for the renderer (default: its chairs)")
    add("--views", **NUMBERS, default=viewpoints.VIEWS, help="(default: %(default)s)")
    add("--rotations", **_any_of(viewpoints.ROTATIONS))
    add("--methods", **_any_of(viewpoints.METHODS))

    summary = "Score the study's methods, or any --runs, on test images that are turned."
    add = study("affine", "affine.study:Affine.run", summary, fixed)
    add("--methods", nargs="+", choices=affine.METHODS, default=[],
        help="those to train (default: all, but none if --runs is given)")  # fmt: skip
    add("--data.labels", dest="labels", metavar="FILE", help="a run's labels, if they have moved")
    add("--augmentations", **_any_of(affine.AUGMENTATIONS))
    add(
        "--angles",
        **NUMBERS | {"type": float},
        default=affine.ANGLES,
        help="degrees (default: 0 10 20 30 40 50 60)",
    )

    summary = "Rank every method on four data sets, under one measure."
    add = study("leaderboard", "leaderboard.study:Leaderboard.run", summary, fixed)
    add("--methods", **_any_of(leaderboard.CONFIGS))
    add("--datasets", **_any_of(leaderboard.DATASETS))
    add("--fashion", **FOLDER, dest="fashion_root", default=Path("data/fashion-mnist"),
        help="the folder of Fashion-MNIST's files (default: %(default)s)")  # fmt: skip
    add("--chairs", **FOLDER, dest="chairs_root", help="rendered views (default: it renders them)")

    summary = "Tell two digits apart with kernels, trees, linear models and K-means."
    add = study("sevens-nines", "sevens_nines.study:run", summary)
    add("--data.root", **FOLDER, dest="root", help="holds MNIST/, or 79.mat and test79.mat")
    add("--data.embedded", **SWITCH, dest="embedded", help="use the digits that need no download")
    add("--data.download", **SWITCH, dest="download", help="fetch MNIST if need be (default: true)")
    add("--mat", type=expanded_path, nargs=2, metavar=("TRAIN", "TEST"), help="the article's files")
    add("--digits", type=int, nargs=2, metavar="DIGIT", help="the pair to compare (default: 7 9)")
    add("--per_digit", type=int, help="images of each digit in each split (default: 1000)")
    add("--seed", type=int, help="the seed of every draw (default: 0)")

    add = study("capsules", "capsules:run", "Draw the templates and objects of an SCAE run.")
    add("--run_dir", **FOLDER, required=True, help="a finished SCAE run")
    add("--data.root", **FOLDER, dest="root", help="where the run's data is, if it has moved")

    add = study("suite", "suite.study:run", "Score `python -m uvl` on a folder of labelled sets.")
    add("--sets", **FOLDER, required=True, help="NAME/images/ and NAME/labels.csv, or their zips")
    add("--seeds", **NUMBERS, default=[0], help="(default: 0)")
    add("--parts", **_any_of(["rivals", "held-out", "labels", "quality"]) | {"nargs": "*"})
    add("--backbone", metavar="NAME", help="one pretrained network for all sets")
    return parser


def _training_flags() -> Parser:
    parser = Parser(add_help=False)
    others = "Any other flag, such as --trainer.max_epochs 2, goes to train.py in every run."
    add = parser.add_argument_group("training", others).add_argument
    add("--seeds", **NUMBERS, default=(0, 1, 2), help="(default: 0 1 2)")
    add("--devices", **REPEATED, help="where runs go at once: cuda:N, or cpu for one thread each")
    add("--submit", choices=("slurm", "local"), help="submit the runs as jobs, through submitit")
    add("--job", **REPEATED, metavar="KEY=VALUE", help="submitit's parameters for each job")
    add("--dry_run", **SWITCH, help="print the plan, and stop")
    add("--finished_only", **SWITCH, help="train nothing, and report the runs that there are")
    parser.set_defaults(flags=())
    return parser


def _fixed_config_flags(training: Parser) -> Parser:
    parser = Parser(add_help=False, parents=[training])
    add = parser.add_argument
    add("--data.root", **FOLDER, dest="mnist_root", help="the folder of MNIST/ (default: data)")
    add("--runs", **FOLDER, **REPEATED, dest="named_runs", help="finished runs, or folders of them")
    return parser


def _dataset_flags() -> Parser:
    parser = Parser(add_help=False)
    add = parser.add_argument
    add("--chairs", **FOLDER, dest="chairs_root", help="the rendered views (default: data/chairs)")
    add("--datasets", **_any_of(DATASETS))
    return parser
