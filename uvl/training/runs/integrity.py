"""Checks that a run's checkpoint and clusterer are whole, and are the ones in its results."""

import hashlib
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from torch import Tensor

from clustering.clusterer import Clusterer
from clustering.storage import settings
from uvl.training.runs.folder import RunFolder


def is_damaged(path: Path) -> bool:
    """Whether a zip archive fails its checksums, which `torch.load` does not read."""
    try:
        with zipfile.ZipFile(path) as archive:
            has_checksums = any(member.CRC for member in archive.infolist())
            return has_checksums and archive.testzip() is not None
    except (zipfile.BadZipFile, zlib.error, EOFError, ValueError, NotImplementedError):
        return True


def digest_of(tensors: Mapping[str, Tensor]) -> str:
    """Hash the tensors' values in float32, to which loading turns weights of any precision."""
    digest = hashlib.sha256()
    for name in sorted(tensors):
        digest.update(tensors[name].detach().cpu().float().numpy().tobytes())
    return digest.hexdigest()


def digests(weights: Mapping[str, Tensor], clusterer: Clusterer) -> dict[str, str]:
    return {"weights": digest_of(weights), "clusterer": digest_of(clusterer.fitted)}


def refuse_other_weights(
    folder: RunFolder, results: dict[str, Any], checkpoint: dict[str, Any]
) -> None:
    found = {"steps": checkpoint["global_step"], "weights": digest_of(checkpoint["state_dict"])}
    _refuse_differences(found, results.get("digests", results), folder.checkpoint, folder)


def refuse_other_clusterer(
    folder: RunFolder, results: dict[str, Any], clusterer: Clusterer
) -> None:
    name = results["clusterer"]
    recorded = results["evaluations"][name] | results.get("digests", {}) | {"name": name}
    found = settings(clusterer) | {"name": clusterer.name, "clusterer": digest_of(clusterer.fitted)}
    _refuse_differences(found, recorded, folder.clusterer, folder)


def _refuse_differences(
    found: dict[str, Any], recorded: dict[str, Any], path: Path, folder: RunFolder
) -> None:
    """Raise if a fact that was `found` in the file at `path` is recorded otherwise."""
    if any(recorded.get(name, value) != value for name, value in found.items()):
        raise ValueError(
            f"{path} does not belong to the run in {folder.path}; it is another run's, or was "
            "changed. Put the run's own file back, or train again"
        )
