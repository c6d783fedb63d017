"""Turns arguments into plain data, which a config or a checkpoint can hold."""

import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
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
        entry = _stored(value, hint_of(kind, name))
        is_default = name in defaults and value is defaults[name]
        supplied_again = is_default and (_holds_marker(entry) or name.startswith("_"))
        if name != but and not supplied_again:
            stored[name] = entry
    return stored


def hint_of(kind: type, name: str) -> Any:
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
