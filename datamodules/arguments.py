"""Objects that know how they were built, so that a run made in Python can save its config."""

import inspect
from typing import Any, Self


class RemembersArguments:
    init_arguments: dict[str, Any]  # those left to their defaults too

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        instance = super().__new__(cls)
        names = list(inspect.signature(cls.__init__).parameters)[1:]
        given = dict(zip(names, args, strict=False)) | kwargs
        vars(instance)["init_arguments"] = defaults_of(cls) | given
        return instance


def defaults_of(kind: type[object]) -> dict[str, Any]:
    parameters = inspect.signature(kind.__init__).parameters.values()
    return {each.name: each.default for each in parameters if each.default is not each.empty}


def parameter_of(kind: type[object], name: str) -> inspect.Parameter | None:
    """Of its `__init__`, or of a parent's, which may be given it through `**kwargs`."""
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
