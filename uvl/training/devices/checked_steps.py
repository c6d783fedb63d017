"""Checks GPU kernels and compiled losses against plain PyTorch before a run relies on them."""

import warnings
from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple, cast

import torch
from pytorch_lightning import Trainer
from torch import Tensor
from torch.optim import Optimizer

from datamodules.images import Batch
from lightning_modules.method import Method
from lightning_modules.shared.modes import compile_losses
from uvl.training.lightning_internals import OptimisationLoop, as_training_step

CHECKED_STEPS = 3  # at the start of each phase
# Relative. They leave room for TF32, 16 bits, and sums in another order.
TERM_TOLERANCE, DIRECTION_TOLERANCE = 0.02, 0.2
# On an H100, compiling SCAE takes about as long as it saves in half of these steps.
STEPS_THAT_REPAY_COMPILING = 100_000


class Outcome(NamedTuple):
    """What one way of taking a step gave: its loss terms, and where it moves the weights."""

    terms: dict[str, Tensor]
    direction: Tensor  # all gradients, or all changes of the weights, in one vector

    def difference_from(self, plain: "Outcome") -> str | None:
        if self.terms.keys() != plain.terms.keys():
            return "it gave other loss terms"
        for name, term in self.terms.items():
            fast, right = term.detach().float().item(), plain.terms[name].detach().float().item()
            if not abs(fast - right) <= TERM_TOLERANCE * max(abs(right), 1):
                return f"it gave {fast:.4g} for {name}, and plain PyTorch {right:.4g}"
        error = float((self.direction - plain.direction).norm())
        if not error <= DIRECTION_TOLERANCE * float(plain.direction.norm()):
            return "it would change the weights otherwise than plain PyTorch does"
        return None


class CheckedSteps(OptimisationLoop):
    """Lightning's optimisation loop, which first checks the fast paths of each phase."""

    def __init__(self, trainer: Trainer, compile_if_long: bool = False) -> None:
        super().__init__(trainer)
        self.compile_if_long = compile_if_long
        self.situation: object = None
        self.steps_in_situation = 0

    @property
    def method(self) -> Method:
        return cast(Method, self.trainer.lightning_module)

    def run(self, optimizer: Optimizer, batch_idx: int, kwargs: OrderedDict) -> dict[str, Any]:
        self.prepare(kwargs["batch"])
        return super().run(optimizer, batch_idx, kwargs)

    def prepare(self, batch: Batch) -> None:
        method, trainer = self.method, self.trainer
        if self.compile_if_long:
            self.compile_if_long = False
            left = trainer.estimated_stepping_batches - trainer.global_step
            if left >= STEPS_THAT_REPAY_COMPILING:
                trainer.print("Compiling, which takes a minute or two; --compile null declines it.")
                compile_losses(method)
        situation = [tensor.shape for tensor in batch.tensors], method.phase
        self.steps_in_situation = self.steps_in_situation + 1 if situation == self.situation else 0
        self.situation = situation
        kernels = method.gpu_kernels and method.device.type == "cuda"
        if self.steps_in_situation < CHECKED_STEPS and (kernels or "losses" in vars(method)):
            self._check_losses(batch)

    def gradients(self, losses: Callable[[Batch], dict[str, Tensor]], batch: Batch) -> Outcome:
        """Compute the loss terms and their gradient, and leave no trace in the run."""
        method = self.method
        learned = [weight for weight in method.parameters() if weight.requires_grad]
        with self.undone(method.buffers()):
            with self.trainer.precision_plugin.train_step_context(), as_training_step(method):
                terms = losses(batch)
            total = torch.stack([term.float() for term in terms.values()]).sum()
            found = torch.autograd.grad(total, learned, materialize_grads=True)
        return Outcome({name: term.detach() for name, term in terms.items()}, in_one_vector(found))

    @contextmanager
    def undone(self, tensors: Iterable[Tensor]) -> Iterator[None]:
        """Restore the random state afterwards, and these tensors in place."""
        saved = [(tensor, tensor.detach().clone()) for tensor in tensors]
        device = self.method.device
        try:
            with torch.random.fork_rng([device] if device.type == "cuda" else []):
                yield
        finally:
            for tensor, before in saved:
                tensor.data.copy_(before)

    def _check_losses(self, batch: Batch) -> None:
        method, kernels = self.method, self.method.gpu_kernels
        method.gpu_kernels = False
        plain = self.gradients(lambda batch: type(method).losses(method, batch), batch)
        method.gpu_kernels = kernels
        if not plain.direction.isfinite().all():  # the run has diverged, or 16 bits overflow
            fault = None
        else:
            try:
                fault = self.gradients(method.losses, batch).difference_from(plain)
            except Exception as failure:  # compilers raise many kinds
                fault = f"it failed ({first_line(failure)})"
        if not self.trainer.strategy.reduce_boolean_decision(fault is None):
            name = "compiling" if vars(method).pop("losses", None) else "the GPU kernel"
            fault = fault or "it failed on another device"
            warnings.warn(f"Training without {name}: {fault}.", stacklevel=1)
            if name == "compiling" and kernels and method.device.type == "cuda":
                self._check_losses(batch)
            else:
                method.gpu_kernels = False


def in_one_vector(tensors: Iterable[Tensor]) -> Tensor:
    return torch.cat([tensor.detach().flatten().double() for tensor in tensors])


def first_line(failure: Exception) -> str:
    return str(failure).strip().partition("\n")[0] or type(failure).__name__
