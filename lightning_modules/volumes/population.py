"""Which volumes live: the dropping of spare ones, restarts, and the trials that count objects."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from lightning_modules.method import Images
from lightning_modules.shared.modes import full_precision
from lightning_modules.volumes.posing import Posing

MOST_COMPARED = 400  # images
# Even the loss of a twin raises the sum of the images' log errors: by what any volume can learn by
# heart, and by a little for each image that its host has only begun to explain.
MEMORISED, UNSETTLED = 10.0, 0.25
HOSTING = 0.2  # a volume is a host if it takes more than this share of the dropped one's images


class Population(Posing):
    """Moves volumes about during training. The living ones come first."""

    spare: int
    alive: int
    splits: bool
    needed: Tensor  # of each volume: a trial has shown that it must stay
    displaced: Tensor  # of each image: it was the volume's whose drop is on trial
    errors_before: Tensor  # the images' errors before that drop
    state_before: Tensor  # the weights and the tallies, flat

    def _renew(self, step: int, steps: float, images: Callable[[], Images]) -> None:
        """Drop the least useful volume, or make it a copy of the worst, when either is due."""
        schedule = self.schedule
        self.alive = self.clusters + schedule.spare_at((step - 1) / steps, self.spare)
        while self.alive > self.clusters + schedule.spare_at(step / steps, self.spare):
            self._drop(self.worth[: self.alive].argmin())
        trial = schedule.trial_at(step, steps, len(self.logits)) if self.counts else None
        if trial is not None:
            self._try_fewer(images()[:MOST_COMPARED], is_last=trial == len(self.logits))
        if schedule.restarts_at(step, step / steps):
            worst, useless = self.misfit[: self.alive].argmax(), self.worth[: self.alive].argmin()
            self.misfit[worst] /= 2
            self._copy(worst, to=useless)
            self._swap(useless, self.alive - 1)
        self.splits = schedule.splits_at(step, steps)

    @torch.no_grad()
    def _try_fewer(self, images: Images, is_last: bool) -> None:
        """Judge the drop that is on trial, and then try that of the next volume.

        Two volumes of one object share out its views, so each seems needed until the other has had
        time to take over. A volume returns if the images are still explained far worse by then.
        """
        if self.displaced.any():
            before, displaced = self.errors_before[: len(images)], self.displaced[: len(images)]
            if is_missed(self._least_errors(images), before, displaced):
                self._undo_trial()
            self.displaced.zero_()
        candidates = self.worth[: self.alive].where(~self.needed[: self.alive], math.inf)
        if not is_last and self.alive > 2 and candidates.min() < math.inf:
            errors, winners = self._least_errors(images).min(1)
            self.errors_before[: len(images)] = errors
            self.displaced[: len(images)] = winners == candidates.argmin()
            self._drop(candidates.argmin())
            self.state_before.copy_(self._flat_state())
        self.clusters = self.alive
        self._keep_findings()

    def _undo_trial(self) -> None:
        """Bring the dropped volume back, and rid the others of what its images taught them."""
        tables = self._state()
        for table, kept in zip(
            tables, self.state_before.split([t.numel() for t in tables]), strict=True
        ):
            table.copy_(kept.view_as(table))
        self.needed[self.alive], self.worth[self.alive] = True, self.worth.max()
        self.alive += 1

    def _least_errors(self, images: Images) -> Tensor:
        """Compute each image's error under each living volume, with no chance in it: (N, K)."""
        with full_precision(self.logits):
            seen = self._outline(torch.cat(list(self.batches(images))))
            cameras, living = self._cameras(by_encoder=True), slice(self.alive)
            rays = self._depths(self._density(living), cameras, self.perspective)
            views = self._outlines(living, *rays, cameras, self.schedule.blur[1])
            return self._errors(seen, views, cameras, 0).amin(1)

    @torch.no_grad()
    def _drop(self, volume: Tensor) -> None:
        """Move a volume behind the living ones, from where it can return."""
        self.alive -= 1
        self._swap(volume, self.alive)
        self.worth[self.alive] = -1

    @torch.no_grad()
    def _swap(self, volume: Tensor, place: int) -> None:
        pair = torch.stack([volume, torch.full_like(volume, place)])
        for table in self._tables():
            table[pair] = table[pair.flip(0)]

    @torch.no_grad()
    def _copy(self, volume: int | Tensor, to: Tensor) -> None:
        """Copy a volume and its optimiser state over another. The E step then parts the two."""
        for table in self._tables():
            table[to] = table[volume]

    def _state(self) -> list[Tensor]:
        """The weights and the tallies, which have a row for each volume."""
        colours = [self.colours.own, self.colours.changes] if self.colours else []
        return [self.logits, *colours, self.worth, self.misfit, self.up]

    def _flat_state(self) -> Tensor:
        return torch.cat([table.detach().flatten() for table in self._state()])

    def _tables(self) -> list[Tensor]:
        """All the tensors that have a row for each volume, the optimiser's too."""
        state, own = self.trainer.optimizers[0].state, self._state()
        moments = [
            moment for table in own for moment in state.get(table, {}).values() if moment.dim()
        ]
        return [*own, *moments, self.needed]


def is_missed(errors: Tensor, before: Tensor, displaced: Tensor) -> bool:
    """Tell whether the images have lost more by a volume's absence than a twin's would cost them.

    Args:
        errors: Each image's error under each of the other volumes, (N, K).
        before: Each image's least error while the volume was there, (N,).
        displaced: Whether that error was the volume's, (N,).
    """
    least, winners = errors.min(1)
    taken = torch.bincount(winners[displaced], minlength=errors.shape[1]) / displaced.sum()
    touched = displaced | (taken[winners] > HOSTING)  # a host's own images suffer too
    rise = (least / before).log()[touched].sum()
    return bool(rise > MEMORISED + UNSETTLED * displaced.sum())
