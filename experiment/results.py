"""What a finished run reports: `results.json`, the test clusters, and the table on the screen."""

import json
import os
import platform
import re
import shlex
from importlib import metadata
from pathlib import Path
from typing import Any

import torch

from callbacks.evaluation import Evaluation
from clustering.storage import save_clusters, settings
from experiment.run_folder import RunFolder, replacing

FORMAT_VERSION = 1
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


def scores(val: Evaluation, test: Evaluation) -> dict[str, Any]:
    return {
        "accuracy": test.accuracy,
        "clusters": test.fitted[0].clusterer.clusters,
        "assignment": test.assignment,
        "clusterer": test.fitted[0].clusterer.name,
        "val_accuracy": val.accuracy,
        "evaluations": {
            named.clusterer.name: settings(named.clusterer)
            | tested.scores
            | {"val": validated.scores}
            for named, tested, validated in zip(test.fitted, test.scored, val.scored, strict=True)
        },
        "supervised": test.supervised | {"val": val.supervised} if test.supervised else {},
    }


def environment(device: torch.device, devices: int) -> dict[str, Any]:
    installed = (each for name in PACKAGES for each in metadata.distributions(name=name))
    cpu_info = Path("/proc/cpuinfo")
    cpu = re.search(r"model name\s*: (.*)", cpu_info.read_text()) if cpu_info.exists() else None
    return {
        "versions": {"python": platform.python_version()} | {p.name: p.version for p in installed},
        "hardware": {
            "cpu": cpu[1] if cpu else platform.machine(),
            "cores": os.cpu_count(),
            "threads": torch.get_num_threads(),
            "accelerator": torch.cuda.get_device_name(device)
            if device.type == "cuda"
            else device.type,
            "devices": devices,
        },
    }


def write(folder: RunFolder, results: dict[str, Any], test: Evaluation) -> None:
    save_clusters(test.fitted[0], folder.clusterer)
    rows = (
        f"{index},{cluster}\n" for index, cluster in enumerate(test.scored[0].clusters.tolist())
    )
    folder.test_clusters.write_text("index,cluster\n" + "".join(rows))
    with replacing(folder.results) as staged:
        staged.write_text(json.dumps({"format_version": FORMAT_VERSION} | results, indent=2) + "\n")


def summary(folder: RunFolder, results: dict[str, Any]) -> str:
    columns = {
        "matched": "matched_accuracy",
        "majority": "majority_accuracy",
        "NMI": "nmi",
        "ARI": "ari",
    }
    details = ", ".join(
        f"{name} {('on' if value else 'off') if isinstance(value, bool) else value}"
        for name, value in results["method_details"].items()
    )
    lines = [
        f"\n{results['method']}{f' ({details})' if details else ''} on {results['dataset']}, "
        f"{results['n_test']:,} test images, {results['wall_seconds']:.0f} s\n",
        f"  {'clusterer':<12}{'clusters':>9}" + "".join(f"{title:>10}" for title in columns),
    ]
    for name, scored in results["evaluations"].items():
        cells = "".join(f"{scored[key]:>10.4f}" for key in columns.values())
        lines.append(f"  {name:<12}{scored['clusters']:>9}{cells}")
    for name, score in results["supervised"].items():
        if name != "val":
            lines.append(f"  {name} {score:.4f} (trained on labels)")
    lines += [
        "\nAccuracy {accuracy:.4f} ({assignment}, {clusters} clusters)".format(**results),
        f"Results are in {folder.path}. For curves and pictures:",
        f"  tensorboard --logdir {shlex.quote(str(folder.path))}",
    ]
    return "\n".join(lines)
