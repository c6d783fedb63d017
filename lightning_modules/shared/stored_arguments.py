"""The arguments that built a checkpoint's method, for Lightning's `load_from_checkpoint`."""

import importlib
import json
import sys
from collections.abc import Callable, Mapping
from dataclasses import is_dataclass
from enum import Enum
from functools import partial
from pathlib import Path
from typing import IO, Any

import torch
import yaml
from lightning_fabric.utilities.cloud_io import get_filesystem

from datamodules.arguments import RemembersArguments, parameter_of
from lightning_modules.shared.plain import kinds_in, marked, plain_arguments

KEY = "method_arguments"


def store_arguments(checkpoint: dict[str, Any], method: RemembersArguments) -> None:
    checkpoint[KEY] = {"class": type(method).__name__, "init_args": plain_arguments(method)}


def peek_at_checkpoint(source: str | Path | IO[bytes], weights_only: bool | None) -> dict[str, Any]:
    """An open file is left where it was."""
    load = partial(torch.load, map_location="cpu", weights_only=weights_only)
    if isinstance(source, str | Path):
        with get_filesystem(source).open(str(source), "rb") as file:
            return load(file)
    start = source.tell()
    checkpoint = load(source)
    source.seek(start)
    return checkpoint


def stored_arguments(
    kind: type, checkpoint: Mapping[str, Any], path: object, given: Mapping[str, Any]
) -> dict[str, Any]:
    """Those that are not `given`, as the objects that `kind` takes."""
    stored = checkpoint.get(KEY) or _of_run_folder(path)
    if stored is None or "hyper_parameters" in checkpoint:  # Lightning's own way then holds
        return {}
    if stored["class"] != kind.__name__:
        if "image_shape" in given:
            return {}
        raise ValueError(f"{path} holds {stored['class']}, not {kind.__name__}")
    wanted = {name: each for name, each in stored["init_args"].items() if name not in given}
    if lacking := marked(wanted):
        if "image_shape" not in given:
            raise ValueError(
                f"{path} was trained with an object as {lacking[0]}, which a checkpoint cannot "
                f"hold; pass {lacking[0]}=... too"
            )
        wanted = {name: each for name, each in wanted.items() if name not in lacking}
    return revived_arguments(kind, wanted)


def revived_arguments(kind: type, stored: Mapping[str, Any]) -> dict[str, Any]:
    """Plain values as the objects that `kind` takes."""
    hints = {name: getattr(parameter_of(kind, name), "annotation", Any) for name in stored}
    return {name: _revived(value, hints[name]) for name, value in stored.items()}


def imported(path: str, base: type | None = None) -> Any:
    """What a stored file names. It may be a stranger's, so only our own modules are imported."""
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
    """A checkpoint of release 0.1.0 holds no arguments, but its run's folder does."""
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
    group = next((each for each in kinds if isinstance(each, type) and is_dataclass(each)), None)
    if group and isinstance(value, Mapping):
        hints = {name: each.type for name, each in group.__dataclass_fields__.items()}
        return group(**{name: _revived(each, hints.get(name)) for name, each in value.items()})
    classes = [each for each in kinds if isinstance(each, type) and each not in (Any, object)]
    if isinstance(value, Mapping) and "class_path" in value:
        kind = imported(value["class_path"], object)
        if not issubclass(kind, tuple(classes)):
            raise TypeError(f"it names {value['class_path']} where that does not belong")
        return kind(**revived_arguments(kind, value.get("init_args", {})))
    if isinstance(value, list):
        items = [_revived(each, Any if tuple in kinds else hint) for each in value]
        return tuple(items) if tuple in kinds else items
    if not isinstance(value, str) or str in kinds:
        return value
    if type in kinds or Callable in kinds:
        return imported(value, object if type in kinds else None)
    choices = next((each for each in classes if issubclass(each, Enum)), None)
    return choices[value] if choices else Path(value) if Path in kinds else value
