"""Matches images with words by a SigLIP model: with class names (zero-shot) and a vocabulary.

Its vectors have the length 1, and are near if they mean the same.
"""

import hashlib
import re
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from huggingface_hub import constants
from numpy.typing import NDArray

from clustering.neighbours.search import Indices, Points
from clustering.space import by_blocks, unit
from datamodules.files.cache import cache_key
from datamodules.sources import Source, source_of
from datamodules.sources.catalogue import Catalogue
from uvl.features.cache import FeatureCache
from uvl.features.embedding import embedder_for
from uvl.features.network import Network, NetworkSettings
from uvl.messages import working
from uvl.records import ANY_WORD, Fit, NameScores

SIGLIP2 = "google/siglip2-base-patch16-224"
CAPTIONS = "this is a photo of {}.", "a photo of a {}.", "{}"
JOINERS = re.compile(r"_|(?<=\w)-(?=\w)|(?<=[a-z])(?=[A-Z])")  # as in folders' names
SCALE = 112.0  # SigLIP2's own factor from cosines to logits
MOST_ADDED = 200  # names; more would take minutes to read
CLEAR_LEAD = 2.0  # in logits
SUGGESTED, SUGGESTION_CENTRING = 3, 0.3

_remembered: dict[str, bytes] = {}  # the vectors of texts that this process has read


def vocabulary() -> list[str]:
    """The common words that describe clusters, and that a person's class names must beat."""
    return re.split(r", |\n", Path(__file__).with_name("vocabulary.txt").read_text("utf-8").strip())


@dataclass
class WordModel:
    """Embeds names and images with a SigLIP model, which is loaded only if no cache has them."""

    name: str
    network: Network | None  # the sorter's own
    settings: NetworkSettings  # with no device, that of the sorter's network is taken

    def __post_init__(self) -> None:
        if (folder := Path(self.name).expanduser()).is_dir():
            self.name = str(folder.resolve())

    @property
    def gave_the_features(self) -> bool:
        """Whether the sorter's features start with this model's vectors."""
        record = self.network.record if self.network else {}
        frozen = record.get("method") in ("pretrained", "two-pretrained")
        return frozen and record["method_details"]["backbone"] == self.name

    def of_names(self, names: Sequence[str], captions: Sequence[str] = CAPTIONS) -> Points:
        """A vector for each name: the mean over some captions that hold it."""
        caches = self.settings.caches
        if set(names) <= set(vocabulary()):  # these are the model's own, and lie beside it
            caches = Path(constants.HF_ASSETS_CACHE, "unsupervised-visual-learning")
        words = [JOINERS.sub(" ", name).lower() for name in names]  # SigLIP2 saw lower case alone
        texts = [caption.format(word) for word in words for caption in captions]
        return unit(self._of_texts(texts, caches).reshape(len(names), len(captions), -1).sum(1))

    def of_images(
        self, images: Catalogue, features: Points, source: Source | None = None
    ) -> Points:
        """A vector for each picture. With no `source`, the files are read, or else thumbnails."""
        if self.gave_the_features:
            own = features[:, : self.of_names(vocabulary()[:1], CAPTIONS[:1]).shape[1]]
            normalised = self.network and self.network.record["method"] == "two-pretrained"
            return own if normalised else unit(own)
        settings = replace(self.settings, devices=1, machines=1)
        if source is None and images.paths:
            source = source_of([images.file(image) for image in images.firsts])
        elif source is None and images.previews:
            source = source_of([preview.picture() for preview in images.previews])
            settings = replace(settings, caches=None)
        if source is None:
            raise ValueError("words need images, and this sorter was given features alone")
        from uvl.features.building import frozen_network  # it loads Lightning

        alone = {"model.backbone": self.name, "model.second_weight": 0}
        device = settings.device or (self.network.device if self.network else None)
        with embedder_for(images, source, settings) as embedder:
            return embedder.rows(frozen_network(source, alone, device), range(len(features)))

    def logits_of(self, names: Sequence[str], fit: Fit) -> dict[str, Points]:
        """How well each of a fit's pictures suits each name."""
        cosines = self.of_images(fit.images, fit.features) @ self.of_names(names).T
        return dict(zip(names, SCALE * cosines.T, strict=True))

    def _of_texts(self, texts: Sequence[str], caches: Path | None) -> Points:
        model_key = cache_key(self._version, "8 bits")
        keys = {text: cache_key(model_key, text) for text in texts}
        if wanted := {text: key for text, key in keys.items() if key not in _remembered}:
            path = caches and caches / "words" / f"{model_key}.sqlite"
            with closing(FeatureCache(path)) as cache:
                if missing := [text for text, key in wanted.items() if not cache.get(key)]:
                    with working("Reading words", self.settings.progress):
                        vectors = zip(
                            missing, _tower(self.name, self._version)(missing).numpy(), strict=True
                        )
                    cache.put({keys[text]: vector.tobytes() for text, vector in vectors})
                _remembered.update({key: cache.get(key) for key in wanted.values()})
        return np.stack([np.frombuffer(_remembered[keys[text]], np.float32) for text in texts])

    @cached_property
    def _version(self) -> str:
        """A digest of the model's folder, or the commit of its repository."""
        if Path(self.name).is_dir():
            return cache_key(sorted(map(_digest, filter(Path.is_file, Path(self.name).iterdir()))))
        record = self.network.record if self.network and self.gave_the_features else {}
        if revision := record.get("pretrained", {}).get("revision"):
            return revision
        from lightning_modules.backbones.from_transformers import commit_of  # it loads Lightning

        return commit_of(self.name)


@lru_cache(maxsize=1)
def _tower(name: str, version: str) -> Any:
    """Load the text tower once, since each new class of a person's needs it."""
    from lightning_modules.backbones.from_transformers import TextTower  # it loads Lightning

    return TextTower(name, version)


def score_names(given: Sequence[str], vectors: Points, model: WordModel) -> NameScores:
    """Score each picture against each class name, and against the best word of the vocabulary."""
    names, others = model.of_names(given), model.of_names(vocabulary(), CAPTIONS[:1])

    def cosines(rows: slice) -> Points:
        return np.c_[vectors[rows] @ names.T, (vectors[rows] @ others.T).max(1)]

    return NameScores(list(given), list(given), SCALE * by_blocks(len(vectors), cosines))


def read_words(fit: Fit, names: Sequence[str], model: WordModel) -> Mapping[str, Points]:
    """Add the logits that a fit lacks: of its listed names, and of its other classes' `names`.

    The others are read only if that takes no second pass over the images.
    """
    scores, known = fit.name_scores, fit.read_words
    listed = scores.names if scores else ()
    wanted = [name for name in names if name not in listed]
    if not model.gave_the_features or len(wanted) > MOST_ADDED:
        wanted = []
    if scores and not scores.logits.size and scores.given[1:]:
        wanted += [*scores.given, ANY_WORD]
    if not (new := [name for name in dict.fromkeys(wanted) if name not in known]):
        return known
    if ANY_WORD not in new:
        return {**known, **model.logits_of(new, fit)}
    texts = [name for name in wanted if name != ANY_WORD]
    logits = score_names(texts, model.of_images(fit.images, fit.features), model).logits
    return {**dict(zip([*texts, ANY_WORD], logits.T, strict=True)), **known}


def with_words(fit: Fit, words: Mapping[str, Points]) -> Fit:
    """Give a fit these logits. Its listed names count if they are among them, and two or more."""
    scores = fit.name_scores
    if scores and not scores.logits.size:
        names = {
            text: name
            for text, name in zip(scores.given, scores.names, strict=True)
            if text in words
        }
        scores = None
        if len(names) > 1 and ANY_WORD in words:
            logits = np.column_stack([words[text] for text in [*names, ANY_WORD]])
            scores = NameScores(list(names), list(names.values()), logits)
        fit = replace(fit, parameters=fit.parameters | {"classes": scores and scores.given})
    return replace(fit, name_scores=scores, read_words=words)


def in_doubt(scores: NameScores, estimated: NDArray[np.bool_]) -> list[int]:
    """List the estimated pictures whose best name leads the next by little, the closest first."""
    best = np.sort(scores.logits[:, :-1], axis=1)[:, -2:]
    leads = np.where(estimated, best[:, -1] - best[:, 0], np.inf)
    return np.argsort(leads, kind="stable")[: (leads < CLEAR_LEAD).sum()].tolist()


def suggest_words(
    vectors: Points, clusters: Indices, count: int, model: WordModel
) -> list[list[str]]:
    """For each cluster, the words that suit it well, and better than they suit the folder."""
    words, sizes = vocabulary(), np.bincount(clusters, minlength=count)
    sums = np.stack([vectors[clusters == cluster].sum(0) for cluster in range(count)])
    centres = sums / sizes.clip(1)[:, None] - SUGGESTION_CENTRING * vectors.mean(0)
    best = np.argsort(-centres @ model.of_names(words, CAPTIONS[:1]).T)[:, :SUGGESTED]
    return [[words[place] for place in row if size] for row, size in zip(best, sizes, strict=True)]


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
