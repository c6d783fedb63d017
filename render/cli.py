"""`python -m render`: the command that renders a data set."""

import argparse
import shlex
from concurrent.futures.process import BrokenProcessPool
from dataclasses import fields, replace
from typing import get_args

from render.command import Parser, expanded_path, plain_messages
from render.folder import DatasetFolder
from render.settings import Rotation, Settings

AXES = "x", "y", "z", "-x", "-y", "-z"
DIED = "a rendering process died, perhaps for lack of memory. The same command does what is left."


def main(arguments: list[str] | None = None) -> None:
    flags = _parser().parse_args(arguments)
    with plain_messages():
        try:
            _render(flags)
        except BrokenProcessPool as error:
            raise ChildProcessError(DIED) from error


def _render(flags: argparse.Namespace) -> None:
    from render.dataset import load_meshes, render_dataset

    settings = Settings(**{field.name: getattr(flags, field.name) for field in fields(Settings)})
    if flags.workers is not None and flags.workers < 1:
        raise ValueError(f"--workers must be at least 1, not {flags.workers}")
    ids = [name for word in flags.ids for name in word.split(",") if name]
    meshes = load_meshes(flags.meshes, ids, flags.count, settings.seed)
    settings = replace(settings, up=flags.up or meshes.up)
    print(f"{len(meshes.named)} meshes from {meshes.origin}: {', '.join(meshes.named)}", flush=True)
    rendered = render_dataset(meshes, flags.out, settings, flags.workers)
    print(
        f"{flags.out} {'now' if rendered else 'already'} holds {settings.views_in('train'):,} "
        f"training and {settings.views_in('test'):,} test views of each.\n"
        f"Look at {DatasetFolder(flags.out).sheet}, then train:\n"
        f"  python train.py --config moco_shapenet --data.root {shlex.quote(str(flags.out))}"
    )


def _axis(text: str) -> str:
    return text.lower().removeprefix("+")


def _parser() -> argparse.ArgumentParser:
    summary = "Render grey views of rotating meshes, as a data set for train.py."
    parser = Parser(prog="python -m render", description=summary)
    add = parser.add_argument
    add("--out", type=expanded_path, required=True, help="a new folder, or an unfinished one")
    add("--meshes", type=expanded_path, help="a folder or a zip (default: ten built-in chairs)")
    which = parser.add_mutually_exclusive_group().add_argument
    which("--ids", nargs="+", default=[], help="the meshes to take, by ShapeNet id or by name")
    which("--count", type=int, help="meshes to draw (default: 10 of ShapeNet or ModelNet, or all)")
    add("--up", type=_axis, choices=AXES, help="the upright axis (default: y, and z for ModelNet)")
    add("--views", type=int, help="views of each mesh, a seventh for test (default: %(default)s)")
    add("--size", type=int, help="a view's side in pixels (default: %(default)s)")
    add("--rotation", choices=get_args(Rotation), help="orbit keeps meshes upright (the default), "
        "and half_orbit also keeps their backs for the test")  # fmt: skip
    add("--seed", type=int, help="the seed of every draw (default: %(default)s)")
    add("--one_material", action="store_true", help="draw every mesh in the same grey")
    add("--random_background", action="store_true", help="random clouds in place of white")
    add("--random_light", action="store_true", help="a random lamp for each view")
    add("--blur", type=float, help="the largest deviation of a Gaussian blur, in pixels")
    add("--noise", type=float, help="the deviation of Gaussian noise, where white is 1")
    add("--shift", type=float, help="the largest shift across and down, as a share of the frame")
    add("--distance", type=float, help="move a mesh away by up to this share of its distance")
    add("--workers", type=int, help="rendering processes (default: one for each core)")
    parser.set_defaults(**vars(Settings()) | {"up": None})
    return parser
