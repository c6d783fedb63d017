"""Turns arguments into plain data, which a config or a checkpoint can hold, and back again."""

import importlib
import json
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import fields, is_dataclass
from enum import Enum
from functools import partial
from inspect import Parameter
from pathlib import Path
from typing import IO, Annotated, Any, get_args, get_origin

import numpy as np
import torch
import yaml
from lightning_fabric.utilities.cloud_io import get_filesystem
from torch import nn

from clustering import storage
from clustering.clusterer import Clusterer
from datamodules.arguments import RemembersArguments, defaults_of, parameter_of

# A marker stands for an object that YAML cannot hold, and only its owner can build again.
OWN_MODULE, OWN_OBJECT = "<your module>", "<your object>"

CHECKPOINT_KEY = "method_arguments"


class _NotPlain(TypeError):
    """The value has no form as plain data."""


def marked(arguments: Mapping[str, Any]) -> list[str]:
    """List the names of the arguments that are markers, or hold one."""
    return [name for name, value in arguments.items() if _holds_marker(value)]


def _holds_marker(value: Any) -> bool:
    if isinstance(value, Mapping | list):
        return any(map(_holds_marker, value.values() if isinstance(value, Mapping) else value))
    return isinstance(value, str) and value in (OWN_MODULE, OWN_OBJECT)


def plain_arguments(instance: RemembersArguments, but: str = "") -> dict[str, Any]:
    """Return the arguments that built an object as plain data, without the one named `but`."""
    kind, stored = type(instance), {}
    defaults = defaults_of(kind)
    for name, value in instance.init_arguments.items():
        entry = _stored(value, _hint_of(kind, name))
        is_default = name in defaults and value is defaults[name]
        supplied_again = is_default and (_holds_marker(entry) or name.startswith("_"))
        if name != but and not supplied_again:
            stored[name] = entry
    return stored


def _hint_of(kind: type, name: str) -> Any:
    return getattr(parameter_of(kind, name), "annotation", Any)


def kinds_in(hint: Any) -> list[Any]:
    """List the types that a hint allows or contains, without their parameters or their range."""
    hint = hint.__origin__ if get_origin(hint) is Annotated else hint
    return [get_origin(kind) or kind for kind in (hint, *get_args(hint))]


def _stored(value: Any, hint: Any) -> Any:
    """Turn one argument into plain data, or into a marker if it could not be built again.

    The parser makes an object of an import path or of a mapping only if the type asks for it.
    """
    kinds = kinds_in(hint)
    if (type in kinds or Callable in kinds) and (path := _import_path(value)):
        return path
    if is_dataclass(value) and not isinstance(value, Clusterer) and hint in (Any, Parameter.empty):
        return OWN_OBJECT
    try:
        return plain(value)
    except _NotPlain:
        return OWN_OBJECT


def _import_path(value: Any) -> str | None:
    """Return the path of a class or a function, if another program could import it."""
    module = getattr(value, "__module__", None)
    name = getattr(value, "__name__", "")
    if module != "__main__" and getattr(sys.modules.get(module or ""), name, ...) is value:
        return f"{module}.{name}"
    return None


def class_entry(instance: object, arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Describe an object as a config does, by its `class_path` and `init_args`."""
    kind = type(instance)
    return {"class_path": f"{kind.__module__}.{kind.__qualname__}", "init_args": arguments}


def plain_entries(entries: Mapping[str, Any]) -> dict[str, Any]:
    """Turn a mapping's values into plain data, and leave out those that cannot be."""
    kept = {}
    for name, value in entries.items():
        with suppress(_NotPlain):
            kept[name] = plain(value)
    return kept


def plain(value: Any) -> Any:
    """Turn a value into numbers, text, lists and mappings, or raise a TypeError."""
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
        return class_entry(value, plain(storage.settings(value)))
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, Mapping):
        return {name: plain(item) for name, item in value.items()}
    if is_dataclass(value) and not isinstance(value, type):
        return {field.name: plain(getattr(value, field.name)) for field in fields(value)}
    raise _NotPlain


def peek_at_checkpoint(source: str | Path | IO[bytes], weights_only: bool | None) -> dict[str, Any]:
    """Load a checkpoint on the CPU. An open file is left at the position that it had."""
    load = partial(torch.load, map_location="cpu", weights_only=weights_only)
    if isinstance(source, str | Path):
        with get_filesystem(source).open(str(source), "rb") as file:
            return load(file)
    start = source.tell()
    checkpoint = load(source)
    source.seek(start)
    return checkpoint


def stored_arguments(
    kind: type, checkpoint: Mapping[str, Any], path: object, given: Mapping[str, Any]
) -> dict[str, Any]:
    """Return a checkpoint's arguments that are not `given`, as the objects that `kind` takes."""
    stored = checkpoint.get(CHECKPOINT_KEY) or _of_run_folder(path)
    if stored is None or "hyper_parameters" in checkpoint:  # Lightning's own way then holds
        return {}
    if stored["class"] != kind.__name__:
        if "image_shape" in given:  # the caller builds it, as for a subclass or a renamed class
            return {}
        raise ValueError(f"{path} holds {stored['class']}, not {kind.__name__}")
    wanted = {name: value for name, value in stored["init_args"].items() if name not in given}
    if lacking := marked(wanted):
        raise ValueError(
            f"{path} was trained with an object as {lacking[0]}, which a checkpoint cannot hold; "
            f"pass {lacking[0]}=... too"
        )
    return revived_arguments(kind, wanted)


def revived_arguments(kind: type, stored: Mapping[str, Any]) -> dict[str, Any]:
    """Turn plain arguments back into the objects that `kind` takes."""
    return {name: _revived(value, _hint_of(kind, name)) for name, value in stored.items()}


def imported(path: str, base: type | None = None) -> Any:
    """Find the object that a stored file names by its path.

    The file may be a stranger's, so only our own modules are imported for it.
    """
    module, _, name = path.rpartition(".")
    if module.partition(".")[0] == __name__.partition(".")[0]:
        importlib.import_module(module)
    found = vars(sys.modules[module]).get(name) if module in sys.modules else None
    if found is None:
        raise ImportError(
            f"it names {path}, which is not imported. If you trust that code, import {module} "
            f"before loading, or give a command --import {module}"
        )
    if base and not (isinstance(found, type) and issubclass(found, base)):
        raise TypeError(f"it names {path}, which is no {base.__name__}")
    return found


def _of_run_folder(path: object) -> dict[str, Any] | None:
    """Read the arguments from the run's folder, for a checkpoint that holds none (0.1.0)."""
    if not isinstance(path, str | Path):
        return None
    folder = Path(path).absolute().parent.parent
    config, results = folder / "config.yaml", folder / "results.json"
    if not (config.is_file() and results.is_file()):
        return None
    model = yaml.safe_load(config.read_bytes())["model"]
    shape = json.loads(results.read_bytes())["preparation"]["shape"]
    arguments = model.get("init_args", {}) | {"image_shape": shape}
    return {"class": model["class_path"].rpartition(".")[2], "init_args": arguments}


def _revived(value: Any, hint: Any) -> Any:
    kinds = kinds_in(hint)
    classes = [kind for kind in kinds if isinstance(kind, type) and kind not in (Any, object)]
    if isinstance(value, Mapping) and "class_path" in value:
        named = imported(value["class_path"], object)
        if not issubclass(named, tuple(classes)):
            raise TypeError(f"it names {value['class_path']} where that does not belong")
        return named(**revived_arguments(named, value.get("init_args", {})))
    if isinstance(value, Mapping) and (group := next(filter(is_dataclass, classes), None)):
        return group(**revived_arguments(group, value))
    if isinstance(value, list):
        items = [_revived(item, Any if tuple in kinds else hint) for item in value]
        return tuple(items) if tuple in kinds else items
    if not isinstance(value, str) or str in kinds:
        return value
    if type in kinds or Callable in kinds:
        return imported(value, object if type in kinds else None)
    choices = next((kind for kind in classes if issubclass(kind, Enum)), None)
    return choices[value] if choices else Path(value) if Path in kinds else value
