"""Sort images into classes without labels. See docs/api.md.

Each name is imported when it is first used, since PyTorch takes seconds to load.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from uvl.callbacks import EvaluationSettings
    from uvl.sorter import Sorter, load
    from uvl.training.result import Result
    from uvl.training.runner import run_method
    from uvl.training.settings import RunSettings

__version__ = "0.4.0.dev0"
__all__ = ["EvaluationSettings", "Result", "RunSettings", "Sorter", "load", "run_method"]

_HOMES = {
    "EvaluationSettings": "uvl.callbacks",
    "Result": "uvl.training.result",
    "RunSettings": "uvl.training.settings",
    "Sorter": "uvl.sorter",
    "load": "uvl.sorter",
    "run_method": "uvl.training.runner",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'uvl' has no attribute {name!r}")
    from uvl.training.global_state import kept_global_state

    with kept_global_state():
        globals()[name] = getattr(import_module(_HOMES[name]), name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
