"""The sorter's arguments, checked once for all the steps."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from lightning_modules.shared.plain import plain_entries
from uvl.features.network import NetworkSettings
from uvl.records import Count, Fit
from uvl.words.names import read_class_names


@dataclass(frozen=True, kw_only=True)
class Settings(NetworkSettings):
    """The settings of the network, and those of the steps after it."""

    head: str | None
    exclude: list[str]
    classes: list[str] | None
    word_model: str
    parameters: dict[str, Any]  # as they are stored, without those of this machine


def checked_settings(given: Mapping[str, Any], earlier: Fit | None = None) -> Settings:
    """Check a sorter's parameters, and read any file that they name."""
    for name in "devices", "machines":
        if not isinstance(given[name], Integral) or given[name] < 1:
            raise ValueError(f"{name} must be 1 or more, not {given[name]!r}")
    exclude = given["exclude"] or []
    exclude = [exclude] if isinstance(exclude, str) else list(exclude)
    count, seed = _count(given["clusters"]), _seed(given["random_state"])
    classes = None if given["classes"] is None else read_class_names(given["classes"])
    if classes and len(classes) == 1 and classes != (earlier and earlier.parameters.get("classes")):
        raise ValueError(
            f"{classes[0]!r} is the only class name, so every image would get it; give the names "
            'of all the classes, as "cat,dog"'
        )
    own = {key: given[key] for key in ("word_model", "progress", "head")}
    own |= {"clusters": count, "random_state": seed, "classes": classes, "exclude": exclude or None}
    own |= {"thorough": True} if given["thorough"] else {}
    return Settings(
        **{key: given[key] for key in ("config", "backbone", "device", "progress", "head")},
        overrides=given["overrides"] or {},
        count=count,
        seed=seed,
        caches=Path(given["cache"]).expanduser() if given["cache"] else None,
        thorough=bool(given["thorough"]),
        devices=int(given["devices"]),
        machines=int(given["machines"]),
        exclude=exclude,
        classes=classes,
        word_model=os.fspath(given["word_model"]),
        parameters=network_parameters(given) | plain_entries(own),
    )


def network_parameters(given: Mapping[str, Any]) -> dict[str, Any]:
    """The parameters that decide the network, in the form in which they are stored."""
    if not isinstance(given["overrides"], Mapping | None):
        raise TypeError(f"overrides must be a dict of config keys, not {given['overrides']!r}")
    overrides = {"overrides": plain_entries(given["overrides"] or {}) or None}
    return plain_entries({key: given[key] for key in ("config", "backbone")} | overrides)


def _count(clusters: object) -> Count | None:
    if isinstance(clusters, Integral) and int(clusters) >= 2:
        return int(clusters)
    if clusters is None or clusters == "auto":
        return "auto" if clusters else None
    raise ValueError(f"clusters must be a whole number from 2, 'auto' or None, not {clusters!r}")


def _seed(random_state: object) -> int:
    """Turn a random state into a seed. None draws one without moving NumPy's own stream."""
    if isinstance(random_state, Integral):
        return int(random_state)
    generator = np.random.RandomState() if random_state is None else random_state
    return int(check_random_state(generator).randint(2**31))
