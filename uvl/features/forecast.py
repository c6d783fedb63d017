"""Forecasts how long the default networks will take for a folder, before they are loaded."""

import time
from itertools import islice

import torch

from datamodules.files.decoding import MOST_PIXELS
from datamodules.files.preview import identified
from datamodules.sources import Source
from uvl.features.screening import most_seen

LARGE, SMALL = 17.5e9, 3.8e9  # the products that each network takes for an image
# How many times faster a whole network runs in 8 bits than a bare product does in 32.
WITH_AVX2, WITH_DOT_PRODUCTS = 1.3, 2.2
READS = 1.6  # an image is decoded whole once, and again at a smaller size
OTHER_SECONDS, OTHER_SECONDS_AN_IMAGE = 30, 0.006  # loading, clustering, duplicates and the report
TIMED_IMAGES = 8


def seconds_to_sort(source: Source, on_cpu: bool, thorough: bool) -> float:
    """Estimate the time from a few products, and from decoding a few of the images."""
    count, cores = len(source.names), torch.get_num_threads()
    products = SMALL * count + LARGE * (count if thorough else most_seen(count))
    computing = products / _products_a_second() if on_cpu else 0
    reading = READS * count * _seconds_to_read(source)
    return OTHER_SECONDS + OTHER_SECONDS_AN_IMAGE * count + (computing + reading) / cores


def in_words(seconds: float) -> str:
    if seconds < 90:
        return "a minute"
    return f"{seconds / 60:.0f} minutes" if seconds < 2 * 3600 else f"{seconds / 3600:.0f} hours"


def _products_a_second() -> float:
    """Measure the speed of one core."""
    tokens, weights, cores = torch.ones(256, 768), torch.ones(768, 768), torch.get_num_threads()
    torch.set_num_threads(1)
    times = []
    for _ in range(10):
        started = time.perf_counter()
        torch.mm(tokens, weights)
        times.append(time.perf_counter() - started)
    torch.set_num_threads(cores)
    units = torch.cpu.get_capabilities()
    has_dot_products = any(units.get(name) for name in ("avx512_vnni", "avx_vnni", "dot"))
    gain = WITH_DOT_PRODUCTS if has_dot_products else WITH_AVX2
    return gain * len(tokens) * weights.numel() / sorted(times)[len(times) // 2]


def _seconds_to_read(source: Source) -> float:
    times, started = [], time.perf_counter()
    for picture in islice(source.pictures(MOST_PIXELS), TIMED_IMAGES):
        identified((), picture)
        times.append(time.perf_counter() - started)
    return (times[-1] - times[0]) / (len(times) - 1) if times[1:] else 0  # the first loads plugins
