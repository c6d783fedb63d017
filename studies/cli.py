"""The command that runs a study. Each study imports what it needs only once it is chosen."""

import argparse
import importlib
import signal
import sys
import warnings
from collections.abc import Callable, Sequence
from dataclasses import fields
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

from studies.sevens_nines.settings import MOST_PER_DIGIT, Settings
from studies.sweep.execution import Execution
from studies.sweep.grid import parse_grid
from studies.sweep.trials import check_choices, refuse_repeats
from studies.tables.choices import CURVE, Choices
from studies.tables.published import DATASETS, METHODS
from studies.viewpoints import choices as viewpoints
from uvl.cli.process import importing_from_working_directory, prepare_process

SEEDS = 0, 1, 2
TRAINING_FLAGS = "Any other flag, such as --trainer.max_epochs 2, goes to train.py in every run."


def main(arguments: list[str] | None = None) -> None:
    parser = _parser()
    known, others = parser.parse_known_args(arguments)
    chosen = vars(known)
    if "flags" in chosen:
        chosen["flags"] = others
    elif others:
        parser.error(f"unrecognized arguments: {' '.join(others)}")
    study = chosen.pop("study")
    # As an exception, so that a sweep lets its runs save before it ends.
    handler = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        with warnings.catch_warnings(), importing_from_working_directory():
            warnings.showwarning = lambda text, *_, **__: print(f"warning: {text}", file=sys.stderr)
            study(**chosen)
    except (OSError, ValueError) as mistake:
        sys.exit(f"error: {mistake}")
    except KeyboardInterrupt:
        print("Stopped. The same command does what is left.", file=sys.stderr)
        sys.exit(130)
    finally:
        signal.signal(signal.SIGTERM, handler)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"error: {message}; see {self.prog} --help\n")


def _path(text: str) -> Path:
    return Path(text).expanduser()


def _boolean(text: str) -> bool:
    if text.lower() not in ("true", "false"):
        raise argparse.ArgumentTypeError(f"must be true or false, not {text}")
    return text.lower() == "true"


def _parser() -> argparse.ArgumentParser:
    name = Path(sys.argv[0]).name
    parser = _Parser(
        prog="python -m studies" if name == "__main__.py" else name,
        description="Repeat an experiment of the sources, with their figures beside ours.",
        allow_abbrev=False,
    )
    studies = parser.add_subparsers(title="studies", required=True)

    def add(name: str, summary: str, study: Callable[..., None]) -> argparse.ArgumentParser:
        own = studies.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        own.add_argument("--out", type=_path, required=True, help="a folder for the results")
        own.set_defaults(study=study)
        return own

    _add_sweep(add("sweep", "Train any config over a grid of settings and seeds.", _sweep))
    tables = {
        "table1": ("Every method on MNIST and on chairs.", [_add_datasets, _add_table1]),
        "table2": ("SCAE's numbers of part and object capsules.", [_add_datasets, _add_table2]),
        "table3": ("MoCo's momentum against the length of its queue.", []),
    }
    for table, (summary, extras) in tables.items():
        own = add(table, summary, partial(_table, table))
        for add_flags in _add_table, *extras:
            add_flags(own)
    summary = "Tell two digits apart with kernels, trees, linear models and K-means."
    _add_sevens_nines(add("sevens-nines", summary, _sevens_nines))
    own = add("capsules", "Draw the templates and objects of an SCAE run.", _capsules)
    own.add_argument("--run_dir", type=_path, required=True, help="a finished SCAE run")
    own.add_argument("--data.root", dest="root", type=_path, metavar="DIR",
                     help="where the run's data is, if it has moved")  # fmt: skip
    _add_suite(add("suite", "Score `python -m uvl` on a folder of labelled sets.", _suite))
    summary = "Plot every method's accuracy against the number of views of the same meshes."
    _add_viewpoints(add("viewpoints", summary, _viewpoints))
    return parser


def _add_viewpoints(parser: argparse.ArgumentParser) -> None:
    add = partial(parser.add_argument, nargs="+")
    parser.add_argument("--meshes", type=_path, help="as for the renderer (default: its chairs)")
    add("--views", type=int, default=viewpoints.VIEWS, metavar="N", help="(default: %(default)s)")
    for flag, names in ("--rotations", viewpoints.ROTATIONS), ("--methods", viewpoints.METHODS):
        add(flag, choices=names, default=list(names), help="(default: all)")
    _add_training(parser)


def _add_suite(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--sets", type=_path, required=True, metavar="DIR", help="the folder of the sets; each is "
        "NAME/images/ with NAME/labels.csv, or a zip of those")  # fmt: skip
    add("--seeds", type=int, nargs="+", default=[0], metavar="N", help="(default: 0)")
    parts = ["rivals", "held-out", "labels", "quality"]
    add("--parts", nargs="*", choices=parts, default=parts,
        help="what to measure beside the clusters (default: all)")  # fmt: skip
    add(
        "--backbone",
        metavar="NAME",
        help="one pretrained network for all sets, in place of the choice",
    )


def _add_training(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    switch = partial(add, type=_boolean, nargs="?", const=True, metavar="true|false")
    add("--seeds", type=int, nargs="+", default=SEEDS, metavar="N", help="(default: 0 1 2)")
    add("--devices", nargs="+", metavar="DEVICE", help="a slot for one run each: cuda:N, or cpu "
        "for one thread, as in `cpu cpu` (default: one run at a time)")  # fmt: skip
    add("--submit", choices=("slurm", "local"), help="submit the runs as jobs, through submitit")
    add("--job", nargs="+", metavar="KEY=VALUE", help="submitit's parameters for each job")
    switch("--dry_run", help="print the plan, and stop")
    switch("--finished_only", help="train nothing, and report the runs that there are")
    parser.set_defaults(flags=(), **vars(Execution()))
    parser.epilog = TRAINING_FLAGS


def _add_sweep(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--grid",
        nargs="+",
        action="extend",
        default=[],
        metavar="KEY=A,B",
        help="a flag of train.py and its values, such as model.momentum=0.9,0.99",
    )
    _add_training(parser)
    parser.epilog = f"--config names the config. {TRAINING_FLAGS}"


def _add_table(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--data.root", dest="mnist_root", type=_path, metavar="DIR",
        help="the folder that holds MNIST/ (default: data)")  # fmt: skip
    add("--paper", type=_boolean, nargs="?", const=True, default=False, metavar="true|false",
        help="run configs/paper/ in place of the tuned configs")  # fmt: skip
    add("--runs", type=_path, nargs="+", action="extend", default=[], metavar="DIR",
        help="finished run folders, to take as they are")  # fmt: skip
    _add_training(parser)


def _add_datasets(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--chairs", dest="chairs_root", type=_path, metavar="DIR",
        help="the renderer's --out (default: data/chairs)")  # fmt: skip
    add("--datasets", nargs="+", choices=DATASETS, default=list(DATASETS), help="(default: both)")


def _add_table1(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--methods", nargs="+", choices=METHODS, default=list(METHODS), help="(default: all)")
    add("--curve", type=int, nargs="*", default=CURVE, metavar="N", help="the curve's numbers of "
        f"clusters; with none, no curve (default: {' '.join(map(str, CURVE))})")  # fmt: skip


def _add_table2(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--pure", type=_boolean, nargs="?", const=True, default=False, metavar="true|false",
        help="run the SCAE that has no contrastive loss")  # fmt: skip


def _add_sevens_nines(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--data.root", dest="root", type=_path, help="the folder that holds MNIST/, or the "
        "article's 79.mat and test79.mat (default: %(default)s)")  # fmt: skip
    add("--data.embedded", dest="embedded", type=_boolean, metavar="true|false",
        help="use the 5,000 digits that need no download")  # fmt: skip
    add("--data.download", dest="download", type=_boolean, metavar="true|false",
        help="download MNIST if it is not in --data.root (default: true)")  # fmt: skip
    add("--mat", type=_path, nargs=2, metavar=("TRAIN", "TEST"), help="the article's two files")
    add("--digits", type=int, nargs=2, metavar="DIGIT", help="the pair to compare (default: 7 9)")
    add("--per_digit", type=int, help="the most images of each digit for training, and for test "
        f"(default and limit: {MOST_PER_DIGIT})")  # fmt: skip
    add("--seed", type=int, help="the seed of every draw (default: %(default)s)")
    parser.set_defaults(**vars(Settings()))


# In each study, a mistake that needs no slow import to find ends before them.


def _sweep(
    out: Path, grid: Sequence[str], seeds: Sequence[int], flags: Sequence[str], **chosen: Any
) -> None:
    execution, axes = Execution(**chosen), parse_grid(grid)
    check_choices(seeds, axes, flags)
    from studies.sweep.study import run

    run(out, axes, seeds, flags, execution)


def _table(name: str, **chosen: Any) -> None:
    execution = _take_execution(chosen)
    choices = Choices(**chosen)
    importlib.import_module(f"studies.tables.{name}").run(choices, execution)


def _viewpoints(**chosen: Any) -> None:
    execution = _take_execution(chosen)
    check_choices(chosen["seeds"], ["data.root"], chosen["flags"])
    for name in "views", "rotations", "methods":
        refuse_repeats(f"--{name}", chosen[name])
    from studies.viewpoints.study import run

    run(**chosen, execution=execution)


def _take_execution(chosen: dict[str, Any]) -> Execution:
    return Execution(**{field.name: chosen.pop(field.name) for field in fields(Execution)})


def _sevens_nines(out: Path, **chosen: Any) -> None:
    settings = Settings(**chosen)
    from studies.sevens_nines.study import run

    run(settings, out)


def _capsules(run_dir: Path, root: Path | None, out: Path) -> None:
    from studies.capsules import run

    run(run_dir, root, out)


def _suite(**chosen: Any) -> None:
    prepare_process()
    from studies.suite.study import run

    run(**chosen)
