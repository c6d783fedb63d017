"""A model of images and text. Its vectors have the length 1, and are near if they mean the same."""

import re
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from clustering.neighbours.search import Points
from clustering.space import unit
from datamodules.files.cache import cache_key
from datamodules.sources import Source, source_of
from datamodules.sources.catalogue import Catalogue
from uvl.features.cache import FeatureCache
from uvl.features.embedding import Embedder
from uvl.features.network import Device, Network
from uvl.progress import working

SIGLIP2 = "google/siglip2-base-patch16-224"
CAPTIONS = "this is a photo of {}.", "a photo of a {}.", "{}"
JOINERS = re.compile(r"_|(?<=\w)-(?=\w)|(?<=[a-z])(?=[A-Z])")  # as in folders' names

_remembered: dict[tuple[str, str], Points] = {}


@dataclass
class WordModel:
    name: str
    network: Network | None  # the sorter's own
    caches: Path | None
    progress: bool
    device: Device = None  # by default that of the sorter's network
    _tower: Any = field(default=None, repr=False)

    def __post_init__(self) -> None:
        if (folder := Path(self.name).expanduser()).is_dir():
            self.name = str(folder.resolve())

    @property
    def gave_the_features(self) -> bool:
        record = self.network.record if self.network else {}
        frozen = record.get("method") in ("pretrained", "two-pretrained")
        return frozen and record["method_details"]["backbone"] == self.name

    def of_names(self, names: Sequence[str], captions: Sequence[str] = CAPTIONS) -> Points:
        """The mean over some captions. SigLIP2 saw lower case alone."""
        words = [JOINERS.sub(" ", name).lower() for name in names]
        vectors = self.of_texts([each.format(word) for word in words for each in captions])
        return unit(vectors.reshape(len(names), len(captions), -1).sum(1))

    def of_texts(self, texts: Sequence[str]) -> Points:
        identity = (
            self.network.record["pretrained"] if self.network and self.gave_the_features else {}
        )
        key = cache_key(self.name, identity.get("revision"), identity.get("digest"))
        if wanted := [each for each in dict.fromkeys(texts) if (key, each) not in _remembered]:
            lasting = self.caches if identity else None  # or other weights may take that name
            with closing(FeatureCache(lasting and lasting / "words" / f"{key}.sqlite")) as cache:
                digests = {text: cache_key(text) for text in wanted}
                found = zip(wanted, cache.get([*digests.values()]), strict=True)
                if missing := [text for text, vector in found if vector is None]:
                    vectors = self._embed(missing, identity.get("revision"))
                    cache.put([digests[text] for text in missing], vectors)
                for text, vector in zip(wanted, cache.get([*digests.values()]), strict=True):
                    _remembered[key, text] = np.asarray(vector)
        return np.stack([_remembered[key, each] for each in texts])

    def of_images(self, images: Catalogue, features: Points, source: Source | None) -> Points:
        """A row for each picture. With no `source`, the files are read, or else the thumbnails."""
        if self.gave_the_features:
            own = features[:, : self.of_names(["person"], CAPTIONS[:1]).shape[1]]
            return own if np.isclose(np.linalg.norm(own[0]), 1, atol=1e-3) else unit(own)
        caches = self.caches
        if source is None and images.paths:
            source = source_of([images.file(each) for each in images.firsts])
        elif source is None and images.previews:
            source, caches = source_of([each.picture() for each in images.previews]), None
        if source is None:
            raise ValueError("words need images, and this sorter was given features alone")
        from uvl.features.building import frozen_network  # it loads Lightning

        alone = {"model.backbone": self.name, "model.second_weight": 0}
        device = self.device or (self.network.device if self.network else None)
        network = frozen_network(source, alone, device)
        with TemporaryDirectory() as spare:
            embedder = Embedder(images, source, caches or Path(spare), 1, self.progress)
            return embedder.all_rows(network, {})

    def _embed(self, texts: Sequence[str], revision: str | None) -> Points:
        from lightning_modules.backbones.text import TextTower

        self._tower = self._tower or TextTower(self.name, revision)
        with working("Reading words", self.progress):
            return self._tower(texts).numpy()
