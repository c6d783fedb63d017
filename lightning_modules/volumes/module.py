"""K-means in which a centre is a 3D volume, and the distance is the least over all rotations.

It is fitted by stochastic EM over the volume and the pose of each image, as electron microscopists
sort particles. docs/volumes.md describes it.
"""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

import torch
from pytorch_lightning.utilities.types import OptimizerLRSchedulerConfig
from torch import Tensor, nn
from torch.nn import functional as F

from clustering.linear_head import LinearHead
from clustering.ranges import AtLeastTwo, NotNegative, Positive, between
from datamodules.images import Batch
from lightning_modules.method import Images, Method
from lightning_modules.optimisation import Optimisation
from lightning_modules.shared.modes import full_precision
from lightning_modules.volumes import matching, poses, projection, shapes
from lightning_modules.volumes.matching import Outline, blurred, silhouettes_of
from lightning_modules.volumes.schedule import Schedule

FRAME = 8 / 9  # of a volume's side, which leaves room around an object that fills the image
TURNS = 360
FIRST_PERSPECTIVE, PERSPECTIVE_STEP, PERSPECTIVE_RATE = 0.3, 0.03, 0.017
EVERY_SO_MANY = 6  # directions are rendered twice, for the slope in the perspective
SINKHORN_STEPS, MEMORY, TINY = 20, 0.7, 1e-4


class Volumes(Method):
    worth: Tensor  # of each volume: how much worse its images would be explained without it
    misfit: Tensor  # the summed error of its images
    up: Tensor  # the mean of its cameras' upward directions

    def __init__(
        self,
        image_shape: Sequence[int],
        clusters: AtLeastTwo[int] = 10,
        spare: NotNegative[int] = 6,
        side: Annotated[int, between(9, 128)] = 36,
        schedule: Schedule = Schedule(),
        final_directions: Positive[int] = 1500,
        fused: bool = True,
        optimisation: Optimisation = Optimisation(
            "adam", 0.3, "plateau", momentum=0.7, epsilon=1e-10, second_beta=0.95
        ),
    ) -> None:
        """A mixture of volumes, for rigid objects on a plain ground. It sees their silhouettes.

        Its features say how well each volume explains an image, and the best is its cluster.

        Args:
            image_shape: Channels, height and width; the data set gives them.
            clusters: The number of volumes at the end.
            spare: It starts with this many more, and drops those that are worth least.
            side: The cells along each side of a volume.
            final_directions: From how many directions prediction sees each volume.
            fused: On a CPU, render and search through Numba kernels.
        """
        super().__init__()
        self.clusters, self.spare, self.side, self.schedule = clusters, spare, side, schedule
        self.final_directions, self.fused, self.optimisation = final_directions, fused, optimisation
        count, ball = clusters + spare, projection.squared_radii(side, torch.ones(1))
        self.logits = nn.Parameter((-1.5 - 6 * ball).repeat(count, 1, 1, 1))  # all the same blob
        self.perspective = nn.Parameter(torch.tensor(FIRST_PERSPECTIVE))
        for name, shape in ("worth", [count]), ("misfit", [count]), ("up", [count, 3]):
            self.register_buffer(name, torch.zeros(shape))
        self.progress, self.alive = 0.0, count  # the living volumes come first
        self._final_views: Outline | None = None

    @property
    def phase(self) -> object:
        return self.schedule.at(self.progress), self.alive

    def embed(self, images: Tensor) -> Tensor:
        logs = self._final_errors(images)[1].amin(1).log()
        return (logs.amin(1, keepdim=True) - logs) / self.schedule.temperature[0]

    def own_clusterer(self) -> LinearHead:
        return LinearHead.with_weights(torch.eye(self.clusters), torch.zeros(self.clusters))

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        self._final_views, now = None, self.schedule.at(self.progress)
        with full_precision(self.logits):
            seen = self._silhouettes(self.to_unit(batch.images), now.blur)
            cameras = poses.even_directions(now.directions, seen) @ poses.random_rotation(seen)
            density = self._density(slice(self.alive))
            depths = self._depths(density, cameras, self.perspective.detach())

            with torch.no_grad():  # the E step draws a volume, a direction and a turn
                images, views = Outline.of(seen), Outline.of(_view(depths.flatten(0, 1), now.blur))
                errors = self._errors(images, views, now.directions)  # (B, D, K)
                best = errors.amin(1)
                logits = -best.log() / now.temperature
                volume = _draw(_evened(logits) if now.balances else logits)
                leeway = now.temperature / 2 * best.amin(1, keepdim=True)
                direction = _draw(-errors[torch.arange(len(seen)), :, volume] / leeway)
                views = views.take(direction * self.alive + volume)
                turn = _draw(-matching.errors_by_turn(images, views, TURNS) / leeway)
                angle, cameras_drawn = turn * (2 * math.pi / TURNS), cameras[direction]
                members = F.one_hot(volume, self.alive).to(seen)
                target, shown = poses.laid_over_views(
                    seen, images, views, angle, cameras_drawn, members, self.side
                )
                self._note(best, members, poses.turned(cameras_drawn, angle)[:, 1])

            depths = depths[direction, volume]
            if now.learns_camera:  # by a finite difference, which the kernel can give too
                with torch.no_grad():
                    nearer = self.perspective + PERSPECTIVE_STEP
                    again = self._depths(density, cameras[::EVERY_SO_MANY], nearer)
                    slope = (again[direction // EVERY_SO_MANY, volume] - depths) / PERSPECTIVE_STEP
                    slope *= (direction % EVERY_SO_MANY == 0)[:, None, None]
                depths = depths + slope * (self.perspective - self.perspective.detach())
            error = ((_view(depths, now.blur) - target).square() * shown).sum((1, 2))
            return {"silhouette": (error / seen.square().sum((1, 2)).clamp_min(1)).mean()}

    def on_train_batch_start(self, batch: Batch, batch_idx: int) -> None:
        """Drop the least useful volume, or make it a copy of the worst, when either is due."""
        step, steps = self.global_step, self.trainer.estimated_stepping_batches
        self.progress = step / steps
        self.alive = self.clusters + self.schedule.spare_at((step - 1) / steps, self.spare)
        while self.alive > self.clusters + self.schedule.spare_at(self.progress, self.spare):
            self._copy(self.alive - 1, to=self.worth[: self.alive].argmin())
            self.alive -= 1
            self.worth[self.alive] = -1
        if self.schedule.restarts_at(step, self.progress):
            worst = self.misfit[: self.alive].argmax()
            self.misfit[worst] /= 2
            self._copy(worst, to=self.worth[: self.alive].argmin())

    def configure_optimizers(self) -> OptimizerLRSchedulerConfig:
        if not 0 <= self.trainer.estimated_stepping_batches < math.inf:
            raise ValueError("volumes anneal, so their run needs an end; set --trainer.max_steps")
        camera_rate = PERSPECTIVE_RATE * self.optimisation.learning_rate
        camera: dict[str, Any] = {"params": [self.perspective], "lr": camera_rate}
        return self.optimisation.configure([{"params": [self.logits]}, camera], self.trainer)

    def estimate_poses(self, images: Images) -> tuple[Tensor, Tensor]:
        """Find each image's cluster, (N,), and its rotation from volume to camera, (N, 3, 3)."""
        found = []
        with self.evaluating():
            cameras = poses.even_directions(self.final_directions, self.logits)
            for batch in self.batches(images):
                outlines, errors = self._final_errors(batch)
                best = errors.flatten(1).argmin(1)
                by_turn = matching.errors_by_turn(outlines, self._views().take(best), TURNS)
                angle = by_turn.argmin(1) * (2 * math.pi / TURNS)
                rotations = poses.turned(cameras[best // self.clusters], angle)
                found.append((best % self.clusters, rotations))
        clusters, rotations = map(torch.cat, zip(*found, strict=True))
        return clusters, rotations

    def cluster_pictures(self) -> Tensor:
        density = self._density(self._kept).detach().cpu()
        films = map(shapes.turning, density, self.up[self._kept].cpu())
        return torch.stack(list(films)).unsqueeze(2)

    def write_files(self, folder: Path, images: Mapping[str, Any]) -> None:
        density = self._density(self._kept).detach().cpu()
        posed = {}
        for split, (names, pixels) in images.items():
            posed[split] = names, *self.estimate_poses(pixels)
        shapes.write_shapes(folder, density, posed)

    def _load_from_state_dict(self, *arguments: Any) -> None:
        self._final_views = None
        super()._load_from_state_dict(*arguments)

    @property
    def _kept(self) -> Tensor:
        """The volumes that are clusters. Until the spare ones are dropped, they may change."""
        return self.worth.topk(self.clusters).indices.sort().values

    def _density(self, which: slice | Tensor) -> Tensor:
        within_ball = projection.squared_radii(self.side, self.logits) <= 1
        return F.softplus(self.logits[which]) * within_ball

    def _fuses(self, like: Tensor) -> bool:
        on_cpu = like.device.type == "cpu" and like.dtype == torch.float32
        return self.fused and on_cpu and not torch.compiler.is_exporting()

    def _depths(self, density: Tensor, cameras: Tensor, perspective: Tensor) -> Tensor:
        render = projection.fused_depths if self._fuses(density) else projection.plain_depths
        return render(density, cameras, perspective)

    def _silhouettes(self, images: Tensor, blur: float) -> Tensor:
        return blurred(silhouettes_of(images, round(FRAME * self.side)), blur)

    def _errors(self, images: Outline, views: Outline, directions: int) -> Tensor:
        """Compute errors at the best turn, relative to the image: (B, directions, volumes)."""
        search = matching.fused_overlaps if self._fuses(images.spectra) else matching.plain_overlaps
        energy = images.energy[:, None]
        errors = (energy + views.energy - 2 * search(images.spectra, views.spectra)) / energy
        return errors.clamp_min(TINY).unflatten(1, (directions, -1))

    @torch.no_grad()
    def _views(self) -> Outline:
        """Render the clusters' volumes from all final directions, and keep the result."""
        views = self._final_views
        if views is None or views.spectra.device != self.logits.device:
            density, blur = self._density(self._kept), self.schedule.blur[1]
            cameras = poses.even_directions(self.final_directions, density).split(256)
            depths = (self._depths(density, some, self.perspective) for some in cameras)
            parts = [Outline.of(_view(depth.flatten(0, 1), blur)) for depth in depths]
            views = Outline(*map(torch.cat, zip(*parts, strict=True)))
            self._final_views = None if torch.compiler.is_exporting() else views
        return views

    def _final_errors(self, images: Tensor) -> tuple[Outline, Tensor]:
        with full_precision(images):
            outlines = Outline.of(self._silhouettes(images, self.schedule.blur[1]))
            return outlines, self._errors(outlines, self._views(), self.final_directions)

    def _note(self, best: Tensor, members: Tensor, ups: Tensor) -> None:
        """Update each volume's worth, misfit and up from all devices' images, so all agree."""
        best, members, ups = (self.whole_batch(rows) for rows in (best, members, ups))
        (first, second), (winner, _) = (result.T for result in best.topk(2, largest=False))
        wins, living = F.one_hot(winner, self.alive).to(best) / len(best), slice(self.alive)
        self.worth[living].lerp_((second / first).log() @ wins, 1 - MEMORY)
        self.misfit[living].lerp_(first @ wins, 1 - MEMORY)
        self.up[living].lerp_((members / members.sum(0).clamp_min(1)).T @ ups, 1 - MEMORY)

    @torch.no_grad()
    def _copy(self, volume: int | Tensor, to: Tensor) -> None:
        """Copy a volume and its optimiser state over another. The E step then parts the two."""
        moments = self.trainer.optimizers[0].state[self.logits].values()
        own = self.logits, self.worth, self.misfit, self.up
        for table in *own, *(moment for moment in moments if moment.shape == self.logits.shape):
            table[to] = table[volume]


def _view(depths: Tensor, blur: float) -> Tensor:
    return blurred(1 - (-depths).exp(), blur)


def _draw(logits: Tensor) -> Tensor:
    """Draw one index from each row's softmax, by Gumbel's trick."""
    return (logits - torch.empty_like(logits).exponential_().log()).argmax(1)


def _evened(logits: Tensor) -> Tensor:
    """Give each volume an equal share of the batch, by Sinkhorn's steps."""
    for _ in range(SINKHORN_STEPS):
        logits = logits.log_softmax(1).log_softmax(0)
    return logits
