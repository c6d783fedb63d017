"""Explains a bad setting in one line that names its key, the cause and the remedy."""

import difflib
import re
import types
from argparse import ArgumentError
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import is_dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from jsonargparse import Namespace

from clustering.clusterer import Clusterer

CLASS_KEYS = "class_path", "init_args"
# How jsonargparse names a class that it cannot find, and the cause if it knows one.
MISSING_CLASS = re.compile(r"(?:given class_path '|path string: )([^\W\d][\w.]*)(?:':\s+(.+))?")
NAME_A_CLASS = "Give module.Class, of a module that is installed or in the working directory."
TYPE_NAMES = {
    bool: "true or false",
    int: "a whole number",
    float: "a number",
    str: "text",
    Path: "a path",
    dict: "`key: value` settings",
    Mapping: "`key: value` settings",
}


class SettingError(ArgumentError, TypeError, ValueError):
    """A bad setting. jsonargparse expects an ArgumentError of parsers, a TypeError of checks."""

    def __init__(self, key: str, complaint: str) -> None:
        """Join the key and the `complaint`, which starts with a space or a colon."""
        super().__init__(None, key + complaint if key else complaint.lstrip(": "))
        self.args = self.key, self.complaint = key, complaint

    def under(self, section: str) -> "SettingError":
        return SettingError(".".join(filter(None, [section, self.key])), self.complaint)


def causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__


def unknown_key(key: str, valid: Iterable[str]) -> SettingError:
    # A misspelt `init_args` arrives as the first part of an unknown argument.
    nearest = difflib.get_close_matches(key.split(".")[0], CLASS_KEYS, 1, 0.8)
    hint = _did_you_mean(key, nearest or valid, 0 if nearest else 0.6)
    hint = hint or "`uvl-train --print_config` lists the settings."
    return SettingError("", f": there is no setting {key}. {hint}")


def bad_value(key: str, hint: Any, value: Any, error: Exception) -> SettingError:
    """Explain why `value` does not suit the type `hint`. `error` is jsonargparse's own."""
    if missing := MISSING_CLASS.search(str(error)):
        path, cause = missing[1], f" ({missing[2]})" if missing[2] else ""
        known = {f"{kind.__module__}.{kind.__name__}": kind.__name__ for kind in _classes(hint)}
        remedy = _did_you_mean(path, known if "." in path else known.values(), 0.8) or NAME_A_CLASS
        return SettingError(key, f": there is no class {path}{cause}. {remedy}")
    given = value.as_dict() if isinstance(value, Namespace) else value
    given = "empty" if given in (None, "", "null") else given
    return SettingError(key, f" must be {_in_words(hint)}, not {given}")


def _in_words(kind: Any) -> str:
    origin, arguments = get_origin(kind) or kind, get_args(kind)
    if origin is Annotated:
        return _in_words(arguments[0])
    if origin is Literal:
        return f"one of {', '.join(map(str, arguments))}" if arguments[1:] else str(arguments[0])
    if origin in (list, tuple, Sequence, Iterable):
        length = f" of {len(arguments)}" if origin is tuple and ... not in arguments else ""
        items = f" (each {_in_words(arguments[0])})" if arguments else ""
        return f"a list{length}{items}"
    if origin in (Union, types.UnionType):
        kinds = (_in_words(one) for one in arguments if one is not types.NoneType)
        return " or ".join(dict.fromkeys(kinds))
    if isinstance(origin, type) and is_dataclass(origin) and not issubclass(origin, Clusterer):
        return TYPE_NAMES[dict]  # a clusterer is a dataclass too, but has a class path
    return TYPE_NAMES.get(origin) or f"a {getattr(origin, '__name__', origin)}"


def _classes(hint: Any) -> Iterator[type]:
    """Yield the classes that a type allows, with all of their subclasses."""
    is_class = isinstance(hint, type) and hint.__module__ != "builtins"
    if is_class:
        yield hint
    for inner in type.__subclasses__(hint) if is_class else get_args(hint):
        yield from _classes(inner)


def _did_you_mean(given: str, valid: Iterable[str], likeness: float) -> str:
    nearest = difflib.get_close_matches(given, list(valid), 1, likeness)
    return f"Did you mean {nearest[0]}?" if nearest else ""
