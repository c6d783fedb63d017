"""Ranges for numeric settings, written in their types, so that a bad value is refused by name.

    def __init__(self, temperature: Positive[float] = 0.5, momentum: Share = 0.99): ...

Every clusterer and every method checks such arguments. A range holds for each number of a tuple,
and lets None and text pass.
"""

import inspect
import math
import sys
from collections.abc import Mapping
from numbers import Real
from typing import Annotated, Any, NamedTuple, TypeVar

T = TypeVar("T")


class Range(NamedTuple):
    """The finite numbers from `low` to `high`, and the words that follow "must" in an error."""

    rule: str
    low: float
    high: float = sys.float_info.max

    def __repr__(self) -> str:
        return f"must {self.rule}"  # as `--help` shows it

    def holds(self, value: Any) -> bool:
        if isinstance(value, list | tuple):
            return bool(value) and all(map(self.holds, value))
        return not isinstance(value, Real) or self.low <= float(value) <= self.high


def between(low: float, high: float) -> Range:
    """Return the range from `low` to `high`, with both ends."""
    return Range(f"lie between {low} and {high}", low, high)


Positive = Annotated[T, Range("be above 0", sys.float_info.min)]
NotNegative = Annotated[T, Range("be 0 or more", 0)]
AtLeastOne = Annotated[T, Range("be at least 1", 1)]
AtLeastTwo = Annotated[T, Range("be at least 2", 2)]
Share = Annotated[float, between(0, 1)]
BelowOne = Annotated[float, Range("lie in [0, 1)", 0, math.nextafter(1, 0))]


def check_ranges(owner: object, prefix: str, settings: Mapping[str, Any] | None = None) -> None:
    """Refuse a setting outside the range that `owner`'s `__init__`, or a parent's, gives it.

    Args:
        owner: The object whose class declares the ranges.
        prefix: What stands before the setting's name in the error.
        settings: The values, by default `owner`'s attributes.
    """
    for base in type(owner).__mro__:
        for name, hint in inspect.get_annotations(vars(base).get("__init__", object)).items():
            value = settings.get(name) if settings else getattr(owner, name, None)
            for allowed in getattr(hint, "__metadata__", ()):
                if isinstance(allowed, Range) and not allowed.holds(value):
                    raise ValueError(f"{prefix}{name} {allowed}, not {value}")
