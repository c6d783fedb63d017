"""K-means in which a centre is a 3D volume, and the distance is the least over all rotations.

It is fitted by stochastic EM over the volume and the pose of each image, as electron microscopists
sort particles. docs/volumes.md describes it.
"""

import math
from collections.abc import Callable, Sequence
from typing import Annotated, Any, Literal

import torch
from pytorch_lightning.utilities.types import OptimizerLRSchedulerConfig
from torch import Tensor
from torch.nn import functional as F

from clustering.ranges import AtLeastTwo, NotNegative, Positive, between
from datamodules.images import Batch
from lightning_modules.method import Images
from lightning_modules.optimisation import Optimisation
from lightning_modules.shared.modes import full_precision
from lightning_modules.volumes import matching, poses, viewpoints
from lightning_modules.volumes.appearance import Appearance
from lightning_modules.volumes.cutouts import Ground
from lightning_modules.volumes.matching import Outline, blurred
from lightning_modules.volumes.population import MOST_COMPARED, Population
from lightning_modules.volumes.posing import TURNS
from lightning_modules.volumes.schedule import Schedule

PERSPECTIVE_STEP, PERSPECTIVE_RATE, LIGHT_RATE = 0.03, 0.017, 0.08
EVERY_SO_MANY = 6  # directions are rendered twice, for the slope in the perspective
SINKHORN_STEPS, MEMORY, ELEVATIONS_MEMORY = 20, 0.7, 0.9
MOST_REMEMBERED, MOST_SURVEYED = 20_000, 4000  # images
# A new copy is offered the images that it explains within this factor of the best, if their errors
# lie above this quantile of such. Its logit rises by so much for those, and falls for all others.
NEARLY, WORST, SPLITTING = 1.5, 0.7, 5.0
FEW = 0.01  # of the images; a volume that explains only so many has half of its worth


class Volumes(Population):
    sample_size = MOST_REMEMBERED

    def __init__(
        self,
        image_shape: Sequence[int],
        clusters: AtLeastTwo[int | Literal["auto"]] = 10,
        spare: NotNegative[int] = 6,
        side: Annotated[int, between(9, 128)] = 36,
        schedule: Schedule = Schedule(),
        final_directions: Positive[int] = 1500,
        fused: bool = True,
        optimisation: Optimisation = Optimisation(
            "adam", 0.3, "plateau", momentum=0.7, epsilon=1e-10, second_beta=0.95
        ),
        most_clusters: AtLeastTwo[int] = 16,
        appearance: Appearance | None = None,
        ground: Ground = "plain",
        ground_steps: Positive[int] = 1500,
        zoom: bool = False,
        upright: bool | Literal["auto"] = False,
        encoder_steps: NotNegative[int] = 0,
        use_encoder: bool = False,
    ) -> None:
        """A mixture of volumes, for rigid objects.

        Its features say how well each volume explains an image, and the best is its cluster.

        Args:
            image_shape: Channels, height and width; the data set gives them.
            clusters: The number of volumes at the end. `auto` keeps those that are distinct.
            spare: It starts with this many more, and drops those that are worth least.
            side: The cells along each side of a volume.
            final_directions: From how many directions prediction sees each volume.
            fused: On a CPU, render and search through Numba kernels.
            most_clusters: With `auto`, it starts with this many volumes, and no spare ones.
            appearance: Give the volumes colours. Without them it compares only silhouettes.
            ground: A `plain` ground has the colour of an image's border, and any other must be
                `learned`. `auto` looks at the borders.
            ground_steps: The steps in which a small network learns the ground, before the run.
            zoom: Crop each image about its object, which may then be small in its frame.
            upright: The cameras are level and look from the side or from above, as on a
                turntable. `auto` looks at how the images match each other.
            encoder_steps: The steps in which a network learns from the volumes, at the end.
            use_encoder: Predict with that network, and not by a search.
        """
        if use_encoder and not encoder_steps:
            raise ValueError("model.use_encoder needs an encoder; give model.encoder_steps too")
        self.clusters, self.spare = (clusters, spare) if clusters != "auto" else (most_clusters, 0)
        super().__init__(
            image_shape[0],
            self.clusters + self.spare,
            side,
            appearance,
            ground,
            zoom,
            upright,
            clusters == "auto",
            encoder_steps > 0,
        )
        self.schedule = schedule.with_trials() if self.counts else schedule
        self.optimisation = optimisation
        self.register_buffer("needed", torch.zeros(len(self.logits)).bool(), self.counts)
        self.register_buffer("displaced", torch.zeros(MOST_COMPARED).bool(), self.counts)
        self.register_buffer("errors_before", torch.zeros(MOST_COMPARED), self.counts)
        self.register_buffer("state_before", self._flat_state(), self.counts)
        self.final_directions, self.fused, self.use_encoder = final_directions, fused, use_encoder
        self.ground_steps, self.encoder_steps = ground_steps, encoder_steps
        self.progress, self.alive = 0.0, len(self.logits)  # the living volumes come first
        self.splits = False  # the last of them is a new copy, which takes its twin's worst images
        self._remembered: Tensor | None = None

    @property
    def phase(self) -> object:
        return self.schedule.at(self.progress), self.alive, self.splits

    def details(self) -> dict[str, object]:
        found = {
            "colours": bool(self.colours),
            "learned_ground": self.cutouts.has_learned,
            "upright": self.upright,
            "auto_clusters": self.counts,
            "encoder": self.use_encoder,
        }
        return {name: True for name, holds in found.items() if holds}

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        self._forget()
        now, living = self.schedule.at(self.progress), slice(self.alive)
        with full_precision(self.logits):
            seen, perspective = blurred(self._layers_of(batch), now.blur), self.perspective.detach()
            cameras = viewpoints.directions(now.directions, self.upright, seen, at_random=True)
            density = self._density(living)
            depths, fronts = self._depths(density, cameras, perspective)

            with torch.no_grad():  # the E step draws a volume, a direction and a turn
                images = Outline.of(seen)
                views = self._outlines(living, depths, fronts, cameras, now.blur)
                errors = self._errors(images, views, cameras, now.temperature)  # (B, D, K)
                best = errors.amin(1)
                logits = -best.log() / now.temperature
                if self.splits:
                    logits[:, -1] += SPLITTING * _is_among_worst(best)
                volume = _draw(_evened(logits) if now.balances else logits)
                leeway = now.temperature / 2 * best.amin(1, keepdim=True)
                direction = _draw(-errors[torch.arange(len(seen)), :, volume] / leeway)
                views, drawn = views.take(direction * self.alive + volume), cameras[direction]
                angle = self._drawn_turns(images, views, leeway)
                members = F.one_hot(volume, self.alive).to(seen)
                target, shown = poses.laid_over_views(
                    seen, images, views, angle, drawn, members, self.side
                )
                self._note(best, members, poses.turned(drawn, angle), now.learns_camera)

            depths, fronts = depths[direction, volume], fronts[direction, volume]
            if now.learns_camera:  # by a finite difference, which the kernel can give too
                with torch.no_grad():
                    again, _ = self._depths(
                        density, cameras[::EVERY_SO_MANY], perspective + PERSPECTIVE_STEP
                    )
                    slope = (again[direction // EVERY_SO_MANY, volume] - depths) / PERSPECTIVE_STEP
                    slope *= (direction % EVERY_SO_MANY == 0)[:, None, None]
                depths = depths + slope * (self.perspective - perspective)
            rendered = self._rendered(volume, depths[:, None], fronts[:, None], drawn[:, None])
            error = ((blurred(rendered[:, 0], now.blur) - target).square() * shown).sum((1, 2, 3))
            error = (error / seen.square().sum((1, 2, 3)).clamp_min(1)).mean()
            if not self.colours:
                return {"silhouette": error}
            return {"rendering": error, "plainness": self.colours.penalty(living)}

    def on_train_start(self) -> None:
        """Learn what the images tell of their ground and cameras, and cut each out once."""
        sample = getattr(self, "sample", None)
        if sample is None:
            return
        with torch.no_grad(), full_precision(self.logits):
            if not self.global_step and self.surveys:
                self._on_one_device(
                    lambda: self._survey(torch.cat(list(self.batches(sample[:MOST_SURVEYED]))))
                )
            if len(sample) < MOST_REMEMBERED:
                self._remembered = torch.cat(
                    [self._layers(batch) for batch in self.batches(sample)]
                )

    def on_train_end(self) -> None:
        self._remembered = None

    def on_train_batch_start(self, batch: Batch, batch_idx: int) -> None:
        """Drop or restart volumes when that is due, and at the end teach the encoder."""
        step, steps = self.global_step, self.trainer.estimated_stepping_batches
        self.progress = step / steps
        self._renew(step, steps, lambda: self._sample_or(batch))
        if self.encoder and step == steps - 1:  # by now the volumes hardly move
            images = self._sample_or(batch)[:MOST_SURVEYED]
            self._on_one_device(
                lambda: self._teach_encoder(images, self.encoder_steps, self._shows_progress)
            )

    def configure_optimizers(self) -> OptimizerLRSchedulerConfig:
        if not 0 <= self.trainer.estimated_stepping_batches < math.inf:
            raise ValueError("volumes anneal, so their run needs an end; set --trainer.max_steps")
        rate = self.optimisation.learning_rate
        groups: list[dict[str, Any]] = [
            {"params": [self.logits]},
            {"params": [self.perspective], "lr": PERSPECTIVE_RATE * rate},
        ]
        if colours := self.colours:
            groups.append(
                {"params": [colours.own, colours.changes], "lr": colours.settings.rate * rate}
            )
            groups.append({"params": [colours.light], "lr": LIGHT_RATE * rate})
        return self.optimisation.configure(groups, self.trainer)

    @property
    def _shows_progress(self) -> bool:
        return self.trainer.progress_bar_callback is not None

    def _sample_or(self, batch: Batch) -> Images:
        """The same training images on every device. Only our data modules lend a sample."""
        sample = getattr(self, "sample", None)
        return self.whole_batch(batch.images) if sample is None else sample

    def _layers_of(self, batch: Batch) -> Tensor:
        if self._remembered is None:
            return self._layers(self.to_unit(batch.images))
        # A batch as large as the set would hold some images twice, and miss others.
        is_all = len(self._remembered) <= len(batch.indices)
        return self._remembered if is_all else self._remembered[batch.indices]

    def _drawn_turns(self, images: Outline, views: Outline, leeway: Tensor) -> Tensor:
        """Draw the angle by which each view turns in its image. An upright camera has none."""
        if self.upright:
            return torch.zeros_like(leeway[:, 0])
        turns = _draw(-matching.errors_by_turn(images, views, TURNS) / leeway)
        return turns * (2 * math.pi / TURNS)

    def _survey(self, images: Tensor) -> None:
        self.cutouts.learn(images, self.ground_steps, self._shows_progress)
        if self.init_arguments["upright"] == "auto":
            self.upright = viewpoints.are_upright(
                Outline.of(self._layers(images[:MOST_COMPARED]).float())
            )

    def _on_one_device(self, work: Callable[[], None]) -> None:
        """Let the first device do some work, and give the others its state."""
        if self.trainer.is_global_zero:
            work()
            self._keep_findings()
        if self.ranks > 1:
            state = {name: tensor.cpu() for name, tensor in self.state_dict().items()}
            self.load_state_dict(self.trainer.strategy.broadcast(state))

    def _note(self, best: Tensor, members: Tensor, cameras: Tensor, learns_camera: bool) -> None:
        """Update the tallies of the volumes and the cameras from all devices' images."""
        best, members, cameras = (self.whole_batch(rows) for rows in (best, members, cameras))
        (first, second), (winner, _) = (result.T for result in best.topk(2, largest=False))
        wins, living = F.one_hot(winner, self.alive).to(best) / len(best), slice(self.alive)
        worth = (second / first).log() @ wins / (wins.sum(0) + FEW)
        self.worth[living].lerp_(worth, 1 - MEMORY)
        self.misfit[living].lerp_(first @ wins, 1 - MEMORY)
        self.up[living].lerp_((members / members.sum(0).clamp_min(1)).T @ cameras[:, 1], 1 - MEMORY)
        if self.upright and learns_camera:
            self.elevations.lerp_(viewpoints.bands_of(cameras).mean(0), 1 - ELEVATIONS_MEMORY)


def _draw(logits: Tensor) -> Tensor:
    """Draw one index from each row's softmax, by Gumbel's trick."""
    return (logits - torch.empty_like(logits).exponential_().log()).argmax(1)


def _is_among_worst(errors: Tensor) -> Tensor:
    """Give 1 for the images that the last volume should take from its twin, and -1 for others."""
    least = errors.amin(1)
    near = least.where(errors[:, -1] < NEARLY * least, math.nan)
    return 2.0 * (near > near.float().nanquantile(WORST)) - 1


def _evened(logits: Tensor) -> Tensor:
    """Give each volume an equal share of the batch, by Sinkhorn's steps."""
    for _ in range(SINKHORN_STEPS):
        logits = logits.log_softmax(1).log_softmax(0)
    return logits
