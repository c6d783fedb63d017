"""Images to features: the one loop that sorting and prediction share."""

import tempfile
import warnings
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from numpy.typing import NDArray
from tqdm import tqdm

from clustering.neighbours.search import Points
from datamodules.batches.sizes import images_at_once
from datamodules.files.cache import cache_key
from datamodules.files.reading import depth_notices
from datamodules.preparation import Preparation
from datamodules.sources import Source
from datamodules.sources.catalogue import Catalogue
from lightning_modules.shared.plain import class_entry, plain_arguments
from uvl.features.cache import FeatureCache
from uvl.features.network import Network
from uvl.training.runs.integrity import digest_of

if TYPE_CHECKING:
    from lightning_modules.method import Method

LARGEST_IN_MEMORY = 2**28  # bytes of features; more wait in a temporary file


def suited_preparation(network: Network, source: Source) -> Preparation:
    """New images may have another depth than those that the network saw."""
    suited = source.suit(network.preparation)
    for notice in depth_notices(network.preparation, suited):
        warnings.warn(notice, stacklevel=1)
    return suited


def embed(
    network: Network, source: Source, preparation: Preparation, progress: bool
) -> Iterator[Points]:
    """Embed the images of a source in order, and yield their features a block at a time."""
    return _embed(network.method, source, preparation, progress)


def _embed(
    method: "Method", source: Source, preparation: Preparation, progress: bool
) -> Iterator[Points]:
    """In blocks, in order. Other processes decode ahead while the network runs."""
    reads = source.read(preparation, progress=False)
    size = images_at_once(preparation.shape[1], preparation.shape[2], method.device)
    blocks = map(np.stack, iter(lambda: list(islice(reads, size)), []))
    count = len(source.names)
    with tqdm(None, "Embedding", count, unit=" images", delay=2, disable=not progress) as bar:
        for features in _on_each_core(method, blocks):
            if not np.isfinite(features).all():
                raise FloatingPointError("the network's features hold NaN or infinity")
            bar.update(len(features))
            yield features


def gathered(blocks: Iterable[Points]) -> Points:
    """As one array, which is mapped from a nameless file if it is large."""
    with tempfile.SpooledTemporaryFile(LARGEST_IN_MEMORY) as file:
        for block in blocks:
            file.write(block.tobytes())
        if file.tell() > LARGEST_IN_MEMORY:
            file.flush()
            return np.asarray(np.memmap(file, np.float32, "c")).reshape(-1, block.shape[1])
        file.seek(0)
        return np.frombuffer(bytearray(file.read()), np.float32).reshape(-1, block.shape[1])


@dataclass
class Embedder:
    """It gives a catalogue's features, and computes none twice. `source` holds its pictures."""

    images: Catalogue
    source: Source
    caches: Path
    devices: int
    progress: bool
    embedded: set[int] = field(default_factory=set)  # the pictures that a network has run on

    def rows(
        self, network: Network, pictures: Sequence[int], member: "Method | None" = None
    ) -> Points:
        """Of the whole network, or of one of its members."""
        preparation = suited_preparation(network, self.source.take(pictures))
        members = [(member, 1.0)] if member else network.method.members()
        parts = [self._cached(each, preparation, pictures) for each, _ in members]
        for part, (_, weight) in zip(parts, members, strict=True):
            part *= np.float32(weight)
        return np.hstack(parts) if len(parts) > 1 else parts[0]

    def all_rows(self, network: Network, known: Mapping[str, Points]) -> Points:
        identities = self.images.identities
        missing = [place for place, each in enumerate(identities) if each not in known]
        if len(missing) == len(identities):
            return self.rows(network, missing)
        new = iter(self.rows(network, missing) if missing else ())
        return np.stack([known[each] if each in known else next(new) for each in identities])

    def _cached(
        self, method: "Method", preparation: Preparation, pictures: Sequence[int]
    ) -> Points:
        settings = class_entry(method, plain_arguments(method))
        settings["init_args"].pop("revision", None)  # the weights tell
        key = cache_key(settings, digest_of(method.state_dict()), preparation)
        identities = [self.images.identities[place] for place in pictures]
        with closing(FeatureCache(self.caches / "features" / f"{key}.sqlite")) as cache:
            found = zip(pictures, cache.get(identities), strict=True)
            if missing := [place for place, row in found if row is None]:
                job = _Job(self.images, self.source, method, preparation, missing, self.progress)
                if self.devices > 1 and cache.path:
                    job.fill_on_devices(cache.path, self.devices)
                else:
                    job.fill(cache)
                self.embedded.update(missing)
            rows = cache.get(identities)
            first = np.asarray(next(rows))
            row_type = np.dtype((np.float32, len(first)))
            return np.fromiter(chain([first], rows), row_type, len(identities))


@dataclass
class _Job:
    """Some pictures to embed into a cache."""

    images: Catalogue
    source: Source
    method: "Method"
    preparation: Preparation
    pictures: list[int]
    progress: bool

    def fill(self, cache: FeatureCache, rank: int = 0, ranks: int = 1) -> None:
        share = self.pictures[rank::ranks]
        source, left = self.source.take(share), iter(share)
        for features in _embed(self.method, source, self.preparation, self.progress and not rank):
            done = list(islice(left, len(features)))
            self.images.refuse_changed(done)
            cache.put([self.images.identities[place] for place in done], features)

    def fill_on_devices(self, cache: Path, devices: int) -> None:
        from lightning_fabric import Fabric

        device = self.method.device
        if device.type == "cuda" and devices > torch.cuda.device_count():
            raise ValueError(f"devices is {devices}, but there are not that many GPUs")
        self.method.cpu()
        fabric = Fabric(accelerator=device.type, devices=devices, strategy="ddp_spawn")
        fabric.launch(partial(self._fill_as_rank, cache))
        self.method.to(device)

    def _fill_as_rank(self, path: Path, fabric: Any) -> None:
        self.method.to(fabric.device)
        with closing(FeatureCache(path)) as cache:
            if fabric.global_rank < len(self.pictures):
                self.fill(cache, fabric.global_rank, fabric.world_size)


def _on_each_core(method: "Method", blocks: Iterable[NDArray[np.uint8]]) -> Iterator[Points]:
    """A thread for each block. Threads that shared one would all wait for a core that is busy."""
    usual = torch.get_num_threads()
    threads = usual if method.device.type == "cpu" else 1

    def features(block: NDArray[np.uint8]) -> Points:
        return method.embed_all(block).cpu().numpy()

    waiting: deque[Future[Points]] = deque()
    pool = ThreadPoolExecutor(threads, initializer=torch.set_num_threads, initargs=(1,))
    try:
        for block in blocks:
            waiting.append(pool.submit(features, block))
            if len(waiting) > 2 * threads:
                yield waiting.popleft().result()
        yield from (each.result() for each in waiting)
    finally:
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(usual)
