"""The surface that every method offers, so that no callback or command asks which one it holds."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import IO, Any, Self

import torch
from numpy.typing import NDArray
from pytorch_lightning import Callback, LightningModule
from torch import Tensor

from clustering.clusterer import Clusterer
from clustering.ranges import check_ranges
from datamodules.arguments import RemembersArguments
from datamodules.augmentation import Augmentation
from datamodules.batches.callbacks import PairMiner, TrainingSample
from datamodules.batches.sizes import unit_batches
from datamodules.images import Batch
from lightning_modules.backbones.export import library_state_dict
from lightning_modules.backbones.pretrained import weights_to_follow
from lightning_modules.shared.loss_log import LossLog
from lightning_modules.shared.modes import evaluation_mode
from lightning_modules.shared.stored_arguments import (
    peek_at_checkpoint,
    store_arguments,
    stored_arguments,
)


class Method(RemembersArguments, LightningModule):
    """A LightningModule that gives `embed`, `losses` and `configure_optimizers`, at the least.

    It sets `neighbours` to a `Neighbours` to say whose images it wants as `batch.partners`, and
    `sample_size` to have that many training images as `sample` while it trains. None of the three
    has a default here, which would hide a layer or a buffer of that name.
    """

    # Whether a step's code runs alike in all epochs. If not, each needs its own CUDA graph.
    same_each_epoch = False
    # Whether `losses` takes GPU kernels of the method's own. A run turns them off if they err.
    gpu_kernels = False

    def __init__(self) -> None:
        super().__init__()
        check_ranges(self, "model.", self.init_arguments)
        self.loss_log = LossLog()

    @property
    def name(self) -> str:
        return type(self).__name__.lower()

    @property
    def learns(self) -> bool:
        return any(parameter.requires_grad for parameter in self.parameters())

    @property
    def phase(self) -> object:
        """While this stays the same, one CUDA graph serves every step."""
        return None if self.same_each_epoch else self.current_epoch

    @property
    def global_step(self) -> int:
        self._refuse_capture("reads global_step")
        return super().global_step

    @property
    def ranks(self) -> int:
        try:
            return self.trainer.world_size
        except RuntimeError:  # it has no trainer
            return 1

    @property
    def pretrained_identity(self) -> dict[str, str] | None:
        """Of a frozen network that it holds: a `repository` and a `revision`, or a `digest`."""
        return None

    def embed(self, images: Tensor) -> Tensor:
        """The features to cluster: (B, C, H, W) in [0, 1] -> (B, D)."""
        raise NotImplementedError

    def members(self) -> list[tuple["Method", float]]:
        """The methods whose features `embed` joins, with their weights. Each is cached alone."""
        return [(self, 1.0)]

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        """The weighted terms whose sum a training step lowers. It needs no trainer."""
        raise NotImplementedError

    def own_clusterer(self) -> Clusterer | None:
        """The method's own clusters, if it has any, as a clusterer of its features."""
        return None

    def neighbour_features(self, images: NDArray[Any] | Tensor) -> Tensor:
        """The features by which a pool of neighbours is searched."""
        return self.embed_all(images)

    def pictures(self, images: Tensor) -> dict[str, Tensor]:
        """Grids for TensorBoard, each (rows, columns, C, H, W) in [0, 1], from a few images."""
        return {}

    def cluster_pictures(self) -> Tensor | None:
        """What each of its own clusters stands for, as frames: (clusters, frames, C, H, W)."""
        return None

    def write_files(self, folder: Path, images: Mapping[str, Any]) -> None:
        """Files of its own for the run folder. `images` holds each split's names and pixels."""

    def details(self) -> dict[str, object]:
        """What results must say beside the method's name, such as a changed objective."""
        return {}

    def backbone_state_dict(self) -> dict[str, Tensor]:
        """The trained backbone, for `torchvision.models.get_model` or `timm.create_model`.

        That model loads it strictly, and gives the same feature maps; its classifier is untrained.
        It takes three channels, even after training on grey images, in [0, 1] or, after a name of
        weights, normalised as for those. For `resnet18_cifar` and its like, first give the model
        `conv1 = Conv2d(3, 64, 3, padding=1, bias=False)` and `maxpool = Identity()`.
        """
        return library_state_dict(self)

    def settings_for_handwriting(self) -> dict[str, str]:
        """Those in use that assume light strokes on black, each with the value that ends it."""
        found = {name: "false" for name in ("deskew", "normalise_size") if self.details().get(name)}
        for name, views in vars(self).items():
            if isinstance(views, Augmentation):
                found |= {f"{name}.clutter": "0"} if views.clutter else {}
                found |= {f"{name}.stroke_threshold": "null"} if views.stroke_threshold else {}
        return found

    def configure_callbacks(self) -> Sequence[Callback] | Callback:
        """So that a trainer of one's own serves pairs and the sample too."""
        present = set(map(type, self.trainer.callbacks))  # type: ignore[attr-defined]
        return [kind() for kind in (PairMiner, TrainingSample) if kind not in present]

    def set_sample(self, images: NDArray[Any] | Tensor | None) -> None:
        """Take the `sample_size` images, (N, C, H, W), as training starts, and None as it ends."""
        self.sample = images

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        store_arguments(checkpoint, self)

    @classmethod
    def load_from_checkpoint(
        cls,
        checkpoint_path: str | Path | IO[bytes],
        map_location: Any = None,
        hparams_file: str | Path | None = None,
        strict: bool | None = None,
        weights_only: bool | None = None,
        **kwargs: Any,
    ) -> Self:
        """Lightning's. The checkpoint gives the arguments that `kwargs` does not."""
        if hparams_file is None:
            checkpoint = peek_at_checkpoint(checkpoint_path, weights_only)
            kwargs |= stored_arguments(cls, checkpoint, checkpoint_path, kwargs)
        with nullcontext() if strict is False else weights_to_follow():
            return super().load_from_checkpoint(
                checkpoint_path, map_location, hparams_file, strict, weights_only, **kwargs
            )

    def training_step(self, batch: Batch, batch_idx: int) -> Tensor | None:
        self.loss_log.curves = {}
        return self.total(self.losses(batch))

    def validation_step(self, batch: Batch, batch_idx: int) -> Tensor:
        return self.embed(self.to_unit(batch.images)).float()

    def total(self, terms: dict[str, Tensor], name: str = "loss") -> Tensor:
        """Log the terms and their sum, and stop if one is not finite."""
        total = self.loss_log.add_up(terms, name)
        if not self.loss_log.deferred:
            self.loss_log.watch(self.global_step)
            self.log_dict(self.loss_log.curves)
        return total

    @torch.compiler.disable
    def plot(self, name: str, value: Tensor) -> None:
        """Add a curve from within `losses`. Unlike `log`, this works in a CUDA graph."""
        self.loss_log.plot(name, value)

    def log(self, *args: Any, **kwargs: Any) -> None:
        self._refuse_capture("calls log, and not plot")
        super().log(*args, **kwargs)

    def whole_batch(self, rows: Tensor, views: int = 1) -> Tensor:
        """The rows of all devices, with their gradients, ordered as one device would hold them.

        `rows` has all first views, then all second views, and so on.
        """
        if self.ranks == 1:
            return rows
        everyone = self.trainer.strategy.all_gather(rows, sync_grads=rows.requires_grad)
        return everyone.unflatten(1, (views, -1)).transpose(0, 1).flatten(0, 2)

    def to_unit(self, images: Tensor) -> Tensor:
        """`uint8` images as numbers in [0, 1] on this method's device."""
        return images.to(self.device).to(self.dtype) / 255

    def batches(self, images: NDArray[Any] | Tensor) -> Iterator[Tensor]:
        return unit_batches(images, self.device, self.dtype)

    def embed_all(self, images: NDArray[Any] | Tensor) -> Tensor:
        """The features of any number of images, which are bytes or floats in [0, 1]."""
        with self.evaluating():
            return torch.cat([self.embed(batch).float() for batch in self.batches(images)])

    @contextmanager
    def evaluating(self) -> Iterator[None]:
        """No gradients, no training noise, and no draw that training would miss."""
        kind = "mps" if self.device.type == "mps" else "cuda"
        gpus = [self.device] if self.device.type == kind else []
        with evaluation_mode(self), torch.no_grad(), torch.random.fork_rng(gpus, device_type=kind):
            yield

    def _refuse_capture(self, deed: str) -> None:
        """A CUDA graph would hold that one step's value for good."""
        if self.loss_log.deferred:
            raise RuntimeError(f"the method's step {deed}")
