"""Chooses the devices to train and predict on, and a GPU's precision for matrix products."""

import re
import sys
import warnings
from typing import Any

import torch
from pytorch_lightning import Callback
from pytorch_lightning.accelerators import CUDAAccelerator, MPSAccelerator

from uvl.messages import warn

REMEDY = "update the driver, or install a build of PyTorch that suits the card (docs/devices.md)"
MAY_BE_CUDA = "auto", "gpu", "cuda"


def choose_accelerator(flags: dict[str, Any]) -> None:
    """Change the trainer's `flags` to cards that work, or to the CPU if that was left open."""
    if flags["accelerator"] not in MAY_BE_CUDA:
        return
    if re.search("fork|notebook", str(flags["strategy"])):  # it cannot fork once CUDA has started
        return
    cards, fault = _usable_cards()
    if fault is None:
        return
    if cards:
        if flags["devices"] == "auto":
            warn(f"{fault}, so it is left out")
            flags["devices"] = cards
        return
    if flags["accelerator"] != "auto":
        raise ValueError(f"{fault}; {REMEDY}, or give --trainer.accelerator cpu")
    _take_the_cpu(fault)
    flags["accelerator"] = "cpu"
    if not str(flags["devices"]).isdigit():  # it names cards
        flags["devices"] = "auto"


def count_ranks(flags: dict[str, Any]) -> int:
    """Return the number of processes that a trainer with these flags will train in."""
    devices = str(flags["devices"])
    if devices == "auto" and hasattr(sys, "ps1"):  # in a notebook, Lightning takes one GPU
        per_node = 1
    elif devices in ("auto", "-1"):
        per_node = torch.cuda.device_count() if flags["accelerator"] in MAY_BE_CUDA else 1
    else:  # a number of devices, or a list of them
        per_node = int(devices) if devices.isdigit() else len(re.findall(r"\d+", devices))
    return max(1, per_node) * flags.get("num_nodes", 1)


def prediction_device(wanted: str | None) -> str:
    if wanted not in (None, "cuda"):
        return wanted
    cards, fault = _usable_cards()
    if cards:
        return f"cuda:{cards[0]}"
    if wanted:
        cause = f"{fault}; {REMEDY}, or" if fault else "PyTorch sees no GPU;"
        raise ValueError(f"{cause} leave --device out")
    if fault:
        _take_the_cpu(fault)
    return "mps" if MPSAccelerator.is_available() else "cpu"


def _usable_cards() -> tuple[list[int], str | None]:
    """Return the cards that work, and what is wrong with the others. No memory is touched."""
    if not (CUDAAccelerator.is_available() or torch.cuda.is_available()):
        return [], None
    try:
        with warnings.catch_warnings(action="ignore"):  # PyTorch's own, of the same cards
            torch.cuda.init()
            kinds = [torch.cuda.get_device_capability(i) for i in range(torch.cuda.device_count())]
    except (RuntimeError, AssertionError, torch.cuda.DeferredCudaCallError) as error:
        cause = re.split(r"\.\s|\n", str(error).strip())[0]
        return [], f"PyTorch {torch.__version__} cannot start the GPU ({cause})"
    cards, fault = [], None
    for index, (major, minor) in enumerate(kinds):
        if _has_kernels(major, minor):
            cards.append(index)
        else:
            fault = (
                f"PyTorch {torch.__version__} has no kernels for GPU {index}, "
                f"of compute capability {major}.{minor}"
            )
    return cards, fault


def _has_kernels(major: int, minor: int) -> bool:
    """Whether PyTorch was built with code for a card of this compute capability.

    Machine code (`sm`) serves later cards of its generation, and PTX all later cards.
    """
    built = re.findall(r"(sm|compute)_(\d+)(\d)", " ".join(torch.cuda.get_arch_list()))
    return not built or any(  # AMD's builds name no such architecture
        (int(first), int(second)) <= (major, minor) and (kind == "compute" or int(first) == major)
        for kind, first, second in built
    )


def _take_the_cpu(fault: str) -> None:
    warn(f"{fault}, so this runs on the CPU. For the GPU, {REMEDY}.")
    warnings.filterwarnings("ignore", "GPU available but not used")
    # Even on the CPU, Lightning and the optimisers start any card that PyTorch says is there.
    torch.cuda.is_available = lambda: False


class TF32(Callback):
    """Allows TF32 in training steps alone, since EM and K-means need all of float32's digits."""

    def __init__(self) -> None:
        self.usual = torch.backends.cuda.matmul.allow_tf32

    def on_train_batch_start(self, *_: Any) -> None:
        torch.backends.cuda.matmul.allow_tf32 = True

    def on_train_batch_end(self, *_: Any) -> None:
        torch.backends.cuda.matmul.allow_tf32 = self.usual

    def on_exception(self, *_: Any) -> None:
        self.on_train_batch_end()
