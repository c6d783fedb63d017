"""All that a sorter needs to sort new images."""

from dataclasses import dataclass
from typing import Any

from sklearn.exceptions import NotFittedError

from clustering.clusterer import Clusterer
from clustering.novelty import Novelty
from clustering.protocol import NamedClusters
from datamodules.preparation.levels import Levels
from uvl.features.network import Network
from uvl.labelling.voting import NeighbourClassifier
from uvl.training.run_files.folder import RunFolder

OWN_FEATURES = "own-features"  # the method of a sorter that was given its features
FIRST_OF = "first_result_of"  # in the record of a first result: how many images the whole has


@dataclass(frozen=True)
class Model:
    """A network, a fitted clusterer, and a classifier if there are classes."""

    network: Network | None  # None if the features were given
    clusters: NamedClusters
    record: dict[str, Any]  # what `results.json` holds
    novelty: Novelty | None = None
    classifier: NeighbourClassifier | None = None
    folder: RunFolder | None = None  # that it was opened from

    @property
    def clusterer(self) -> Clusterer:
        return self.clusters.clusterer

    @property
    def levels(self) -> tuple[Levels, ...] | None:
        """The black and white by which deep pictures are shown."""
        return self.network.preparation.levels if self.network else ()

    def require_network(self) -> Network:
        if self.network is None:
            raise NotFittedError(
                "this sorter was fitted on your own features, so it needs those of new images too; "
                "give those of all the images, as --embeddings"
            )
        if self.record.get("dataset") == "embeddings":
            raise NotFittedError(
                "this run was trained on features, and cannot take images; to sort with its "
                "method, give the config as --head"
            )
        return self.network

    def require_classifier(self) -> NeighbourClassifier:
        if self.classifier is None:
            raise ValueError("this sorter has no answers yet, so no classes; call teach first")
        return self.classifier
