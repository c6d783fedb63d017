"""All that sorts new images, and the run folder that holds it."""

import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch
import yaml
from sklearn.exceptions import NotFittedError

from clustering.clusterer import Clusterer
from clustering.novelty import Novelty
from clustering.protocol import NamedClusters
from clustering.storage import load_clusters
from lightning_modules.shared.plain import OWN_MODULE
from uvl.features.network import RECORD_KEYS, Network
from uvl.labelling.namer import Namer
from uvl.training.runs import record as results
from uvl.training.runs.array_files import read_arrays, write_arrays
from uvl.training.runs.folder import RunFolder
from uvl.training.runs.integrity import digest_of, is_damaged, refuse_other_clusterer

if TYPE_CHECKING:
    from lightning_modules.method import Method

OWN_FEATURES = "own-features"  # the method of a sorter that was given its features


@dataclass
class Model:
    network: Network | None  # None if the features were given
    clusters: NamedClusters
    record: dict[str, Any]  # what `results.json` holds
    novelty: Novelty | None = None  # a run of release 0.1.0 has none
    namer: Namer | None = None  # if it was given answers
    folder: RunFolder | None = None  # that it was opened from

    @property
    def clusterer(self) -> Clusterer:
        return self.clusters.clusterer

    def require_network(self) -> Network:
        if self.network is None:
            raise NotFittedError(
                "this sorter was fitted on your own features, so it needs those of new images too"
            )
        if self.record.get("dataset") == "embeddings":
            raise NotFittedError(
                "this run was trained on features, and cannot take images; to sort with its "
                "method, give the config as --head"
            )
        return self.network

    @classmethod
    def open(
        cls,
        path: str | Path,
        device: str | torch.device | None = "cpu",
        objects: Mapping[str, Any] | None = None,
    ) -> "Model":
        """The network is built when it is first used."""
        folder = RunFolder(Path(path).expanduser().absolute())
        record, network = results.read(folder), None
        if record["method"] != OWN_FEATURES:
            if "preparation" not in record:
                raise ValueError(
                    f"{folder.path} does not say how its images were prepared; score it again with "
                    f"--config {folder.config} --ckpt_path {folder.checkpoint} --evaluate_only true"
                )
            own = {key: record[key] for key in RECORD_KEYS if key in record}
            build = partial(_method, folder, record, "cpu", objects or {})
            config = folder.config.read_text("utf-8-sig")
            network = Network(config, own, build=build, checkpoint=folder.checkpoint, device=device)
        clusters = _clusters(folder.clusterer)
        refuse_other_clusterer(folder, record, clusters.clusterer)
        novelty = Novelty(**read_arrays(folder.novelty)) if folder.novelty.exists() else None
        namer = Namer.of(read_arrays(folder.namer)) if folder.namer.exists() else None
        return cls(network, clusters, record, novelty, namer, folder)

    def write(self, folder: RunFolder, record: dict[str, Any]) -> None:
        """The run's files, of which `record` becomes the last."""
        digests = {"clusterer": digest_of(self.clusterer.fitted)}
        if self.network:
            config = yaml.safe_load(self.network.config) | {"clusters": self.clusterer.clusters}
            folder.config.write_text(yaml.safe_dump(config, sort_keys=False), encoding="utf-8")
            record = record | _write_weights(folder.checkpoint, self.network)
        if self.namer:
            write_arrays(folder.namer, self.namer.arrays())
        record = record | {"digests": record.get("digests", {}) | digests}
        results.finish_run(folder, record, self.clusters, self.novelty)


def _write_weights(path: Path, network: Network) -> dict[str, Any]:
    """And what the record must say of them. A frozen network's are found again by its name."""
    stored = network.checkpoint
    if network.built is None and "digests" in network.record:
        if stored and (network.record["steps"] or stored.exists()):
            path.parent.mkdir()
            shutil.copyfile(stored, path)
        return {}
    from uvl.training.checkpoints.files import save_weights

    method = network.method
    by_name = method.pretrained_identity and OWN_MODULE not in network.config
    if method.learns or (method.state_dict() and not by_name):
        pixels = network.preparation
        rules = {"levels": "type" if pixels.levels is None else "data", "edition": pixels.edition}
        save_weights(path, method, network.record["steps"], rules)
    weights = digest_of(method.state_dict())
    return {"digests": {"weights": weights}, "pretrained": method.pretrained_identity}


def _method(*arguments: Any) -> "Method":
    from uvl.training.runs.stored_method import stored_method

    return stored_method(*arguments)


def _clusters(path: Path) -> NamedClusters:
    remedy = "copy it again, or score the checkpoint anew with --evaluate_only true"
    if not path.is_file():
        raise FileNotFoundError(f"there is no clusterer {path}; {remedy}")
    if is_damaged(path):
        raise ValueError(f"{path} is truncated or damaged; {remedy}")
    try:
        return load_clusters(path)
    except KeyError as error:
        raise ValueError(f"{path} is damaged, or holds no clusterer; {remedy}") from error
