"""What a person gets before a large folder is sorted: a forecast, and a first result."""

import sys
import warnings
from dataclasses import replace

import torch

from clustering.count import FEWEST_MEMBERS
from datamodules.batches.split import random_order
from datamodules.sources import Source
from uvl.features.forecast import in_words, seconds_to_sort
from uvl.model import FIRST_OF, Model
from uvl.pipeline.fitting import fit_images
from uvl.pipeline.settings import Settings
from uvl.progress import expect
from uvl.records import Derived, Fit

FIRST_IMAGES = 300


def print_forecast(source: Source, settings: Settings) -> None:
    """Say how long the default networks will take. Any other has only its progress bar."""
    if settings.config or settings.backbone is not None or settings.overrides:
        return
    has_gpu = torch.cuda.is_available() or torch.backends.mps.is_available()
    on_cpu = str(settings.device) == "cpu" if settings.device else not has_gpu
    seconds = seconds_to_sort(source, on_cpu, settings.sees_all) / settings.machines
    expect(seconds)
    print(
        f"Sorting {len(source.names):,} images will take about {in_words(seconds)}, besides any "
        "download or training. The cache may spare some of that.",
        file=sys.stderr,
    )


def first_fit(source: Source, settings: Settings) -> tuple[Model, Fit, Derived] | None:
    """Cluster a random part of the images with the small network, if the whole takes long.

    The fit keeps the whole's parameters, so that an update of it sorts as the whole would.
    """
    if len(source.names) <= FIRST_IMAGES:
        return None
    from uvl.features.building import small_network  # it loads Lightning

    if not (small := small_network(settings)):
        return None
    part = source.take(sorted(random_order(len(source.names))[:FIRST_IMAGES].tolist()))
    part.skips = source.skips
    fits = isinstance(settings.count, int) and settings.count * FEWEST_MEMBERS <= FIRST_IMAGES
    plain = replace(small, count=settings.count if fits else "auto", classes=None, head=None)
    try:
        with warnings.catch_warnings(action="ignore"):  # the whole will say the same
            model, fit, derived = fit_images(part, None, replace(plain, devices=1, progress=False))
    except ValueError:  # and it will meet any fault that is not the part's alone
        return None
    record = {FIRST_OF: len(source.names), "features_choice": "The large network comes later."}
    return replace(model, record=model.record | record), fit, derived
