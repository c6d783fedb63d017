"""The `config.yaml` of a run that was assembled in Python."""

import sys
from collections.abc import Callable, Mapping
from dataclasses import fields, is_dataclass
from enum import Enum
from inspect import Parameter
from pathlib import Path
from typing import Any, get_args, get_origin

import numpy as np
import yaml
from torch import nn

from clustering import storage
from clustering.clusterer import Clusterer
from datamodules.arguments import RemembersArguments, defaults_of, parameter_of
from datamodules.images import ImageDataModule
from experiment.settings import RunSettings
from lightning_modules.method import Method

# A marker stands for an object that YAML cannot hold, and only its owner can build again.
OWN_MODULE, OWN_OBJECT = "<your module>", "<your object>"
FLAGS = "clusters", "save_minutes", "save_each_epoch", "compile", "cuda_graph", "tf32"


class _NotPlain(TypeError):
    pass


def config_text(
    method: Method, data: ImageDataModule | dict[str, Any], settings: RunSettings
) -> str:
    """Of the trainer's arguments, one that YAML cannot hold, such as a logger, is left out.

    `data` may be its section of the config already.
    """
    config = {
        "seed_everything": settings.seed,
        "model": _class_entry(method, _arguments(method, but="image_shape")),
        "data": data if isinstance(data, dict) else _data_entry(data),
        "evaluation": _plain(settings.evaluation),
        "trainer": plain_entries(settings.trainer),
        **{name: _plain(getattr(settings, name)) for name in FLAGS},
    }
    return yaml.safe_dump(config, sort_keys=False)


def marked(arguments: Mapping[str, Any]) -> list[str]:
    """The names of the arguments that are markers, or hold one."""
    return [name for name, value in arguments.items() if _holds_marker(value)]


def _data_entry(data: ImageDataModule) -> dict[str, Any]:
    arguments = _arguments(data, but="progress")
    if arguments.get("root") not in (None, "", OWN_OBJECT):
        arguments["root"] = str(Path(arguments["root"]).expanduser().resolve())
    return _class_entry(data, arguments)


def _holds_marker(value: Any) -> bool:
    if isinstance(value, Mapping | list):
        return any(map(_holds_marker, value.values() if isinstance(value, Mapping) else value))
    return isinstance(value, str) and value in (OWN_MODULE, OWN_OBJECT)


def _arguments(instance: RemembersArguments, but: str) -> dict[str, Any]:
    kind, stored = type(instance), {}
    defaults = defaults_of(kind)
    for name, value in instance.init_arguments.items():
        if name == but:
            continue
        parameter = parameter_of(kind, name)
        hint = parameter.annotation if parameter else Any
        stored[name] = _stored(value, hint)
        is_default = name in defaults and value is defaults[name]
        if is_default and (_holds_marker(stored[name]) or name.startswith("_")):
            del stored[name]  # the class supplies it again
    return stored


def _stored(value: Any, hint: Any) -> Any:
    """The parser makes an object of an import path or of a mapping only if a type asks for it."""
    kinds = [get_origin(each) or each for each in (hint, *get_args(hint))]
    if (type in kinds or Callable in kinds) and (path := _import_path(value)):
        return path
    if is_dataclass(value) and hint in (Any, Parameter.empty):
        return OWN_OBJECT
    try:
        return _plain(value)
    except _NotPlain:
        return OWN_OBJECT


def _import_path(value: Any) -> str | None:
    """Of a class or a function that another program could import."""
    module = getattr(value, "__module__", None)
    name = getattr(value, "__name__", "")
    if module != "__main__" and getattr(sys.modules.get(module or ""), name, ...) is value:
        return f"{module}.{name}"
    return None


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
    if isinstance(value, Enum):
        return value.name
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
    if is_dataclass(value) and not isinstance(value, type):
        return {each.name: _plain(getattr(value, each.name)) for each in fields(value)}
    raise _NotPlain
