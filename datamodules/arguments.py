"""Objects that know how they were built, so that a run made in Python can save its config."""

import inspect
from typing import Any, Self


class RemembersArguments:
    init_arguments: dict[str, Any]

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        instance = super().__new__(cls)
        names = list(inspect.signature(cls.__init__).parameters)[1:]
        vars(instance)["init_arguments"] = dict(zip(names, args, strict=False)) | kwargs
        return instance
