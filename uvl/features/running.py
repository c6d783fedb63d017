"""Runs a network on blocks of prepared images: on all cores, or on a GPU that may fill up."""

import math
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future
from typing import TYPE_CHECKING

import numpy as np
import torch
from numpy.typing import NDArray

from clustering.neighbours.search import Points
from datamodules.batches.sizes import images_at_once
from lightning_modules.shared.modes import single_threaded_pool
from uvl.features.network import Network, gpu_is_full

if TYPE_CHECKING:  # it loads Lightning
    from lightning_modules.method import Method

Pixels = NDArray[np.uint8]
Block = tuple["Method", Pixels]  # a member of a network, and the images that it is to embed
BLOCKS_FOR_A_THREAD = 20  # so that none waits long for the last of the others


def block_size(network: Network, images: int) -> int:
    """How many of so many images make a block."""
    _, height, width = network.preparation.shape
    device = network.method.device
    share = math.ceil(images / (BLOCKS_FOR_A_THREAD * torch.get_num_threads()))
    return min(images_at_once(height, width, device), share if device.type == "cpu" else images)


def run_blocks(network: Network, blocks: Iterable[Block]) -> Iterator[Points]:
    """Yield the features of each block, in order.

    On a CPU each block has a thread, since threads that shared one would all wait for a busy core.
    A GPU that is full gets halved batches, and if it has no room for one image, the CPU goes on.
    """
    cores, halvings = torch.get_num_threads(), 0
    threads = cores if network.method.device.type == "cpu" else 1

    def features_of(method: "Method", images: Pixels) -> Points:
        nonlocal halvings
        batches = np.array_split(images, min(2**halvings, len(images)))
        try:
            features = torch.cat([method.embed_all(batch).cpu() for batch in batches])
        except RuntimeError as fault:
            if method.device.type == "cpu" or not gpu_is_full(fault):
                raise
        else:
            if not features.isfinite().all():
                raise FloatingPointError("the network's features hold NaN or infinity")
            return features.numpy()
        halvings += 1
        if len(batches) == len(images):
            network.leave_full_gpu()
            torch.set_num_threads(cores)
            halvings = 0
        return features_of(method, images)

    waiting: deque[Future[Points]] = deque()
    with single_threaded_pool(threads) as pool:
        for block in blocks:
            waiting.append(pool.submit(features_of, *block))
            if len(waiting) > 8 * threads:
                yield waiting.popleft().result()
        yield from (future.result() for future in waiting)
