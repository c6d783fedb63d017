"""Sort images into classes without labels. See docs/api.md.

Each name is imported when it is first used, since PyTorch takes seconds to load.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from callbacks.evaluation_settings import EvaluationSettings
    from experiment.result import Result
    from experiment.runner import run_method
    from experiment.settings import RunSettings
    from uvl.sorter import Sorter, load

__all__ = ["EvaluationSettings", "Result", "RunSettings", "Sorter", "load", "run_method"]

_HOMES = {
    "EvaluationSettings": "callbacks.evaluation_settings",
    "Result": "experiment.result",
    "RunSettings": "experiment.settings",
    "Sorter": "uvl.sorter",
    "load": "uvl.sorter",
    "run_method": "experiment.runner",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'uvl' has no attribute {name!r}")
    from experiment.surroundings import kept_surroundings

    with kept_surroundings():
        globals()[name] = getattr(import_module(_HOMES[name]), name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
