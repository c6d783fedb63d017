"""Whether a run's checkpoint and clusterer are whole, and are that run's own.

`results.json` holds a digest of each. One from release 0.1.0 has only their steps and settings.
"""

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
    """By the checksums of a zip archive. `torch.save` writes them, but `torch.load` reads none."""
    try:
        with zipfile.ZipFile(path) as archive:
            has_checksums = any(member.CRC for member in archive.infolist())
            return has_checksums and archive.testzip() is not None
    except (zipfile.BadZipFile, zlib.error, EOFError, ValueError, NotImplementedError):
        return True


def digest_of(tensors: Mapping[str, Tensor]) -> str:
    """Of the values in float32, to which loading turns the weights of any precision."""
    digest = hashlib.sha256()
    for name in sorted(tensors):
        digest.update(tensors[name].detach().cpu().float().numpy().tobytes())
    return digest.hexdigest()


def digests(weights: Mapping[str, Tensor], clusterer: Clusterer) -> dict[str, str]:
    return {"weights": digest_of(weights), "clusterer": digest_of(clusterer.fitted)}


def refuse_other_weights(
    folder: RunFolder, results: dict[str, Any], checkpoint: dict[str, Any]
) -> None:
    if "digests" in results:
        own = digest_of(checkpoint["state_dict"]) == results["digests"]["weights"]
    else:
        own = checkpoint["global_step"] == results["steps"]
    if not own:
        raise _not_its_own(folder.checkpoint, folder)


def refuse_other_clusterer(
    folder: RunFolder, results: dict[str, Any], clusterer: Clusterer
) -> None:
    recorded = results["evaluations"][results["clusterer"]]
    own = clusterer.name == results["clusterer"] and all(
        recorded.get(name, value) == value for name, value in settings(clusterer).items()
    )
    if "digests" in results:
        own = own and digest_of(clusterer.fitted) == results["digests"]["clusterer"]
    if not own:
        raise _not_its_own(folder.clusterer, folder)


def _not_its_own(path: Path, folder: RunFolder) -> ValueError:
    return ValueError(
        f"{path} does not belong to the run in {folder.path}; it is another run's, or was "
        "changed. Put the run's own file back, or train again"
    )
