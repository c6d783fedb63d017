"""The one sorter, which Python, the commands and the live page share."""

from uvl.sorter.estimator import Sorter, load

__all__ = ["Sorter", "load"]
