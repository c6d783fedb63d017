"""Which volumes live: the dropping of spare ones, restarts, and the trials that count objects."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from lightning_modules.method import Images
from lightning_modules.shared.modes import full_precision
from lightning_modules.volumes.posing import Posing

MOST_COMPARED = 400  # images
DISTINCT = 0.4  # with `auto`, the least rise in the log of its images' errors that keeps a volume


class Population(Posing):
    """Moves volumes about during training. The living ones come first."""

    spare: int
    alive: int
    splits: bool
    needed: Tensor  # of each volume: a trial has shown that it must stay
    on_trial: Tensor  # the errors that the dropped volume's images had, and 0 for the others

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
        time to take over. A volume returns if its images are still explained far worse by then.
        """
        if (displaced := self.on_trial > 0).any():
            errors = self._least_errors(images).amin(1)
            rise = (errors / self.on_trial[: len(errors)]).log()[displaced[: len(errors)]].mean()
            if rise > DISTINCT:
                self.needed[self.alive], self.worth[self.alive] = True, rise
                self.alive += 1
            self.on_trial.zero_()
        candidates = self.worth[: self.alive].where(~self.needed[: self.alive], math.inf)
        if not is_last and self.alive > 2 and candidates.min() < math.inf:
            errors, winners = self._least_errors(images).min(1)
            self.on_trial[: len(errors)] = errors * (winners == candidates.argmin())
            self._drop(candidates.argmin())
        self.clusters = self.alive
        self._keep_findings()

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

    def _tables(self) -> list[Tensor]:
        """All the tensors that have a row for each volume."""
        weights = [self.logits, *([self.colours.own, self.colours.changes] if self.colours else [])]
        state = self.trainer.optimizers[0].state
        moments = [
            moment for weight in weights for moment in state[weight].values() if moment.dim()
        ]
        return [*weights, *moments, self.worth, self.misfit, self.up, self.needed]
