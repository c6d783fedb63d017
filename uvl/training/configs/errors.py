"""Explains a bad setting in one line that names its key, the cause and the remedy."""

import difflib
import sys
import types
from argparse import ArgumentError
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from jsonargparse import Namespace

from clustering.clusterer import Clusterer

CLASS_KEYS = "class_path", "init_args"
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
    kinds = get_args(hint) if get_origin(hint) in (Union, types.UnionType) else (hint,)
    bases = [kind for kind in _classes(hint) if kind.__module__ not in ("builtins", "pathlib")]
    paths = list(_class_paths(value)) if bases else []
    for path in paths:
        if complaint := _complaint_about_class(path, bases, error):
            return SettingError(key, f": {complaint}")
    wanted = dict.fromkeys(_in_words(kind) for kind in kinds if kind is not types.NoneType)
    given = value.as_dict() if isinstance(value, Namespace) else value
    given = "empty" if given in (None, "", "null") else given
    return SettingError(key, f" must be {' or '.join(wanted)}, not {given}")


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
        return " or ".join(_in_words(one) for one in arguments if one is not types.NoneType)
    if _is_group(origin):
        return TYPE_NAMES[dict]
    return TYPE_NAMES.get(origin) or f"a {getattr(origin, '__name__', origin)}"


def _is_group(kind: Any) -> bool:
    """Whether a config gives it as plain settings. A clusterer is a dataclass with a class path."""
    return hasattr(kind, "__dataclass_fields__") and not issubclass(kind, Clusterer)


def _classes(hint: Any) -> Iterator[type]:
    if isinstance(hint, type) and not _is_group(hint):
        yield hint
    for argument in get_args(hint):
        yield from _classes(argument)


def _class_paths(value: Any) -> Iterator[str]:
    if isinstance(value, Mapping | Namespace):
        value = value.get("class_path")
    if isinstance(value, list):
        yield from (path for entry in value for path in _class_paths(entry))
    elif isinstance(value, str) and value != "null":
        names = (name.strip() for name in value.strip("[]").split(","))  # a flag's list is text
        yield from (name for name in names if name.replace(".", "").isidentifier())


def _complaint_about_class(path: str, bases: list[type], error: Exception) -> str | None:
    """Say what is wrong with a class path, if anything, without importing it."""
    known = {f"{kind.__module__}.{kind.__name__}": kind for kind in _subclasses(bases)}
    names = {kind.__name__: full for full, kind in known.items()}
    module, _, name = path.rpartition(".")
    found = getattr(sys.modules.get(module), name, None)
    if path in names or found in known.values():
        return None
    if found is not None:
        return f"{path} is no {bases[0].__name__}; name a subclass of it"
    failure = next((f" ({cause})" for cause in causes(error) if isinstance(cause, ImportError)), "")
    hint = _did_you_mean(path, known if module else names, 0.8)
    hint = hint or "Give module.Class, of a module that is installed or in the working directory."
    return f"there is no class {path}{failure}. {hint}"


def _subclasses(classes: Iterable[type]) -> Iterator[type]:
    for kind in classes:
        yield kind
        yield from _subclasses(type.__subclasses__(kind))


def _did_you_mean(given: str, valid: Iterable[str], likeness: float) -> str:
    nearest = difflib.get_close_matches(given, list(valid), 1, likeness)
    return f"Did you mean {nearest[0]}?" if nearest else ""
