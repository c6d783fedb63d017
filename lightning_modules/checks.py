"""Settings that cannot work are refused by name, before training."""

import math
from collections.abc import Sequence


def positive(**settings: float | Sequence[float]) -> None:
    for name, value in settings.items():
        values = value if isinstance(value, Sequence) else [value]
        if not values or not all(0 < each < math.inf for each in values):
            raise ValueError(f"model.{name} must be above 0, not {value}")


def not_negative(**settings: float) -> None:
    for name, value in settings.items():
        if not 0 <= value < math.inf:
            raise ValueError(f"model.{name} must be 0 or more, not {value}")


def fraction(**settings: float) -> None:
    for name, value in settings.items():
        if not 0 <= value <= 1:
            raise ValueError(f"model.{name} must lie between 0 and 1, not {value}")
