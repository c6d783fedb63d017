"""Settings that cannot work are refused by name, before training.

`group` is the key under `model` that holds the settings, if any does.
"""

import math
from collections.abc import Sequence
from typing import NoReturn


def positive(group: str = "", /, **settings: float | Sequence[float]) -> None:
    for name, value in settings.items():
        values = value if isinstance(value, Sequence) else [value]
        if not values or not all(0 < each < math.inf for each in values):
            _refuse(group, name, f"must be above 0, not {value}")


def not_negative(group: str = "", /, **settings: float) -> None:
    for name, value in settings.items():
        if not 0 <= value < math.inf:
            _refuse(group, name, f"must be 0 or more, not {value}")


def fraction(group: str = "", /, **settings: float) -> None:
    for name, value in settings.items():
        if not 0 <= value <= 1:
            _refuse(group, name, f"must lie between 0 and 1, not {value}")


def _refuse(group: str, name: str, reason: str) -> NoReturn:
    raise ValueError(f"{'.'.join(filter(None, ['model', group, name]))} {reason}")
