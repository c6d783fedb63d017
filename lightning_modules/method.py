"""The surface that every method offers, so that no callback or command asks which one it holds."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from pytorch_lightning import LightningModule
from torch import Tensor

from clustering.clusterer import Clusterer
from datamodules.augmentation import Augmentation
from datamodules.images import Batch, Split
from lightning_modules.divergence import DivergenceWatch

PIXELS_AT_ONCE = 256 * 28 * 28


class Method(LightningModule):
    """A method gives `embed`, `losses` and `configure_optimizers`; the rest is optional."""

    # Whether a step's code runs alike in all epochs. If not, each needs its own CUDA graph.
    same_each_epoch = False

    def __init__(self) -> None:
        super().__init__()
        self.divergence = DivergenceWatch()
        self.memory: dict[str, tuple[int, Tensor]] = {}  # see `once_per_epoch`
        self.curves: dict[str, Tensor] = {}  # the latest step's
        self.capturing = False  # into a CUDA graph, whose tensors hold no values until a replay
        self._latest_terms: tuple[list[str], Tensor] = [], torch.empty(0)
        self._compiled_losses: Callable[[Batch], dict[str, Tensor]] | None = None

    @property
    def name(self) -> str:
        return type(self).__name__.lower()

    @property
    def learns(self) -> bool:
        return any(parameter.requires_grad for parameter in self.parameters())

    @property
    def training_images(self) -> NDArray[np.uint8] | Tensor:
        """All of them, without their labels, for a method that looks beyond its batch."""
        return self._training_split.pixels

    @property
    def ranks(self) -> int:
        return 1 if self._trainer is None else self.trainer.world_size

    @property
    def _training_split(self) -> Split:
        return self.trainer.datamodule.splits.train  # type: ignore[attr-defined]

    def embed(self, images: Tensor) -> Tensor:
        """The features to cluster: (B, C, H, W) in [0, 1] -> (B, D)."""
        raise NotImplementedError

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        """The weighted terms whose sum a training step lowers."""
        raise NotImplementedError

    def own_clusterer(self) -> Clusterer | None:
        """The method's own clusters, if it has any, as a clusterer of its features."""
        return None

    def pictures(self, images: Tensor) -> dict[str, Tensor]:
        """Grids for TensorBoard, each (rows, columns, C, H, W) in [0, 1], from a few images."""
        return {}

    def details(self) -> dict[str, object]:
        """What results must say beside the method's name, such as a changed objective."""
        return {}

    def settings_for_handwriting(self) -> dict[str, str]:
        """Those in use that assume light strokes on black, each with the value that ends it."""
        found = {"deskew": "false"} if self.details().get("deskew") else {}
        for name, views in vars(self).items():
            if isinstance(views, Augmentation):
                found |= {f"{name}.clutter": "0"} if views.clutter else {}
                found |= {f"{name}.stroke_threshold": "null"} if views.stroke_threshold else {}
        return found

    def training_step(self, batch: Batch, batch_idx: int) -> Tensor | None:
        self.curves = {}
        if self._compiled_losses is None:
            return self.total(self.losses(batch))
        torch.compiler.cudagraph_mark_step_begin()
        return self.total(self._compiled_losses(batch))

    def validation_step(self, batch: Batch, batch_idx: int) -> Tensor:
        return self.embed(self.to_unit(batch.images)).float()

    def compile_losses(self, **options: Any) -> None:
        """Views, networks and losses as one `torch.compile`d function. Embedding stays eager."""
        self._compiled_losses = torch.compile(self.losses, **options)

    def total(self, terms: dict[str, Tensor], name: str = "loss") -> Tensor:
        """Log the terms and their sum, and stop if one is not finite."""
        values = torch.stack([term.float() for term in terms.values()])
        total = values.sum()
        self._latest_terms = list(terms), values.detach()
        for key, term in (terms | {name: total}).items():
            self.plot(key, term)
        if not self.capturing:
            self.watch_losses(self.global_step)
            self.log_curves()
        return total

    @torch.compiler.disable
    def plot(self, name: str, value: Tensor) -> None:
        """Add a curve from within `losses`. Unlike `log`, this works in a CUDA graph."""
        self.curves[f"train/{name}"] = value.detach()

    def watch_losses(self, step: int) -> None:
        names, values = self._latest_terms
        self.divergence.note(step, names, values.clone())  # a graph's next replay overwrites them

    def log_curves(self) -> None:
        self.log_dict(self.curves)

    def whole_batch(self, rows: Tensor, views: int = 1) -> Tensor:
        """The rows of all devices, with their gradients, ordered as one device would hold them.

        `rows` has all first views, then all second views, and so on.
        """
        if self.ranks == 1:
            return rows
        everyone = self.trainer.strategy.all_gather(rows, sync_grads=rows.requires_grad)
        return everyone.unflatten(1, (views, -1)).transpose(0, 1).flatten(0, 2)

    def once_per_epoch(self, name: str, compute: Callable[[], Tensor]) -> Tensor:
        """Checkpoints keep the result, so a run that continues mid-epoch has the same one."""
        epoch, value = self.memory.get(name, (-1, None))
        if value is None or epoch != self.current_epoch:
            value = compute()
        self.memory[name] = self.current_epoch, value.to(self.device)
        return self.memory[name][1]

    def training_batch(self, indices: Tensor) -> Tensor:
        """The training images at these places, in [0, 1]."""
        return self.to_unit(self._training_split.images_at(indices))

    def to_unit(self, images: Tensor) -> Tensor:
        """`uint8` images as numbers in [0, 1] on this method's device."""
        return images.to(self.device).to(self.dtype) / 255

    def batches(self, images: NDArray[Any] | Tensor) -> Iterator[Tensor]:
        """(N, C, H, W), as bytes or as floats in [0, 1] -> batches in [0, 1] on the device."""
        are_bytes = _are_bytes(images)
        size = max(1, PIXELS_AT_ONCE // (images.shape[2] * images.shape[3]))
        for start in range(0, len(images), size):
            chunk = images[start : start + size]
            batch = chunk if isinstance(chunk, Tensor) else torch.tensor(chunk)
            yield self.to_unit(batch) if are_bytes else batch.to(self.dtype).to(self.device)

    def embed_all(self, images: NDArray[Any] | Tensor) -> Tensor:
        """The features of any number of images, which are bytes or floats in [0, 1]."""
        with self.evaluating():
            return torch.cat([self.embed(batch).float() for batch in self.batches(images)])

    @contextmanager
    def evaluating(self) -> Iterator[None]:
        """No gradients, no training noise, and no draw that training would miss."""
        modes = {module: module.training for module in self.modules()}
        self.eval()
        try:
            kind = "mps" if self.device.type == "mps" else "cuda"
            gpus = [self.device] if self.device.type == kind else []
            with torch.no_grad(), torch.random.fork_rng(gpus, device_type=kind):
                yield
        finally:
            for module, training in modes.items():
                module.training = training


def _are_bytes(images: NDArray[Any] | Tensor) -> bool:
    """Whether white is 255, and not 1. Floats may be either, and their range tells which."""
    if images.ndim != 4:
        raise ValueError(f"images must have the shape (N, C, H, W), not {tuple(images.shape)}")
    kind = str(images.dtype).removeprefix("torch.")
    if kind == "uint8":
        return True
    low, high = float(images.min()), float(images.max())
    if "int" not in kind and 0 <= low <= high <= 1:
        return False
    if 0 <= low <= high <= 255 and ("int" in kind or high >= 2):  # less is a 1 that overshot
        return True
    raise ValueError(
        f"images must be bytes, or floats in [0, 1]; these {kind} span {low:g} to {high:g}"
    )
