"""Reads the arguments in a checkpoint or a stored config, and builds their objects again."""

import importlib
import json
import sys
from collections.abc import Callable, Mapping
from dataclasses import is_dataclass
from enum import Enum
from pathlib import Path
from typing import IO, Any

import torch
import yaml
from lightning_fabric.utilities.cloud_io import get_filesystem

from lightning_modules.shared.plain import hint_of, kinds_in, marked

CHECKPOINT_KEY = "method_arguments"


def stored_arguments(
    kind: type, path: str | Path | IO[bytes], weights_only: bool | None, given: Mapping[str, Any]
) -> dict[str, Any]:
    """Return a checkpoint's arguments that are not `given`, as the objects that `kind` takes."""
    if isinstance(path, str | Path):
        with get_filesystem(path).open(str(path), "rb") as file:
            checkpoint = torch.load(file, "cpu", weights_only=weights_only)
    else:  # an open file, which Lightning will read again
        start = path.tell()
        checkpoint = torch.load(path, "cpu", weights_only=weights_only)
        path.seek(start)
    stored = checkpoint.get(CHECKPOINT_KEY) or _of_run_folder(path)
    if stored is None or "hyper_parameters" in checkpoint:  # Lightning's own way then holds
        return {}
    if stored["class"] != kind.__name__:
        if "image_shape" in given:  # the caller builds it, as for a subclass or a renamed class
            return {}
        raise ValueError(f"{path} holds {stored['class']}, not {kind.__name__}")
    wanted = {name: value for name, value in stored["init_args"].items() if name not in given}
    if lacking := marked(wanted):
        raise ValueError(
            f"{path} was trained with an object as {lacking[0]}, which a checkpoint cannot hold; "
            f"pass {lacking[0]}=... too"
        )
    return revived_arguments(kind, wanted)


def revived_arguments(kind: type, stored: Mapping[str, Any]) -> dict[str, Any]:
    """Turn plain arguments back into the objects that `kind` takes."""
    return {name: _revived(value, hint_of(kind, name)) for name, value in stored.items()}


def imported(path: str, base: type | None = None) -> Any:
    """Find the object that a stored file names by its path.

    The file may be a stranger's, so only our own modules are imported for it.
    """
    module, _, name = path.rpartition(".")
    if module.partition(".")[0] == __name__.partition(".")[0]:
        importlib.import_module(module)
    found = vars(sys.modules[module]).get(name) if module in sys.modules else None
    if found is None:
        raise ImportError(
            f"it names {path}, which is not imported. If you trust that code, import {module} "
            f"before loading, or give a command --import {module}"
        )
    if base and not (isinstance(found, type) and issubclass(found, base)):
        raise TypeError(f"it names {path}, which is no {base.__name__}")
    return found


def _of_run_folder(path: object) -> dict[str, Any] | None:
    """Read the arguments from the run's folder, for a checkpoint that holds none (0.1.0)."""
    if not isinstance(path, str | Path):
        return None
    folder = Path(path).absolute().parent.parent
    config, results = folder / "config.yaml", folder / "results.json"
    if not (config.is_file() and results.is_file()):
        return None
    model = yaml.safe_load(config.read_bytes())["model"]
    shape = json.loads(results.read_bytes())["preparation"]["shape"]
    arguments = model.get("init_args", {}) | {"image_shape": shape}
    return {"class": model["class_path"].rpartition(".")[2], "init_args": arguments}


def _revived(value: Any, hint: Any) -> Any:
    kinds = kinds_in(hint)
    classes = [kind for kind in kinds if isinstance(kind, type) and kind not in (Any, object)]
    if isinstance(value, Mapping) and "class_path" in value:
        named = imported(value["class_path"], object)
        if not issubclass(named, tuple(classes)):
            raise TypeError(f"it names {value['class_path']} where that does not belong")
        return named(**revived_arguments(named, value.get("init_args", {})))
    if isinstance(value, Mapping) and (group := next(filter(is_dataclass, classes), None)):
        return group(**revived_arguments(group, value))
    if isinstance(value, list):
        items = [_revived(item, Any if tuple in kinds else hint) for item in value]
        return tuple(items) if tuple in kinds else items
    if not isinstance(value, str) or str in kinds:
        return value
    if type in kinds or Callable in kinds:
        return imported(value, object if type in kinds else None)
    choices = next((kind for kind in classes if issubclass(kind, Enum)), None)
    return choices[value] if choices else Path(value) if Path in kinds else value
