"""The processes that render. A job's pixels are the same whichever process takes it."""

import functools
import multiprocessing
import os
import signal
import threading
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass

import numpy as np
from threadpoolctl import threadpool_limits

from render.settings import SPLITS, Settings
from render.studio import Studio
from render.surfaces import Surface
from render.views import Light, add_effects, draw_places, draw_rotations

JOB_PIXELS = 2**21

_studio = functools.cache(Studio)


@dataclass(frozen=True)
class Job:
    """A batch of consecutive views of one mesh, in one split."""

    label: int
    split: str
    first: int
    count: int


def list_jobs(meshes: int, settings: Settings) -> list[Job]:
    step = min(256, JOB_PIXELS // settings.size**2)
    return [
        Job(label, split, first, min(step, settings.views_in(split) - first))
        for split in SPLITS
        for first in range(0, settings.views_in(split), step)
        for label in range(meshes)
    ]


def start_workers(count: int) -> ProcessPoolExecutor:
    """Start a pool of processes. They are spawned, since a GL context does not survive a fork."""
    return ProcessPoolExecutor(count, multiprocessing.get_context("spawn"), _become_worker)


def open_studio(settings: Settings) -> None:
    """Open this process's studio, which fails where there is no GL."""
    _studio(settings.size)


def render_job(job: Job, surfaces: list[Surface], settings: Settings) -> dict[str, np.ndarray]:
    """Render a job's views, and return their images, labels and rotations."""
    key = [settings.seed, job.label, SPLITS.index(job.split), job.first]
    # Streams of their own, so that an option changes no other draw.
    for_rotations, for_lights, for_effects, for_places = np.random.default_rng(key).spawn(4)
    rotations = draw_rotations(settings.rotation, job.count, for_rotations, job.split)
    lights = [Light.draw(for_lights) if settings.random_light else Light() for _ in rotations]
    places = draw_places(settings.shift, settings.distance, job.count, for_places)
    grey, coverage = _studio(settings.size).shoot(surfaces, rotations, lights, places)
    images = add_effects(grey, coverage, settings, for_effects)
    return {"images": images, "labels": np.full(job.count, job.label), "rotations": rotations}


def _become_worker() -> None:
    threadpool_limits(1)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent answers Ctrl-C
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
