"""Builds the method of a finished run again.

A stored config may come from anyone, so no parser reads it, and it may name only our own classes
and those that the caller has imported.
"""

from collections.abc import Mapping
from typing import Any

import torch
import yaml

from lightning_modules.backbones.pretrained import weights_to_follow
from lightning_modules.method import Method
from lightning_modules.shared.plain import OWN_MODULE, marked
from lightning_modules.shared.stored_arguments import imported, revived_arguments
from uvl.training.checkpoints.files import load_weights
from uvl.training.configs.files import read_config
from uvl.training.migration import current_arguments, recorded_pretrained
from uvl.training.run_files.folder import RunFolder
from uvl.training.run_files.record import digest_of, refuse_other_weights


def stored_method(folder: RunFolder, record: dict[str, Any], objects: Mapping[str, Any]) -> Method:
    """Return a run's method with its weights, on the CPU.

    `objects` gives the arguments that the config could not hold.
    """
    model = yaml.safe_load(read_config(folder.config))["model"]
    written = model.get("init_args", {})
    stored = {name: value for name, value in written.items() if name not in objects}
    if lacking := marked(stored):
        remedy = f"objects={{{lacking[0]!r}: ...}}"
        if lacking[0] == "backbone" and stored["backbone"] == OWN_MODULE:
            remedy = "one of the same architecture as `backbone`"
        raise ValueError(
            f"the run in {folder.path} was given an object as model.{lacking[0]}, which a config "
            f"cannot hold; to load it in Python, pass {remedy}"
        )
    try:
        kind = imported(model["class_path"], Method)
        arguments = revived_arguments(kind, current_arguments(kind, stored)) | dict(objects)
        arguments["image_shape"] = record["preparation"]["shape"]
        identity = record.get("pretrained") or {}
        arguments |= {key: value for key, value in identity.items() if key.endswith("revision")}
        with weights_to_follow(), torch.random.fork_rng([]):
            method = kind(**arguments)
    except (ImportError, TypeError) as fault:
        raise ValueError(f"{folder.config} cannot be used: {fault}") from fault

    by_name = "backbone" not in objects
    if method.learns or (folder.checkpoint.exists() and not (by_name and record.get("pretrained"))):
        refuse_other_weights(folder, record, load_weights(folder.checkpoint, method))
    if by_name:
        _refuse_other_pretrained(folder, record, method)
    return method.cpu().eval()


def _refuse_other_pretrained(folder: RunFolder, record: dict[str, Any], method: Method) -> None:
    """Raise if a frozen network, which is loaded by its name, has changed since the run."""
    found = method.pretrained_identity
    if found != recorded_pretrained(folder, record, found, lambda: digest_of(method.state_dict())):
        raise ValueError(
            f"the network that {folder.config} names has other weights than the run in "
            f"{folder.path} had; put that network back, or sort the images anew"
        )
