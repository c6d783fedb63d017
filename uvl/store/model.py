"""A `Model` on disk, as a run folder."""

import shutil
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import yaml

from clustering.novelty import Novelty
from clustering.protocol import NamedClusters
from clustering.space import Space
from clustering.storage import load_clusters
from lightning_modules.shared.encoder import Encoder
from lightning_modules.shared.plain import OWN_MODULE
from uvl.exports.onnx import write_onnx
from uvl.features.network import RECORD_KEYS, Device, Network
from uvl.labelling.voting import NeighbourClassifier
from uvl.model import OWN_FEATURES, Model
from uvl.store.migrations import current_classifier
from uvl.training.run_files import record as results
from uvl.training.run_files.folder import RunFolder, read_arrays, write_arrays


def read_model(
    path: str | Path, device: Device = "cpu", objects: Mapping[str, Any] | None = None
) -> Model:
    """Open a finished run or a sorted folder. The network is built when it is first used."""
    folder = RunFolder(Path(path).expanduser().absolute())
    if not folder.path.exists():
        raise FileNotFoundError(f"{folder.path} holds no run or result, since it does not exist")
    record, network = results.read(folder), None
    if record["method"] != OWN_FEATURES:
        if "preparation" not in record:
            raise ValueError(
                f"{folder.path} does not say how its images were prepared; score it again with "
                f"--config {folder.config} --ckpt_path {folder.checkpoint} --evaluate_only true"
            )
        own = {key: record[key] for key in RECORD_KEYS if key in record}
        build = partial(_build_method, folder, record, objects or {})
        config = folder.config.read_text("utf-8-sig")
        network = Network(config, own, build=build, checkpoint=folder.checkpoint, device=device)
    clusters = _read_clusters(folder.clusterer)
    results.refuse_other_clusterer(folder, record, clusters.clusterer)
    novelty = Novelty(**read_arrays(folder.novelty)) if folder.novelty.exists() else None
    classifier = _read_classifier(folder.classifier) if folder.classifier.exists() else None
    return Model(network, clusters, record, novelty, classifier, folder)


def write_model(folder: RunFolder, model: Model, record: dict[str, Any]) -> None:
    """Write the run's files. `record` becomes `results.json`, which is the last of them."""
    if network := model.network:
        config = yaml.safe_load(network.config) | {"clusters": model.clusterer.clusters}
        folder.config.write_text(yaml.safe_dump(config, sort_keys=False), encoding="utf-8")
        record = record | _write_weights(folder.checkpoint, network)
    if model.classifier:
        arrays = vars(model.classifier).copy()
        write_arrays(folder.classifier, vars(arrays.pop("space")) | arrays)
    digests = record.get("digests", {}) | {"clusterer": results.digest_of(model.clusterer.fitted)}
    results.finish_run(folder, record | {"digests": digests}, model.clusters, model.novelty)


def write_labeller(path: Path, model: Model) -> None:
    """Write the network and the classifier as one ONNX file."""
    classifier, network = model.require_classifier(), model.require_network()
    write_onnx(path, Encoder(network.method, network.preparation), network.preparation, classifier)


def _write_weights(path: Path, network: Network) -> dict[str, Any]:
    """Store the weights, unless the network's name finds them. Returns the record's entries."""
    stored = network.checkpoint
    if network.built is None and "digests" in network.record:
        if stored and (network.record["steps"] or stored.exists()):
            path.parent.mkdir()
            shutil.copyfile(stored, path)
        return {}
    from uvl.training.checkpoints.files import save_weights  # it loads Lightning

    method = network.method
    by_name = method.pretrained_identity and OWN_MODULE not in network.config
    if method.learns or (method.state_dict() and not by_name):
        pixels = network.preparation
        rules = {"levels": "type" if pixels.levels is None else "data", "edition": pixels.edition}
        save_weights(path, method, network.record["steps"], rules)
    weights = results.digest_of(method.state_dict())
    return {"digests": {"weights": weights}, "pretrained": method.pretrained_identity}


def _build_method(folder: RunFolder, record: dict[str, Any], objects: Mapping[str, Any]) -> Any:
    from uvl.training.stored_method import stored_method  # it loads Lightning

    return stored_method(folder, record, objects)


def _read_classifier(path: Path) -> NeighbourClassifier:
    arrays = current_classifier(read_arrays(path))
    votes = arrays["names"].tolist(), arrays["numbers"], arrays["probabilities"]
    return NeighbourClassifier(Space.of(arrays), arrays["points"], *votes)


def _read_clusters(path: Path) -> NamedClusters:
    remedy = "copy it again, or score the checkpoint anew with --evaluate_only true"
    if not path.is_file():
        raise FileNotFoundError(f"there is no clusterer {path}; {remedy}")
    if not results.is_damaged(path):
        with suppress(KeyError):
            return load_clusters(path)
    raise ValueError(f"{path} is truncated or damaged, or holds no clusterer; {remedy}")
