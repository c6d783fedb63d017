"""Objects that know how they were built, so that a run made in Python can save its config."""

import inspect
from collections.abc import Mapping, Sequence
from dataclasses import is_dataclass
from typing import Any, Self, get_args


class RemembersArguments:
    """A mixin that keeps the arguments of `__init__` as `init_arguments`."""

    init_arguments: dict[str, Any]  # those left to their defaults too

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        instance = super().__new__(cls)
        names = list(inspect.signature(cls.__init__).parameters)[1:]
        given = dict(zip(names, args, strict=False)) | kwargs
        vars(instance)["init_arguments"] = defaults_of(cls) | given
        return instance


def defaults_of(kind: type[object]) -> dict[str, Any]:
    parameters = inspect.signature(kind.__init__).parameters.items()
    return {name: given.default for name, given in parameters if given.default is not given.empty}


def parameter_of(kind: type[object], name: str) -> inspect.Parameter | None:
    """Find a parameter of the class's `__init__`, or of a parent's, which `**kwargs` reach."""
    for base in kind.__mro__:
        try:
            signature = inspect.signature(vars(base)["__init__"], eval_str=True)
        except KeyError:
            continue
        except NameError:  # a type that is imported only for the type checker
            signature = inspect.signature(vars(base)["__init__"])
        if name in signature.parameters:
            return signature.parameters[name]
    return None


def default_at(kind: type[object], path: Sequence[str]) -> Any:
    """Return the default of an argument or of a field within it, or else `Parameter.empty`."""
    missing = inspect.Parameter.empty
    if (parameter := parameter_of(kind, path[0])) is None:
        return missing
    value = parameter.default
    if path[1:] and value in (None, missing):  # the fields' own defaults then hold
        hints = parameter.annotation, *get_args(parameter.annotation)
        value = next(filter(is_dataclass, hints), missing)
    for name in path[1:]:
        fields = value if isinstance(value, Mapping) else {name: getattr(value, name, missing)}
        value = fields.get(name, missing)
    return value
