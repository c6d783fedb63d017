"""Writes, reads and describes `results.json`, and checks a run's other files against it."""

import hashlib
import json
import os
import platform
import re
import zipfile
import zlib
from collections.abc import Mapping
from importlib import metadata
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from clustering.clusterer import Clusterer
from clustering.novelty import Novelty
from clustering.protocol import NamedClusters
from clustering.storage import save_clusters, settings
from uvl.training.run_files.folder import FORMAT_VERSION, RunFolder, replacing, write_arrays

PACKAGES = (
    "unsupervised-visual-learning",
    "torch",
    "torchvision",
    "pytorch-lightning",
    "torchmetrics",
    "scikit-learn",
    "numba",
    "numpy",
)


def environment(device: torch.device, devices: int) -> dict[str, Any]:
    installed = (found for name in PACKAGES for found in metadata.distributions(name=name))
    cpu_info = Path("/proc/cpuinfo")
    cpu = re.search(r"model name\s*: (.*)", cpu_info.read_text()) if cpu_info.exists() else None
    accelerator = torch.cuda.get_device_name(device) if device.type == "cuda" else device.type
    return {
        "versions": {"python": platform.python_version()} | {p.name: p.version for p in installed},
        "hardware": {
            "cpu": cpu[1] if cpu else platform.machine(),
            "cores": os.cpu_count(),
            "threads": torch.get_num_threads(),
            "accelerator": accelerator,
            "devices": devices,
        },
    }


def finish_run(
    folder: RunFolder, results: dict[str, Any], clusters: NamedClusters, novelty: Novelty | None
) -> None:
    """Write the clusterer, and last `results.json`, which marks the run as finished."""
    save_clusters(clusters, folder.clusterer)
    if novelty:
        write_arrays(folder.novelty, vars(novelty))
    write(folder, results)


def write(folder: RunFolder, results: dict[str, Any]) -> None:
    with replacing(folder.results) as staged:
        staged.write_text(json.dumps({"format_version": FORMAT_VERSION} | results, indent=2) + "\n")


def read(folder: RunFolder) -> dict[str, Any]:
    if not folder.results.is_file():
        if folder.config.exists():
            raise FileNotFoundError(
                f"the run in {folder.path} is not finished; wait for it, or continue it with "
                "--ckpt_path last"
            )
        inner = next(folder.path.glob(f"*/{folder.results.name}"), None)
        hint = f"try {inner.parent}" if inner else "give the folder that training wrote"
        raise FileNotFoundError(f"{folder.path} holds no run; {hint}")
    try:
        results = json.loads(folder.results.read_bytes())
        version = results["format_version"]
    except (ValueError, LookupError, TypeError) as error:
        raise ValueError(f"{folder.results} is damaged, or not from this project") from error
    if version > FORMAT_VERSION:
        raise ValueError(f"{folder.path} was written by a newer release; upgrade to read it")
    return results


def describe_accuracy(results: dict[str, Any]) -> str:
    labelled = results["dataset_details"].get("labelled", results["n_test"])
    which = f", of the {labelled:,} labelled images" if labelled < results["n_test"] else ""
    return "{accuracy:.4f} ({assignment}, {clusters} clusters{})".format(which, **results)


def describe_test(results: dict[str, Any]) -> str:
    which = results["dataset_details"].get("test_images")
    return f"{results['n_test']:,} " + (f"images ({which})" if which else "test images")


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
