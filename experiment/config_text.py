"""The `config.yaml` of a run that was assembled in Python."""

from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any

import numpy as np
import yaml
from torch import nn

from clustering import storage
from clustering.clusterer import Clusterer
from datamodules.images import ImageDataModule
from experiment.settings import RunSettings
from lightning_modules.method import Method

# Stands for a backbone that was given as an object, which only its owner can build again.
OWN_MODULE = "<your module>"
FLAGS = "clusters", "save_minutes", "save_each_epoch", "compile", "cuda_graph", "tf32"


class _NotPlain(TypeError):
    pass


def config_text(method: Method, data: ImageDataModule, settings: RunSettings) -> str:
    """What YAML cannot hold, such as a logger or images in memory, is left out."""
    arguments = {k: v for k, v in method.init_arguments.items() if k != "image_shape"}
    config = {
        "seed_everything": settings.seed,
        "model": _class_entry(method, plain_entries(arguments)),
        "evaluation": _plain(settings.evaluation),
        "trainer": plain_entries(settings.trainer),
        **{name: _plain(getattr(settings, name)) for name in FLAGS},
    }
    if len(stored := plain_entries(data.init_arguments)) == len(data.init_arguments):
        if stored.get("root"):
            stored["root"] = str(Path(stored["root"]).expanduser().resolve())
        config["data"] = _class_entry(data, stored)
    return yaml.safe_dump(config, sort_keys=False)


def _class_entry(instance: object, arguments: Mapping[str, Any]) -> dict[str, Any]:
    kind = type(instance)
    return {"class_path": f"{kind.__module__}.{kind.__qualname__}", "init_args": arguments}


def plain_entries(entries: Mapping[str, Any]) -> dict[str, Any]:
    plain = {}
    for name, value in entries.items():
        try:
            plain[name] = _plain(value)
        except _NotPlain:
            continue
    return plain


def _plain(value: Any) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, Path):
        return str(value)
    if isinstance(value, nn.Module):
        return OWN_MODULE
    if isinstance(value, Clusterer):
        return _class_entry(value, _plain(storage.settings(value)))
    if isinstance(value, list | tuple):
        return [_plain(each) for each in value]
    if isinstance(value, Mapping):
        return {name: _plain(each) for name, each in value.items()}
    if is_dataclass(value):
        return {each.name: _plain(getattr(value, each.name)) for each in fields(value)}
    raise _NotPlain
