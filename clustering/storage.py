"""A fitted clusterer as one `.npz` file of arrays, which loads without running any code."""

import inspect
import json
from pathlib import Path
from typing import Any

import numpy as np
import torch

from clustering.clusterer import Clusterer
from clustering.gmm import GMM
from clustering.kmeans import KMeans
from clustering.linear_head import LinearHead
from clustering.protocol import NamedClusters

FORMAT_VERSION = 1
KINDS: dict[str, type[Clusterer]] = {kind.kind: kind for kind in (KMeans, GMM, LinearHead)}


def settings(clusterer: Clusterer) -> dict[str, Any]:
    """The arguments that would build this clusterer again."""
    return {
        name: getattr(clusterer, name) for name in inspect.signature(type(clusterer)).parameters
    }


def with_count(clusterer: Clusterer, clusters: int) -> Clusterer:
    """An unfitted copy with another number of clusters."""
    changed: dict[str, Any] = settings(clusterer) | {"clusters": clusters}
    return type(clusterer)(**changed)


def save_clusters(named: NamedClusters, path: Path) -> None:
    clusterer = named.clusterer
    header = {
        "format_version": FORMAT_VERSION,
        "kind": clusterer.kind,
        "settings": settings(clusterer),
    }
    arrays: dict[str, Any] = {"header": json.dumps(header)}
    for group, tensors in ("fitted", clusterer.fitted), ("names", named.names):
        arrays |= {f"{group}.{name}": tensor.cpu().numpy() for name, tensor in tensors.items()}
    np.savez(path, **arrays)


def load_clusters(path: str | Path) -> NamedClusters:
    with np.load(path) as arrays:
        header = json.loads(arrays["header"].item())
        if header["format_version"] > FORMAT_VERSION:
            raise ValueError(f"{path} was written by a newer release; upgrade to read it")
        groups: dict[str, dict[str, torch.Tensor]] = {"fitted": {}, "names": {}}
        for key in set(arrays) - {"header"}:
            group, name = key.split(".")
            groups[group][name] = torch.from_numpy(arrays[key])
    clusterer = KINDS[header["kind"]](**header["settings"])
    clusterer.fitted = groups["fitted"]
    return NamedClusters(clusterer, groups["names"])
