"""Arguments as plain numbers, text, lists and mappings, which a config or a checkpoint can hold."""

import sys
from collections.abc import Callable, Mapping
from dataclasses import fields, is_dataclass
from enum import Enum
from inspect import Parameter
from pathlib import Path
from typing import Annotated, Any, get_args, get_origin

import numpy as np
from torch import nn

from clustering import storage
from clustering.clusterer import Clusterer
from datamodules.arguments import RemembersArguments, defaults_of, parameter_of

# A marker stands for an object that YAML cannot hold, and only its owner can build again.
OWN_MODULE, OWN_OBJECT = "<your module>", "<your object>"


class _NotPlain(TypeError):
    pass


def marked(arguments: Mapping[str, Any]) -> list[str]:
    """The names of the arguments that are markers, or hold one."""
    return [name for name, value in arguments.items() if _holds_marker(value)]


def _holds_marker(value: Any) -> bool:
    if isinstance(value, Mapping | list):
        return any(map(_holds_marker, value.values() if isinstance(value, Mapping) else value))
    return isinstance(value, str) and value in (OWN_MODULE, OWN_OBJECT)


def plain_arguments(instance: RemembersArguments, but: str = "") -> dict[str, Any]:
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


def kinds_in(hint: Any) -> list[Any]:
    """List the types that a hint allows or contains, without their parameters or their range."""
    hint = hint.__origin__ if get_origin(hint) is Annotated else hint
    return [get_origin(kind) or kind for kind in (hint, *get_args(hint))]


def _stored(value: Any, hint: Any) -> Any:
    """The parser makes an object of an import path or of a mapping only if a type asks for it."""
    kinds = kinds_in(hint)
    if (type in kinds or Callable in kinds) and (path := _import_path(value)):
        return path
    if is_dataclass(value) and hint in (Any, Parameter.empty):
        return OWN_OBJECT
    try:
        return plain(value)
    except _NotPlain:
        return OWN_OBJECT


def _import_path(value: Any) -> str | None:
    """Of a class or a function that another program could import."""
    module = getattr(value, "__module__", None)
    name = getattr(value, "__name__", "")
    if module != "__main__" and getattr(sys.modules.get(module or ""), name, ...) is value:
        return f"{module}.{name}"
    return None


def class_entry(instance: object, arguments: Mapping[str, Any]) -> dict[str, Any]:
    kind = type(instance)
    return {"class_path": f"{kind.__module__}.{kind.__qualname__}", "init_args": arguments}


def plain_entries(entries: Mapping[str, Any]) -> dict[str, Any]:
    kept = {}
    for name, value in entries.items():
        try:
            kept[name] = plain(value)
        except _NotPlain:
            continue
    return kept


def plain(value: Any) -> Any:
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
        return [plain(each) for each in value]
    if isinstance(value, Mapping):
        return {name: plain(each) for name, each in value.items()}
    if is_dataclass(value) and not isinstance(value, type):
        return {each.name: plain(getattr(value, each.name)) for each in fields(value)}
    raise _NotPlain
