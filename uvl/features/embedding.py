"""Turns images into features: streamed for prediction, and through a cache for sorting.

The cache has a file for each network. A vector lies there under the digest of the prepared pixels
that gave it, so a folder's changing statistics cost no embedding unless they change those pixels.
That digest lies there too, under the picture's identity and its preparation, so a second run need
not decode a picture to find its vector.
"""

import hashlib
import re
import tempfile
import warnings
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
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
from uvl.features.network import Network, gpu_is_full
from uvl.training.run_files.record import digest_of

if TYPE_CHECKING:  # it loads Lightning
    from lightning_modules.method import Method

Pixels = NDArray[np.uint8]
LARGEST_IN_MEMORY = 2**28  # bytes of features; more wait in a temporary file
# These arguments only ask for weights or a precision. The key holds those that were really taken.
REQUESTS = "backbone", "revision", "integers", "half_precision"

_progress_bar = partial(tqdm, desc="Embedding", unit=" images", delay=2)


def suited_preparation(network: Network, source: Source) -> Preparation:
    """The network's preparation, suited to images that may have another depth than it saw."""
    suited = source.suit(network.preparation)
    for notice in depth_notices(network.preparation, suited):
        warnings.warn(notice, stacklevel=1)
    return suited


def embed(
    network: Network, source: Source, preparation: Preparation, progress: bool
) -> Iterator[Points]:
    """Embed the images of a source in order, and yield their features a block at a time."""
    images = source.read(preparation, progress=False)
    with _progress_bar(total=len(source.names), disable=not progress) as bar:
        for features in _embed_pixels(network, network.method, images):
            bar.update(len(features))
            yield features


def gathered(blocks: Iterable[Points]) -> Points:
    """Join blocks of features in one array, which is mapped from a nameless file if it is large."""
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
    """Gives the features of a catalogue's pictures, and computes none twice."""

    images: Catalogue
    source: Source  # holds each picture once
    caches: Path
    devices: int
    progress: bool
    embedded: set[int] = field(default_factory=set)  # the pictures that a network has run on

    def rows(
        self, network: Network, pictures: Sequence[int], member: "Method | None" = None
    ) -> Points:
        """The features of some pictures, by the whole network or by one of its members."""
        preparation = suited_preparation(network, self.source.take(pictures))
        members = [(member, 1.0)] if member else network.method.members()
        parts = []
        for method, weight in members:
            parts.append(_Job(self, network, method, preparation).features(pictures))
            parts[-1] *= np.float32(weight)
        return np.hstack(parts) if len(parts) > 1 else parts[0]

    def all_rows(self, network: Network, known: Mapping[str, Points]) -> Points:
        """The features of all pictures. Those that are `known`, by identity, are not computed."""
        identities = self.images.identities
        missing = [picture for picture, key in enumerate(identities) if key not in known]
        if len(missing) == len(identities):
            return self.rows(network, missing)
        new = iter(self.rows(network, missing) if missing else ())
        return np.stack([known[key] if key in known else next(new) for key in identities])


class _Job:
    """Embeds pictures with one member of a network, through that member's cache."""

    def __init__(
        self, embedder: Embedder, network: Network, method: "Method", preparation: Preparation
    ) -> None:
        self.embedder, self.network = embedder, network
        self.method, self.preparation = method, preparation
        # Of a folder's levels, only black and white shape the pixels.
        shaping = preparation.levels and [levels[:3] for levels in preparation.levels]
        self.preparation_key = cache_key(vars(preparation) | {"levels": shaping})

    def features(self, pictures: Sequence[int], alone: bool = False) -> Points:
        """Read the pictures' features from the cache, once those that it lacks are computed.

        With `alone`, this process computes them, however many devices there are.
        """
        path = self.embedder.caches / "features" / f"{self._network_key()}.sqlite"
        device = self.method.device
        with closing(FeatureCache(path)) as cache:
            missing = self._missing(cache, pictures)
            if missing and self.embedder.devices > 1 and cache.path and not alone:
                self._fill_on_devices(missing)
            if missing := self._missing(cache, missing):
                self._fill(cache, missing)
            if self.method.device != device:  # the GPU filled up, and the CPU has its own cache
                return self.features(pictures, alone=True)
            vectors = (self._vector(cache, picture) for picture in pictures)
            row_type = np.dtype((np.float32, len(self._vector(cache, pictures[0]))))
            return np.fromiter(vectors, row_type, len(pictures))

    def _network_key(self) -> str:
        """A digest of the method's settings, layers and weights, and of what it makes of noise.

        That probe shows what the rest cannot: the precision that the hardware chose, and the code
        of a user's module.
        """
        arguments = {k: v for k, v in plain_arguments(self.method).items() if k not in REQUESTS}
        layers = re.sub(r" at 0x\w+", "", repr(self.method))
        noise = np.random.default_rng(0).integers(256, size=(2, *self.preparation.shape), dtype="B")
        probe = gathered(_embed_pixels(self.network, self.method, iter(noise))).tobytes()
        weights = digest_of(self.method.state_dict())
        return cache_key(class_entry(self.method, arguments), layers, weights, probe)

    def _picture_key(self, picture: int) -> str:
        return self.preparation_key + self.embedder.images.identities[picture]

    def _vector(self, cache: FeatureCache, picture: int) -> Points:
        digest = cache.get(self._picture_key(picture))
        return np.frombuffer(cache.get(digest.hex()), np.float32)

    def _missing(self, cache: FeatureCache, pictures: Sequence[int]) -> list[int]:
        return [picture for picture in pictures if not self._vector(cache, picture).size]

    def _fill(self, cache: FeatureCache, pictures: list[int]) -> None:
        """Prepare the pictures, and embed those whose pixels the cache has no vector for."""
        embedder, device = self.embedder, self.method.device
        entries: dict[str, bytes] = {}  # to be stored with the next block
        waiting: deque[str] = deque()  # the keys of the vectors that are being computed

        def new_pixels() -> Iterator[Pixels]:
            images = embedder.source.take(pictures).read(self.preparation, progress=False)
            for picture, pixels in zip(pictures, images, strict=True):
                embedder.images.refuse_changed([picture])
                digest = hashlib.sha256(pixels.tobytes()).digest()
                entries[self._picture_key(picture)] = digest
                if cache.get(digest.hex()):
                    bar.update()
                else:
                    embedder.embedded.add(picture)
                    waiting.append(digest.hex())
                    yield pixels

        with _progress_bar(total=len(pictures), disable=not embedder.progress) as bar:
            for features in _embed_pixels(self.network, self.method, new_pixels()):
                if self.method.device != device:
                    return
                cache.put(entries | {waiting.popleft(): row.tobytes() for row in features})
                entries.clear()
                bar.update(len(features))
        cache.put(entries)

    def _fill_on_devices(self, pictures: list[int]) -> None:
        """Share the pictures out among processes, one for each device."""
        from lightning_fabric import Fabric  # it loads Lightning
        from lightning_fabric.plugins.environments import LightningEnvironment

        device, devices = self.method.device, self.embedder.devices
        if device.type == "cuda" and devices > torch.cuda.device_count():
            raise ValueError(f"devices is {devices}, but there are not that many GPUs")
        self.network.move_to("cpu")
        own_ranks = LightningEnvironment()  # SLURM's would give every process the task's number
        fabric = Fabric(
            accelerator=device.type, devices=devices, strategy="ddp_spawn", plugins=own_ranks
        )
        fabric.launch(partial(self._fill_as_rank, pictures))
        self.network.move_to(device)
        self.embedder.embedded.update(pictures)

    def _fill_as_rank(self, pictures: list[int], fabric: Any) -> None:
        self.network.move_to(fabric.device)
        self.embedder.progress &= fabric.is_global_zero
        if share := pictures[fabric.global_rank :: fabric.world_size]:
            self.features(share, alone=True)


def _embed_pixels(network: Network, method: "Method", images: Iterator[Pixels]) -> Iterator[Points]:
    """Run a member of a network on prepared images, and yield their features a block at a time.

    On a CPU each block has a thread, since threads that shared one would all wait for a busy core.
    A GPU that is full gets halved batches, and if it has no room for one image, the CPU goes on.
    """
    _, height, width = network.preparation.shape
    block_size = batch_size = images_at_once(height, width, method.device)
    cores = torch.get_num_threads()
    threads = cores if method.device.type == "cpu" else 1

    def features_of(block: Pixels) -> Points:
        nonlocal batch_size
        try:
            batches = np.split(block, range(batch_size, len(block), batch_size))
            features = torch.cat([method.embed_all(batch).cpu() for batch in batches])
        except RuntimeError as fault:
            if method.device.type == "cpu" or not gpu_is_full(fault):
                raise
        else:
            if not features.isfinite().all():
                raise FloatingPointError("the network's features hold NaN or infinity")
            return features.numpy()
        batch_size //= 2
        if not batch_size:
            network.leave_full_gpu()
            torch.set_num_threads(cores)
            batch_size = block_size
        return features_of(block)

    waiting: deque[Future[Points]] = deque()
    pool = ThreadPoolExecutor(threads, initializer=torch.set_num_threads, initargs=(1,))
    try:
        while block := list(islice(images, block_size)):
            waiting.append(pool.submit(features_of, np.stack(block)))
            if len(waiting) > 2 * threads:
                yield waiting.popleft().result()
        yield from (future.result() for future in waiting)
    finally:
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(cores)
