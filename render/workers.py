"""The processes that render. A job's pixels are the same whichever process takes it."""

import functools
import multiprocessing
import os
import signal
import threading
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from render.settings import SPLITS, Settings
from render.studio import Studio
from render.surfaces import Surface
from render.triangles import Indices
from render.views import Light, add_effects, draw_places, draw_rotations
from render.writer import Writer

JOB_PIXELS = 2**21

_studio = functools.cache(Studio)


class Job(NamedTuple):
    """A batch of consecutive views of one mesh, in one split."""

    number: int
    label: int
    split: str
    first: int  # among the mesh's views
    rows: Indices  # of the split's arrays, one for each view


def list_jobs(meshes: int, settings: Settings) -> list[Job]:
    """List a data set's jobs. Views are stored in a random order, so any slice is a fair sample."""
    step, order = min(256, JOB_PIXELS // settings.size**2), np.random.default_rng(settings.seed)
    jobs: list[Job] = []
    for split in SPLITS:
        rows = order.permutation(meshes * settings.views_in(split)).reshape(meshes, -1)
        for first, label in product(range(0, rows.shape[1], step), range(meshes)):
            jobs.append(Job(len(jobs), label, split, first, rows[label, first : first + step]))
    return jobs


def start_workers(count: int) -> ProcessPoolExecutor:
    """Start a pool of processes. They are spawned, since a GL context does not survive a fork."""
    return ProcessPoolExecutor(count, multiprocessing.get_context("spawn"), _become_worker)


def open_studio(settings: Settings) -> None:
    """Open this process's studio, which fails where there is no GL."""
    _studio(settings.size)


def render_job(job: Job, surfaces: list[Surface], settings: Settings, writer: Writer) -> int:
    """Render a job's views, write their images, labels and rotations, and count them."""
    key, count = [settings.seed, job.label, SPLITS.index(job.split), job.first], len(job.rows)
    # Streams of their own, so that an option changes no other draw.
    for_rotations, for_lights, for_effects, for_places = np.random.default_rng(key).spawn(4)
    rotations = draw_rotations(settings.rotation, count, for_rotations, job.split)
    lights = [Light.draw(for_lights) if settings.random_light else Light() for _ in rotations]
    places = draw_places(settings.shift, settings.distance, count, for_places)
    grey, coverage = _studio(settings.size).shoot(surfaces, rotations, lights, places)
    images = add_effects(grey, coverage, settings, for_effects)
    arrays = {"images": images, "labels": np.full(count, job.label), "rotations": rotations}
    writer.write(job.number, job.split, job.rows, arrays)
    return count


def _become_worker() -> None:
    threadpool_limits(1)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent answers Ctrl-C
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
