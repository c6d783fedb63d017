"""The network that gives a sorter its features, its settings, and the device that it runs on.

This module loads Lightning only once a network must run.
"""

import re
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch

from datamodules.preparation import Preparation
from uvl.records import Count
from uvl.training.run_files.record import environment

if TYPE_CHECKING:
    from lightning_modules.method import Method

Device = str | torch.device | None  # None takes a GPU if there is one
POOR_GUIDE = "small_network_is_poor"  # in the record, if it tells little of what the large one sees
RECORD_KEYS = (
    *("method", "method_details", "features_choice", "config", "preparation", "pretrained"),
    *("steps", "digests", "versions", "hardware", POOR_GUIDE),
)
FULL_GPU = "the GPU's memory is full, so the work goes on on the CPU"


@dataclass(frozen=True)
class NetworkSettings:
    """The sorter's settings that decide which network is built, and how it runs."""

    config: str | Path | None = None
    backbone: Any = None
    overrides: Mapping[str, Any] = field(default_factory=dict)
    count: Count | None = None  # of clusters, if the user gave one
    seed: int = 0
    device: Device = None
    caches: Path | None = None
    progress: bool = False
    thorough: bool = False
    devices: int = 1
    machines: int = 1

    @property
    def sees_all(self) -> bool:
        """Whether the large network is to see every new image, even on a CPU."""
        return self.thorough or self.devices * self.machines > 1


@dataclass
class Network:
    """A method with its config and its record. A stored one is built when it is first used."""

    config: str  # the text of `config.yaml`
    record: dict[str, Any]  # what `results.json` says of it
    built: "Method | None" = None
    build: "Callable[[], Method] | None" = None  # builds a stored method
    checkpoint: Path | None = None  # holds a stored method's weights
    device: Device = None

    @property
    def method(self) -> "Method":
        """The method, on its device and in evaluation mode."""
        if self.built is None:
            assert self.build is not None
            self.built, self.build = self.build(), None
            self.move_to(self.device)
        return self.built

    @property
    def preparation(self) -> Preparation:
        return Preparation.of(self.record["preparation"])

    def move_to(self, device: Device) -> None:
        """Run on `device` from now on, or on the CPU if the weights do not fit there."""
        if self.built is not None:
            from uvl.training.devices.choice import prediction_device  # it loads Lightning

            try:
                self.built.to(prediction_device(None if device is None else str(device)))
            except (RuntimeError, AssertionError) as fault:  # the second is a build with no CUDA
                if gpu_is_full(fault):
                    return self.leave_full_gpu()
                raise ValueError(f"the device {device} cannot be used: {fault}") from fault
        self.device = device

    def leave_full_gpu(self) -> None:
        """Move to the CPU, and say so in a warning and in the record."""
        warnings.warn(FULL_GPU, stacklevel=1)
        self.move_to("cpu")
        self.record |= environment(self.method.device, 1)


def gpu_is_full(fault: Exception) -> bool:
    """Whether a GPU ran out of memory. CUDA's start, cuBLAS and MPS say so only in their text."""
    said = re.search("out of memory|ALLOC_FAILED", str(fault))
    return isinstance(fault, torch.OutOfMemoryError) or bool(said)
