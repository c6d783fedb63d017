"""Loads meshes, and renders them into a finished data set."""

import os
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from render.chairs import built_in_chairs
from render.folder import FORMAT, FORMAT_VERSION, DatasetFolder
from render.reading import read_mesh
from render.settings import SPLITS, Settings
from render.sources import MODELNET, SHAPENET_LAYOUTS, choose, find_meshes
from render.surfaces import fingerprint, prepare
from render.symmetries import symmetries
from render.triangles import PLAIN, Triangles
from render.workers import list_jobs, open_studio, render_job, start_workers
from render.writer import Writer

BUILT_IN = "built-in chairs"


@dataclass(frozen=True)
class Meshes:
    """The meshes of a data set, and the collection or folder that they come from."""

    origin: str
    named: dict[str, list[Triangles]]  # in the order of their labels

    @property
    def shapenet(self) -> bool:
        return self.origin in SHAPENET_LAYOUTS

    @property
    def up(self) -> str:
        """The meshes' upright axis, as far as their origin tells."""
        return "z" if self.origin == MODELNET else "y"


def load_meshes(
    path: Path | None = None, ids: Sequence[str] = (), count: int | None = None, seed: int = 0
) -> Meshes:
    """Load the meshes in a folder or a zip, or with no `path` the built-in chairs."""
    if path is None:
        return Meshes(BUILT_IN, choose(built_in_chairs(), BUILT_IN, ids, count, seed))
    with find_meshes(path, ids, count, seed) as (origin, files):
        return Meshes(origin, {name: read_mesh(name, file) for name, file in files.items()})


def render_dataset(
    meshes: Meshes, out: Path, settings: Settings = Settings(), workers: int | None = None
) -> bool:
    """Render what `out` still lacks. Return False if it lacked nothing."""
    writer = Writer(DatasetFolder(out), _manifest(meshes, settings))
    if writer.is_finished():
        return False
    jobs = list_jobs(len(meshes.named), settings)
    pool = start_workers(min(workers or len(os.sched_getaffinity(0)), len(jobs)))
    try:
        opened = pool.submit(open_studio, settings)
        surfaces = [
            prepare(_plain(pieces) if settings.one_material else pieces, settings.up)
            for pieces in meshes.named.values()
        ]
        writer.manifest["symmetries"] = [symmetries(mesh).round(4).tolist() for mesh in surfaces]
        opened.result()
        with writer.writing(len(jobs)) as done:
            left = [job for job in jobs if not done[job.number]]
            render = partial(render_job, settings=settings, writer=writer)
            total, to_do = len(surfaces) * settings.views, sum(len(job.rows) for job in left)
            with tqdm(total=total, initial=total - to_do, unit=" views", smoothing=0.02) as bar:
                for count in pool.map(render, left, [surfaces[job.label] for job in left]):
                    bar.update(count)
    finally:
        pool.shutdown(cancel_futures=True)
    return True


def _plain(pieces: list[Triangles]) -> list[Triangles]:
    return [Triangles(np.concatenate([piece.corners for piece in pieces]), PLAIN)]


def _manifest(meshes: Meshes, settings: Settings) -> dict[str, Any]:
    return {
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        "origin": meshes.origin,
        "shapenet": meshes.shapenet,
        "meshes": [
            {"name": name, "sha256": fingerprint(pieces)} for name, pieces in meshes.named.items()
        ],
        "settings": asdict(settings),
        "images": {split: len(meshes.named) * settings.views_in(split) for split in SPLITS},
    }
