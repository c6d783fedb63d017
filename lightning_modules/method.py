"""The base class of every method, so that no callback or command asks which one it holds."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import is_dataclass
from pathlib import Path
from typing import IO, Any, Self, cast

import torch
from numpy.typing import NDArray
from pytorch_lightning import Callback, LightningModule
from pytorch_lightning.utilities.types import OptimizerLRSchedulerConfig
from torch import Tensor, nn

from clustering.clusterer import Clusterer
from clustering.ranges import check_ranges
from datamodules.arguments import RemembersArguments
from datamodules.augmentation import Augmentation, examples
from datamodules.batches.callbacks import PairMiner, TrainingSample
from datamodules.batches.sizes import unit_batches
from datamodules.images import Batch
from lightning_modules.backbones.foreign import library_state_dict
from lightning_modules.backbones.pretrained import weights_to_follow
from lightning_modules.optimisation import Optimisation
from lightning_modules.shared.loss_log import LossLog
from lightning_modules.shared.modes import evaluation_mode
from lightning_modules.shared.plain import plain_arguments
from lightning_modules.shared.posed import Poses
from lightning_modules.shared.stored_arguments import CHECKPOINT_KEY, stored_arguments

Images = NDArray[Any] | Tensor  # (N, C, H, W), as bytes or as floats in [0, 1]


class Method(RemembersArguments, LightningModule):
    """A LightningModule that learns features of images without labels.

    A subclass gives `losses`. It also gives `embed`, unless its features are the output of
    `self.encoder`, and `configure_optimizers`, unless `self.optimisation` trains all its weights.
    Arguments whose types have a range from `clustering.ranges` are checked, and so are the fields
    of arguments that are dataclasses.

    It sets `neighbours` to a `Neighbours` to say whose images it wants as `batch.partners`, and
    `sample_size` to have that many training images as `sample` while it trains. None of the three
    has a default here, which would hide a layer or a buffer of that name.
    """

    # Whether a step's code runs alike in all epochs. If not, each needs its own CUDA graph.
    same_each_epoch = False
    # Whether `losses` takes GPU kernels of the method's own. A run turns them off if they err.
    gpu_kernels = False
    # Whether it gives `estimate_poses` and `draw`.
    finds_poses = False
    # The `repository` and `revision`, or the `digest`, of a frozen network that it holds.
    pretrained_identity: dict[str, str] | None = None
    optimisation: Optimisation

    def __init__(self) -> None:
        super().__init__()
        check_ranges(self, "model.", self.init_arguments)
        for name, group in self.init_arguments.items():
            if is_dataclass(group):
                check_ranges(group, f"model.{name}.")
        self.loss_log = LossLog()

    @property
    def name(self) -> str:
        """The method's name in results."""
        return type(self).__name__.lower()

    @property
    def learns(self) -> bool:
        """Whether it has any weights to train."""
        return any(parameter.requires_grad for parameter in self.parameters())

    @property
    def phase(self) -> object:
        """A value that changes whenever the step's code does, and a new CUDA graph is needed."""
        return None if self.same_each_epoch else self.current_epoch

    @property
    def global_step(self) -> int:
        self._refuse_capture("reads global_step")
        return super().global_step

    @property
    def ranks(self) -> int:
        """The number of devices that train it."""
        try:
            return self.trainer.world_size
        except RuntimeError:  # it has no trainer
            return 1

    def embed(self, images: Tensor) -> Tensor:
        """Compute the features to cluster, by default with `self.encoder`.

        Args:
            images: (B, C, H, W) in [0, 1], on this method's device.

        Returns:
            The features, (B, D).
        """
        return cast(nn.Module, self.encoder)(images)

    def members(self) -> list[tuple["Method", float]]:
        """List the methods whose features `embed` joins, with weights. Each is cached alone."""
        return [(self, 1.0)]

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        """Compute the terms of the loss. This needs no trainer.

        Args:
            batch: Its `images` and their `partners` are (B, C, H, W) in `uint8`.

        Returns:
            The weighted terms by name, each a scalar. A training step lowers their sum.
        """
        raise NotImplementedError

    def configure_optimizers(self) -> OptimizerLRSchedulerConfig:
        """Train all parameters as `self.optimisation`, an `Optimisation`, says."""
        return self.optimisation.configure(self.parameters(), self.trainer)

    def own_clusterer(self) -> Clusterer | None:
        """Return the method's own clusters as a clusterer of its features, if it has any."""
        return None

    def neighbour_features(self, images: Images) -> Tensor:
        """Compute the features, (N, D), in which the images' neighbours are sought."""
        return self.embed_all(images)

    def pictures(self, images: Tensor) -> dict[str, Tensor]:
        """Make grids for TensorBoard from a few images, each (rows, columns, C, H, W) in [0, 1].

        By default they show the images under the method's augmentations.
        """
        if not (held := list(self._named_augmentations.values())):
            return {}
        tag = "views" if "views" in self._named_augmentations else "augmentations"
        return {tag: examples(images, held[0], held[-1])}

    def cluster_pictures(self) -> Tensor | None:
        """Draw what each of its own clusters stands for: (clusters, frames, C, H, W)."""
        return None

    def estimate_poses(self, images: Images) -> Poses:
        """Find the object and the rotation of each image, if the method `finds_poses`."""
        raise NotImplementedError

    def draw(self, cluster: int, rotation: Tensor, side: int = 64) -> Tensor:
        """Draw a cluster's object at a rotation that `estimate_poses` gave: (C, side, side)."""
        raise NotImplementedError

    def write_files(self, folder: Path, images: Mapping[str, Any]) -> None:
        """Add its own files to the run folder. `images` holds each split's names and pixels."""

    def details(self) -> dict[str, object]:
        """Return what results must say beside the method's name, such as a changed objective."""
        return {}

    def backbone_state_dict(self) -> dict[str, Tensor]:
        """Export the trained backbone for `torchvision.models.get_model` or `timm.create_model`.

        That model loads it strictly, and gives the same feature maps; its classifier is untrained.
        It takes three channels, even after training on grey images, in [0, 1] or, after a name of
        weights, normalised as for those. For `resnet18_cifar` and its like, first give the model
        `conv1 = Conv2d(3, 64, 3, padding=1, bias=False)` and `maxpool = Identity()`.

        Returns:
            The weights by the library's own names.
        """
        return library_state_dict(self)

    def settings_for_handwriting(self) -> dict[str, str]:
        """List the settings in use that assume light strokes on black, with values to end them."""
        found = {name: "false" for name in ("deskew", "normalise_size") if self.details().get(name)}
        for name, views in self._named_augmentations.items():
            found |= {f"{name}.clutter": "0"} if views.clutter else {}
            found |= {f"{name}.stroke_threshold": "null"} if views.stroke_threshold else {}
        return found

    def configure_callbacks(self) -> Sequence[Callback] | Callback:
        """Add the callbacks that serve pairs and the sample, if the trainer lacks them."""
        present = set(map(type, self.trainer.callbacks))  # type: ignore[attr-defined]
        return [kind() for kind in (PairMiner, TrainingSample) if kind not in present]

    def set_sample(self, images: Images | None) -> None:
        """Take the `sample_size` images, (N, C, H, W), as training starts, and None as it ends."""
        self.sample = images

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        arguments = plain_arguments(self)
        checkpoint[CHECKPOINT_KEY] = {"class": type(self).__name__, "init_args": arguments}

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
        """Build the method from a checkpoint, with the arguments that it was trained with.

        Args:
            checkpoint_path: A run's `checkpoints/last.ckpt`, or an open file.
            map_location: The device for the weights, as in Lightning.
            hparams_file: A file of arguments to use in place of the checkpoint's.
            strict: Whether every weight must match, as in Lightning.
            weights_only: Whether the file may hold only plain data, as in `torch.load`.
            **kwargs: Arguments of `__init__` that replace the stored ones. An object that a
                checkpoint cannot hold, such as a module of your own, must be given again.

        Returns:
            The method, with its trained weights.
        """
        if hparams_file is None:
            kwargs |= stored_arguments(cls, checkpoint_path, weights_only, kwargs)
        with nullcontext() if strict is False else weights_to_follow():
            return super().load_from_checkpoint(
                checkpoint_path, map_location, hparams_file, strict, weights_only, **kwargs
            )

    def training_step(self, batch: Batch, batch_idx: int) -> Tensor:
        """Log the terms of `losses`, stop if one is not finite, and return their sum."""
        self.loss_log.curves = {}
        total = self.loss_log.add_up(self.losses(batch))
        if not self.loss_log.deferred:
            self.loss_log.watch(self.global_step)
            self.log_dict(self.loss_log.curves)
        return total

    def validation_step(self, batch: Batch, batch_idx: int) -> Tensor:
        return self.embed(self.to_unit(batch.images)).float()

    @torch.compiler.disable
    def plot(self, name: str, value: Tensor) -> None:
        """Add a curve from within `losses`. Unlike `log`, this works in a CUDA graph."""
        self.loss_log.plot(name, value)

    def log(self, *args: Any, **kwargs: Any) -> None:
        self._refuse_capture("calls log, and not plot")
        super().log(*args, **kwargs)

    def whole_batch(self, rows: Tensor, views: int = 1) -> Tensor:
        """Gather the rows of all devices, with their gradients, in one device's order.

        `rows` has all first views, then all second views, and so on.
        """
        if self.ranks == 1:
            return rows
        everyone = self.trainer.strategy.all_gather(rows, sync_grads=rows.requires_grad)
        return everyone.unflatten(1, (views, -1)).transpose(0, 1).flatten(0, 2)

    def to_unit(self, images: Tensor) -> Tensor:
        """Convert `uint8` images to numbers in [0, 1] on this method's device."""
        return images.to(self.device).to(self.dtype) / 255

    def batches(self, images: Images) -> Iterator[Tensor]:
        """Yield the images in batches, as numbers in [0, 1] on this method's device."""
        return unit_batches(images, self.device, self.dtype)

    def embed_all(self, images: Images) -> Tensor:
        """Compute the features of any number of images, in evaluation mode.

        Args:
            images: An array or a tensor, (N, C, H, W), of bytes or of floats in [0, 1].

        Returns:
            The features, (N, D), in float32 on this method's device.
        """
        return self.apply_to_all(self.embed, images)

    def apply_to_all(self, network: Callable[[Tensor], Tensor], images: Images) -> Tensor:
        """Run `network` on the images a batch at a time, in evaluation mode, and join the rows."""
        with self.evaluating():
            return torch.cat([network(batch).float() for batch in self.batches(images)])

    @contextmanager
    def evaluating(self) -> Iterator[None]:
        """Enter evaluation mode without gradients, and restore the random state afterwards."""
        kind = "mps" if self.device.type == "mps" else "cuda"
        gpus = [self.device] if self.device.type == kind else []
        with evaluation_mode(self), torch.no_grad(), torch.random.fork_rng(gpus, device_type=kind):
            yield

    @property
    def _named_augmentations(self) -> dict[str, Augmentation]:
        return {name: held for name, held in vars(self).items() if isinstance(held, Augmentation)}

    def _refuse_capture(self, deed: str) -> None:
        """Raise while a CUDA graph is captured, since it would keep one step's value for good."""
        if self.loss_log.deferred:
            raise RuntimeError(f"the method's step {deed}")
