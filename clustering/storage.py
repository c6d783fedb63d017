"""Saves and loads a fitted clusterer as one `.npz` file, which loads without running any code."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from clustering.clusterer import Clusterer
from clustering.diffusion import Diffusion
from clustering.gmm import GMM
from clustering.graph import GraphComponents
from clustering.kmeans import KMeans
from clustering.linear_head import LinearHead
from clustering.protocol import NamedClusters

FORMAT_VERSION = 1
_OURS = KMeans, GMM, LinearHead, GraphComponents, Diffusion


def settings(clusterer: Clusterer) -> dict[str, Any]:
    """Return the arguments that would build this clusterer again."""
    try:
        return clusterer.get_params()
    except AttributeError as error:
        raise ValueError(
            f"{type(clusterer).__name__} must keep its argument {error.name} as self.{error.name}, "
            "so that it can be built again"
        ) from error


def with_count(clusterer: Clusterer, clusters: int) -> Clusterer:
    """Return an unfitted copy of the clusterer with another number of clusters."""
    return type(clusterer)(**settings(clusterer)).set_params(clusters=clusters)


def save_clusters(named: NamedClusters, path: Path) -> None:
    """Write a clusterer's settings, its tensors and its clusters' classes to `path`."""
    clusterer = named.clusterer
    header = {
        "format_version": FORMAT_VERSION,
        "kind": clusterer.kind,
        "settings": settings(clusterer),
    }
    if type(clusterer) not in _OURS:
        header["class"] = _full_name(type(clusterer))
    arrays: dict[str, Any] = {"header": json.dumps(header, default=_plain)}
    for group, tensors in ("fitted", clusterer.fitted), ("names", named.names):
        arrays |= {f"{group}.{name}": tensor.numpy(force=True) for name, tensor in tensors.items()}
    np.savez(path, **arrays)


def load_clusters(path: str | Path, kinds: Sequence[type[Clusterer]] = ()) -> NamedClusters:
    """Open a stored clusterer. The file imports nothing, so import a class of your own first.

    Args:
        path: The `clusterer.npz` of a run folder or a sorted folder.
        kinds: Clusterer classes of your own, which are found by name even if they have moved.

    Returns:
        The fitted `clusterer`, and in `names` the class of each cluster, (clusters,), under
        `matched` and under `majority`. A cluster with no class has -1.
    """
    with np.load(path) as arrays:
        header = json.loads(arrays["header"].item())
        if header["format_version"] > FORMAT_VERSION:
            raise ValueError(f"{path} was written by a newer release; upgrade to read it")
        groups: dict[str, dict[str, torch.Tensor]] = {"fitted": {}, "names": {}}
        for key in set(arrays) - {"header"}:
            group, name = key.split(".", 1)
            groups[group][name] = torch.from_numpy(arrays[key])
    clusterer = _class_of(path, header, kinds)(**header["settings"])
    clusterer.fitted = groups["fitted"]
    return NamedClusters(clusterer, groups["names"])


def _class_of(
    path: str | Path, header: dict[str, Any], given: Sequence[type[Clusterer]]
) -> type[Clusterer]:
    kind, name = header["kind"], header.get("class")
    imported = list(_subclasses(Clusterer))
    if name is None:
        known: list[type[Clusterer]] = [*given, *_OURS, *imported]  # an abstract one has no kind
        found = [option for option in known if getattr(option, "kind", None) == kind]
    else:  # a class that is given may have moved, as from a notebook to a module
        found = [option for option in given if option.__name__ == name.rpartition(".")[2]]
        found += [option for option in imported if _full_name(option) == name]
    if not found:
        raise ValueError(
            f"{path} holds a clusterer of the class {name or kind}, which is not imported. If you "
            "trust that class, import it before loading, or give a command --import and its module"
        )
    return found[0]


def _subclasses(base: type[Any]) -> Iterator[type[Clusterer]]:
    """Yield all subclasses, newest first, since a notebook may define a class again."""
    for subclass in reversed(base.__subclasses__()):
        yield subclass
        yield from _subclasses(subclass)


def _full_name(of: type[Clusterer]) -> str:
    return f"{of.__module__}.{of.__qualname__}"


def _plain(setting: object) -> object:
    if isinstance(setting, np.generic):
        return setting.item()
    raise ValueError(
        f"a clusterer's setting cannot be a {type(setting).__name__}; only numbers, text, and "
        "lists and dictionaries of them are saved"
    )
