"""Apple's MPS, played by the CPU, with the rules that the real one enforces.

A tensor that is moved to `mps` stays on the CPU, but its storage is marked, as is that of every
result computed from it. It says that it is on `mps`, until `.cpu()` gives an unmarked copy.
"""

from contextlib import contextmanager

import pytest
import torch
from pytorch_lightning.accelerators import MPSAccelerator
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

MPS = torch.device("mps", 0)
POOLS = "_adaptive_avg_pool2d", "adaptive_avg_pool2d", "adaptive_max_pool2d"
# These take tensors of both sides: a copy, or indices on the host.
MAY_MIX = "copy_", "__getitem__", "__setitem__", "__set__", "_has_compatible_shallow_copy_type"


class NotOnMPS(Exception):
    """A broken rule of MPS. It has a class of its own, so that the product does not catch it."""


def tensors_in(things):
    for thing in things:
        if isinstance(thing, Tensor):
            yield thing
        elif isinstance(thing, list | tuple):
            yield from tensors_in(thing)


def on_device(tensor):
    return not tensor.is_sparse and getattr(tensor.untyped_storage(), "on_mps", False)


def mark(tensor):
    if tensor.dtype == torch.float64:
        raise NotOnMPS("MPS has no float64")
    tensor.untyped_storage().on_mps = True
    return tensor


class Operators(TorchDispatchMode):
    """Sees every operator, those of the backward pass too."""

    def __init__(self):
        super().__init__()
        self.on_device, self.moving = 0, False

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        result = operator(*args, **kwargs or {})
        name = operator.overloadpacket.__name__
        inputs = args[:1] if name == "copy_" else args
        with torch._C.DisableTorchFunction():
            if self.moving or not any(map(on_device, tensors_in(inputs))):
                return result
            if name in POOLS and any(args[0].shape[i] % args[1][i] for i in (-2, -1)):
                raise NotOnMPS(f"MPS cannot pool {tuple(args[0].shape)} to {args[1]}")
            for tensor in tensors_in([result]):
                mark(tensor)
        self.on_device += 1
        return result


class Placement(TorchFunctionMode):
    """Sees what Python asks for: a tensor's device, and moves from one to the other."""

    def __init__(self, operators):
        super().__init__()
        self.operators = operators

    def __torch_function__(self, function, types, args=(), kwargs=None):
        name, kwargs = function.__name__, kwargs or {}
        if name == "__get__":
            asked = getattr(function.__self__, "__name__", "")
            answers = {"device": MPS, "is_cpu": False, "is_mps": True}
            return answers[asked] if asked in answers and on_device(args[0]) else function(*args)
        if name == "cpu":
            return self.moved(args[0], False)
        if name == "to":
            device, dtype, _, layout = torch._C._nn._parse_to(*args[1:], **kwargs)
            like = next(tensors_in(args[1:]), None if device else args[0])
            there = device.type == "mps" if like is None else on_device(like)
            converted = self.moved(args[0], False) if not there else args[0]
            converted = converted.to(dtype=dtype, memory_format=layout)
            return self.moved(converted, there)
        if name != "_parse_to" and str(kwargs.get("device")).startswith("mps"):
            return self.moved(function(*args, **kwargs | {"device": "cpu"}), True)
        sides = {on_device(tensor) for tensor in tensors_in(args) if tensor.ndim or len(args) == 1}
        if name in ("numpy", "__array__") and on_device(args[0]):
            raise NotOnMPS("NumPy cannot read a tensor on MPS")
        if len(sides) > 1 and name not in MAY_MIX:
            raise NotOnMPS(f"{name} got tensors on both MPS and the CPU")
        result = function(*args, **kwargs)
        return mark(result) if name == "new_tensor" and on_device(args[0]) else result

    def moved(self, tensor, to_device):
        if on_device(tensor) == to_device:
            return tensor
        self.operators.moving = True
        copy = tensor.clone()
        self.operators.moving = False
        return mark(copy) if to_device else copy


@contextmanager
def pretend_mps():
    """Simulate an MPS device, which Lightning then takes by itself, as on a Mac."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(MPSAccelerator, "is_available", staticmethod(lambda: True))
        patch.setattr("lightning_fabric.accelerators.mps.MPSAccelerator.is_available", lambda: True)
        patch.setattr(torch.mps, "get_rng_state", lambda _: torch.get_rng_state())
        patch.setattr(torch.mps, "set_rng_state", lambda state, _: torch.set_rng_state(state))
        operators = Operators()
        with operators, Placement(operators):
            yield operators
