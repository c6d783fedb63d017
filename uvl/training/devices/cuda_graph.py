"""Replays a whole training step as one CUDA graph: views, losses, gradients and the update.

These networks are so small that launching a kernel takes longer than running it. A graph launches
them all at once. It repeats the kernels alone, so what the step's Python code does, such as logging
or reading the learning rate, is done here around each replay.
"""

import copy
import gc
import warnings
from collections import OrderedDict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, cast

import torch
from pytorch_lightning import Callback, Trainer
from pytorch_lightning.utilities.model_helpers import is_overridden
from torch import Tensor
from torch.optim import Optimizer

from datamodules.images import Batch
from uvl.training.devices.checked_steps import (
    CHECKED_STEPS,
    CheckedSteps,
    Outcome,
    first_line,
    in_one_vector,
)
from uvl.training.lightning_internals import OptimisationLoop, as_training_step, loggers_will_write

Step = Callable[[OrderedDict], dict[str, Any]]

OWN_GRAPHS = "reduce-overhead", "max-autotune"
# A capture cannot compile a kernel, choose a convolution or start an optimiser's state.
PLAIN_STEPS = CHECKED_STEPS
# A replay would skip them.
HOOKS_WITHIN_A_STEP = (
    *("on_before_backward", "on_after_backward"),
    *("on_before_optimizer_step", "on_before_zero_grad"),
)


def choose_steps(trainer: Trainer, graph: bool | None, compile_mode: str | None) -> None:
    """Give the trainer graphed, checked or plain steps, whichever its settings allow.

    With `graph` None, a graph is taken wherever it can hold the step, and nothing is said.
    """
    on_cuda = trainer.strategy.root_device.type == "cuda"
    hooked = any(
        is_overridden(hook, callback, Callback)
        for callback in cast(Any, trainer).callbacks
        for hook in HOOKS_WITHIN_A_STEP
    )
    obstacles = {
        "it needs a CUDA GPU": not on_cuda,
        "it takes one device alone": trainer.world_size > 1,
        "it cannot accumulate gradients": trainer.accumulate_grad_batches > 1,
        "it cannot scale 16-mixed gradients": trainer.precision == "16-mixed",
        f"--compile {compile_mode} has graphs of its own": compile_mode in OWN_GRAPHS,
        "a callback acts within each step": hooked and not graph,
    }
    obstacle = next((text for text, found in obstacles.items() if found), None)
    if graph and obstacle:
        warnings.warn(f"Training without --cuda_graph: {obstacle}.", stacklevel=1)
    if on_cuda or compile_mode not in (None, "auto"):
        kind = CheckedSteps if obstacle or graph is False else GraphedSteps
        trainer.fit_loop.epoch_loop.automatic_optimization = kind(trainer, compile_mode == "auto")


class GraphedSteps(CheckedSteps):
    """Takes a few plain steps, captures the next, checks some replays, and then only replays."""

    def __init__(self, trainer: Trainer, compile_if_long: bool = False) -> None:
        super().__init__(trainer, compile_if_long)
        # CUDA cannot capture its default stream.
        self.stream = torch.cuda.Stream(trainer.strategy.root_device)
        self.graph: torch.cuda.CUDAGraph | None = None
        self.given_up = False

    def run(self, optimizer: Optimizer, batch_idx: int, kwargs: OrderedDict) -> dict[str, Any]:
        if self.given_up:
            return super().run(optimizer, batch_idx, kwargs)
        batch, step = kwargs["batch"], self.trainer.global_step
        plain_step = partial(OptimisationLoop.run, self, optimizer, batch_idx)
        self.prepare(batch)
        if self.steps_in_situation < PLAIN_STEPS:
            self.graph = None
            with self._on_own_stream():
                return plain_step(kwargs)
        if self.steps_in_situation < PLAIN_STEPS + CHECKED_STEPS:
            with self._on_own_stream():
                fault = self._check(plain_step, optimizer, kwargs)
            if fault:
                warnings.warn(f"Training without a CUDA graph: {fault}.", stacklevel=1)
                self.graph, self.given_up = None, True
                return plain_step(kwargs)
        self._replay(batch, optimizer)
        self.optim_progress.optimizer.step.increment_ready()
        self.optim_progress.optimizer.step.increment_completed()
        self._report(step)
        return {"loss": self.loss.clone()}

    def _check(self, plain_step: Step, optimizer: Optimizer, kwargs: OrderedDict) -> str | None:
        """Take the step plainly and by the graph, undo both, and return any difference."""
        batch = kwargs["batch"]
        if self.graph is None and self._waits_for_the_gpu(batch):
            return "the method's losses read values back from the GPU"
        for parameter, state in optimizer.state.items():
            if isinstance(state.get("step"), Tensor):
                state["step"] = state["step"].to(parameter.device)
        plain = self._trial(partial(plain_step, kwargs), optimizer)
        if not plain.direction.isfinite().all():
            return "the weights are not finite"
        if self.graph is None:
            try:
                self._trial(partial(self._capture, plain_step, optimizer, kwargs), optimizer)
            except RuntimeError as failure:
                return first_line(failure)
        replayed = self._trial(partial(self._replay, batch, optimizer), optimizer)
        return replayed.difference_from(plain)

    def _trial(self, step: Callable[[], object], optimizer: Optimizer) -> Outcome:
        method, counts = self.method, self.optim_progress.state_dict()
        weights = [*method.parameters(), *method.buffers()]
        states = [value for state in optimizer.state.values() for value in state.values()]
        before, unchecked = in_one_vector(weights), list(method.loss_log.unchecked)
        try:
            with self.undone([*weights, *filter(torch.is_tensor, states)]):
                step()
                terms = {name: term.clone() for name, term in method.loss_log.curves.items()}
                return Outcome(terms, in_one_vector(weights) - before)
        finally:
            self.optim_progress.load_state_dict(counts)
            method.loss_log.unchecked = unchecked

    def _waits_for_the_gpu(self, batch: Batch) -> bool:
        """Whether the losses wait for the GPU. A capture would fail, and spoil CUDA's generator."""
        if self.method.device.type != "cuda":
            return False
        usual = torch.cuda.get_sync_debug_mode()
        with warnings.catch_warnings(record=True, action="always") as caught:
            torch.cuda.set_sync_debug_mode("warn")
            try:
                self.gradients(self.method.losses, batch)
            finally:
                torch.cuda.set_sync_debug_mode(usual)
        return any("called a synchronizing" in str(warning.message) for warning in caught)

    @contextmanager
    def _on_own_stream(self) -> Iterator[None]:
        self.stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self.stream):
            yield
        torch.cuda.current_stream().wait_stream(self.stream)

    def _capture(self, plain_step: Step, optimizer: Optimizer, kwargs: OrderedDict) -> None:
        """Record the step as a graph. No kernel runs until the first replay."""
        batch = kwargs["batch"]
        self.batch = Batch(*(tensor.clone() for tensor in batch.tensors))
        self.rates = [torch.zeros((), device=self.method.device) for _ in optimizer.param_groups]
        graph = torch.cuda.CUDAGraph()
        with self._capturing(optimizer), torch.cuda.graph(graph, stream=self.stream):
            self.loss: Tensor = plain_step(OrderedDict(kwargs, batch=self.batch))["loss"]
        self.graph, self.log = graph, copy.copy(self.method.loss_log)

    @contextmanager
    def _capturing(self, optimizer: Optimizer) -> Iterator[None]:
        """Keep the learning rates on the GPU meanwhile. Checkpoints get the usual settings."""
        usual = [dict(group) for group in optimizer.param_groups]
        for group, rate in zip(optimizer.param_groups, self.rates, strict=True):
            group.update(lr=rate, capturable=True)
            if isinstance(optimizer, torch.optim.SGD):  # its other forms read the rate on the host
                group.update(fused=True)
        gc.disable()  # freeing an earlier run's graph would break the capture
        self.method.loss_log.deferred = True
        try:
            yield
        finally:
            self.method.loss_log.deferred = False
            gc.enable()
            for group, settings in zip(optimizer.param_groups, usual, strict=True):
                group.clear()
                group.update(settings)

    def _replay(self, batch: Batch, optimizer: Optimizer) -> None:
        """Copy the batch and the learning rates to the graph's fixed addresses, and replay it."""
        assert self.graph is not None
        for place, tensor in zip(self.batch.tensors, batch.tensors, strict=True):
            place.copy_(tensor)
        for rate, group in zip(self.rates, optimizer.param_groups, strict=True):
            rate.fill_(group["lr"])
        self.graph.replay()
        self.method.loss_log.read_from(self.log)

    def _report(self, step: int) -> None:
        """Watch the loss, and log it only when a logger will write, since `log` is slow."""
        self.method.loss_log.watch(step)
        if loggers_will_write(self.trainer) or self.trainer.is_last_batch:
            with as_training_step(self.method):
                self.method.log_dict(self.method.loss_log.curves)
