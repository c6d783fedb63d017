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
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from tqdm import tqdm

from clustering.neighbours.search import Points
from datamodules.batches.sizes import images_at_once
from datamodules.files.cache import cache_key
from datamodules.files.reading import depth_notices
from datamodules.preparation import Preparation
from datamodules.sources import Source
from datamodules.sources.catalogue import Catalogue
from lightning_modules.shared.plain import OWN_MODULE, class_entry, plain_arguments
from uvl.features.cache import FeatureCache
from uvl.features.network import Network, NetworkSettings
from uvl.features.running import Block, Pixels, block_size, run_blocks
from uvl.progress import EmbeddingBar
from uvl.training.run_files.record import digest_of

if TYPE_CHECKING:  # it loads Lightning
    from lightning_modules.method import Method

LARGEST_IN_MEMORY = 2**28  # bytes of features; more wait in a temporary file
# These arguments only ask for weights. The key holds those that were really taken.
REQUESTS = "backbone", "revision"


def title_of(member: "Method | None") -> str:
    """The title of the bar that counts the images of one member of a network, or of the whole."""
    return f"Embedding by {Path(str(member.details()['backbone'])).name}" if member else "Embedding"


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
    images, (_, height, width) = source.read(preparation, progress=False), preparation.shape
    size = images_at_once(height, width, network.method.device)  # as a run's own batches
    blocks = iter(lambda: list(islice(images, size)), [])
    with EmbeddingBar(total=len(source.names), disable=not progress) as bar:
        for features in run_blocks(network, ((network.method, np.stack(some)) for some in blocks)):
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


def share_of(pictures: Sequence[int], rank: int, machines: int) -> Sequence[int]:
    """The pictures that fall to one of several machines."""
    return pictures[rank * len(pictures) // machines : (rank + 1) * len(pictures) // machines]


@dataclass
class Embedder:
    """Gives the features of a catalogue's pictures, and computes none twice."""

    images: Catalogue
    source: Source  # holds each picture once
    caches: Path
    progress: bool
    devices: int = 1
    machines: int = 1  # that fill the cache at once
    rank: int = 0  # of this machine among them
    embedded: set[int] = field(default_factory=set)  # the pictures that a network has run on

    def rows(
        self,
        network: Network,
        pictures: Sequence[int],
        member: "Method | None" = None,
        bar: tqdm | None = None,
    ) -> Points:
        """The features of some pictures, by the whole network or by one of its members.

        A `bar` that is given counts the pictures, in place of one of its own.
        """
        members = [(member, 1.0)] if member else network.method.members()
        job = _Job(self, network, members, suited_preparation(network, self.source))
        hidden = not self.progress or bar is not None
        with EmbeddingBar(desc=title_of(member), total=len(pictures), disable=hidden) as own:
            return job.features(pictures, own if bar is None else bar)


@contextmanager
def embedder_for(
    images: Catalogue, source: Source, settings: NetworkSettings
) -> Iterator[Embedder]:
    """Give an embedder with the settings' cache, or else with a temporary one."""
    with tempfile.TemporaryDirectory() as spare:
        caches = settings.caches or Path(spare)
        yield Embedder(
            images, source, caches, settings.progress, settings.devices, settings.machines
        )


@dataclass
class _Member:
    """One member of a network, with its cache and the work that waits for it."""

    method: "Method"
    weight: float
    cache: FeatureCache
    waiting: dict[str, Pixels] = field(default_factory=dict)  # by their digests
    entries: dict[str, bytes] = field(default_factory=dict)  # to be stored with the next block

    def vector(self, picture_key: str) -> Points:
        return np.frombuffer(self.cache.get(self.cache.get(picture_key).hex()), np.float32)


class _Job:
    """Embeds pictures with some members of a network. Each is decoded once for all of them."""

    def __init__(
        self,
        embedder: Embedder,
        network: Network,
        members: list[tuple["Method", float]],
        preparation: Preparation,
    ) -> None:
        self.embedder, self.network = embedder, network
        self.members, self.preparation = members, preparation
        # Of a folder's levels, only black and white shape the pixels.
        shaping = preparation.levels and [levels[:3] for levels in preparation.levels]
        self.preparation_key = cache_key(vars(preparation) | {"levels": shaping})

    def features(self, pictures: Sequence[int], bar: tqdm, alone: bool = False) -> Points:
        """Read the pictures' features from the caches, once those that they lack are computed.

        With `alone`, this process computes them, however many devices there are.
        """
        embedder, device = self.embedder, self.network.method.device
        with ExitStack() as stack:
            members = [
                _Member(method, weight, stack.enter_context(closing(self._cache_of(method))))
                for method, weight in self.members
            ]
            shared = embedder.devices > 1 and not alone and all(one.cache.path for one in members)
            # The other machines work on the later shares meanwhile, so each is looked up in turn.
            for rank in range(embedder.machines):
                share = share_of(pictures, rank, embedder.machines)
                if (missing := self._missing(members, share)) and shared:
                    self._fill_on_devices(missing)
                    missing = self._missing(members, missing)
                bar.update(len(share) - len(missing))
                self._fill(members, missing, bar)
                if self.network.method.device != device:  # the CPU may have a cache of its own
                    return self.features(pictures, bar, alone=True)

            def row(picture: int) -> Points:
                key = self._picture_key(picture)
                return np.hstack([member.vector(key) * member.weight for member in members])

            row_type = np.dtype((np.float32, len(row(pictures[0]))))
            return np.fromiter(map(row, pictures), row_type, len(pictures))

    def _cache_of(self, method: "Method") -> FeatureCache:
        """The cache that is named after a method's settings, layers and weights.

        A library's frozen network gives nearly the same features on any machine, so all share its
        cache. Any other is also known by what it makes of noise, which shows the user's own code.
        """
        given = plain_arguments(method)
        entry = class_entry(method, {key: given[key] for key in given if key not in REQUESTS})
        layers = re.sub(r" at 0x\w+", "", repr(method))
        if method.name == "pretrained" and given["backbone"] != OWN_MODULE:
            key = cache_key(entry, layers, method.pretrained_identity)
        else:
            noise = np.random.default_rng(0).integers(256, size=(2, *self.preparation.shape))
            [probe] = run_blocks(self.network, [(method, noise.astype(np.uint8))])
            key = cache_key(entry, layers, digest_of(method.state_dict()), probe.tobytes())
        return FeatureCache(self.embedder.caches / "features" / f"{key}.sqlite", self.embedder.rank)

    def _picture_key(self, picture: int) -> str:
        return self.preparation_key + self.embedder.images.identities[picture]

    def _missing(self, members: list[_Member], pictures: Sequence[int]) -> list[int]:
        for member in members:
            member.cache.find_shares()
        keys = zip(pictures, map(self._picture_key, pictures), strict=True)
        return [picture for picture, key in keys if not all(m.vector(key).size for m in members)]

    def _fill(self, members: list[_Member], pictures: list[int], bar: tqdm) -> None:
        """Prepare the pictures, and give each member those whose pixels its cache does not know."""
        if not pictures:
            return
        embedder, device = self.embedder, self.network.method.device
        size = block_size(self.network, len(pictures))
        running: deque[tuple[_Member, list[str]]] = deque()  # with the digests of each block

        def block_of(member: _Member) -> Block:
            waiting, member.waiting = member.waiting, {}
            running.append((member, list(waiting)))
            return member.method, np.stack(list(waiting.values()))

        def blocks() -> Iterator[Block]:
            images = embedder.source.take(pictures).read(self.preparation, progress=False)
            for picture, pixels in zip(pictures, images, strict=True):
                embedder.images.refuse_changed([picture])
                digest = hashlib.sha256(pixels.tobytes()).digest()
                for member in members:
                    member.entries[self._picture_key(picture)] = digest
                    if not member.cache.get(digest.hex()):
                        embedder.embedded.add(picture)
                        member.waiting[digest.hex()] = pixels
                    if len(member.waiting) == size:
                        yield block_of(member)
            yield from (block_of(member) for member in members if member.waiting)

        counted = 0
        for features in run_blocks(self.network, blocks()):
            if self.network.method.device != device:
                return
            member, digests = running.popleft()
            vectors = dict(zip(digests, map(np.ndarray.tobytes, features), strict=True))
            member.cache.put(member.entries | vectors)
            member.entries.clear()
            if member is members[0]:
                counted += len(features)
                bar.update(len(features))
        bar.update(len(pictures) - counted)
        for member in members:
            member.cache.put(member.entries)

    def _fill_on_devices(self, pictures: list[int]) -> None:
        """Share the pictures out among processes, one for each device."""
        from lightning_fabric import Fabric  # it loads Lightning
        from lightning_fabric.plugins.environments import LightningEnvironment

        device, devices = self.network.method.device, self.embedder.devices
        if device.type == "cuda" and devices > torch.cuda.device_count():
            raise ValueError(f"devices is {devices}, but there are not that many GPUs")
        self.network.move_to("cpu")
        own_ranks = LightningEnvironment()  # SLURM's would give every process the task's number
        fabric = Fabric(
            accelerator=device.type, devices=devices, strategy="ddp_spawn", plugins=own_ranks
        )
        fabric.launch(partial(self._fill_on_device, pictures))
        self.network.move_to(device)
        self.embedder.embedded.update(pictures)

    def _fill_on_device(self, pictures: list[int], fabric: Any) -> None:
        self.network.move_to(fabric.device)
        quiet = not (self.embedder.progress and fabric.is_global_zero)
        if share := share_of(pictures, fabric.global_rank, fabric.world_size):
            with EmbeddingBar(total=len(share), disable=quiet) as bar:
                self.features(share, bar, alone=True)
