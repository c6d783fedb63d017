"""Members of release 0.1.0's `Method` that no shipped method uses any longer."""

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from numpy.typing import NDArray
from pytorch_lightning import LightningModule
from torch import Tensor

from lightning_modules.shared.compiling import compile_losses
from lightning_modules.shared.divergence import DivergenceWatch
from lightning_modules.shared.loss_log import LossLog
from neighbours.pairing import Pairing

if TYPE_CHECKING:
    from lightning_modules._released.neighbours import Partners


class ReleasedMembers(LightningModule):
    loss_log: LossLog

    def __init__(self) -> None:
        super().__init__()
        self.memory: dict[str, tuple[int, Tensor]] = {}  # see `once_per_epoch`

    @cached_property
    def partners(self) -> "Partners":
        from lightning_modules._released.neighbours import Partners

        self._lent_partners = Partners(cast(Any, self).neighbours)
        return self._lent_partners

    @property
    def finds_own_partners(self) -> bool:
        """Whether it has built `Partners` for its `neighbours`, and so needs none in its batch."""
        wanted, lent = getattr(self, "neighbours", None), getattr(self, "_lent_partners", None)
        pairings = (each for each in vars(self).values() if isinstance(each, Pairing))
        return any(each.settings == wanted and each is not lent for each in pairings)

    @property
    def training_images(self) -> NDArray[np.uint8] | Tensor:
        return cast(Any, self.trainer).datamodule.splits.train.pixels

    def training_batch(self, indices: Tensor) -> Tensor:
        split = cast(Any, self.trainer).datamodule.splits.train
        return cast(Any, self).to_unit(split.images_at(indices))

    def once_per_epoch(self, name: str, compute: Callable[[], Tensor]) -> Tensor:
        """Checkpoints keep the result, so a run that continues mid-epoch has the same one."""
        epoch, value = self.memory.get(name, (-1, None))
        if value is None or epoch != self.current_epoch:
            value = compute()
        self.memory[name] = self.current_epoch, value.to(self.device)
        return self.memory[name][1]

    def compile_losses(self, **options: Any) -> None:
        compile_losses(self, **options)

    @property
    def divergence(self) -> DivergenceWatch:
        return self.loss_log.divergence

    @divergence.setter
    def divergence(self, watch: DivergenceWatch) -> None:
        self.loss_log.divergence = watch

    @property
    def curves(self) -> dict[str, Tensor]:
        return self.loss_log.curves

    @curves.setter
    def curves(self, curves: dict[str, Tensor]) -> None:
        self.loss_log.curves = curves

    @property
    def capturing(self) -> bool:
        return self.loss_log.deferred

    @capturing.setter
    def capturing(self, capturing: bool) -> None:
        self.loss_log.deferred = capturing

    def watch_losses(self, step: int) -> None:
        self.loss_log.watch(step)

    def log_curves(self) -> None:
        self.log_dict(self.loss_log.curves)
