"""A place for one run at a time: a GPU, one thread of the CPU, or whatever `train.py` takes."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

ONE_THREAD = {f"{library}_NUM_THREADS": "1" for library in ("OMP", "MKL", "OPENBLAS", "NUMBA")}


@dataclass(frozen=True)
class Slot:
    flags: Sequence[str] = ()
    environment: Mapping[str, str] = field(default_factory=dict)


def slot_on(device: str) -> Slot:
    if device == "cpu":
        return Slot(("--trainer.accelerator=cpu", "--trainer.devices=1"), ONE_THREAD)
    if gpu := re.fullmatch(r"cuda:([0-9]+)", device):
        return Slot(("--trainer.accelerator=cuda", f"--trainer.devices=[{int(gpu[1])}]"))
    raise ValueError(f"--devices takes cpu or cuda:N, such as cuda:0 cuda:1, not {device}")
