"""What trained volumes give: each image's cluster and pose, and pictures of the shapes."""

import math
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import torch
from torch import Tensor

from clustering.linear_head import LinearHead
from lightning_modules.method import Images
from lightning_modules.shared.modes import evaluation_mode, full_precision
from lightning_modules.shared.posed import Poses
from lightning_modules.volumes import encoder, matching, poses, viewpoints
from lightning_modules.volumes.encoder import Encoder, Examples
from lightning_modules.volumes.lessons import taught
from lightning_modules.volumes.matching import Outline, blurred
from lightning_modules.volumes.mixture import Mixture
from lightning_modules.volumes.schedule import Schedule
from lightning_modules.volumes.shapes import SHAPES, Shape

TURNS, DIRECTIONS_AT_ONCE = 360, 128
NEAR = math.cos(math.radians(20))  # a rotation's confidence is the probability of those so near it
# Smaller errors tell little of a pose, and less with colours, which a volume can learn by heart.
SHARPNESS, UNTELLING = 8.0, (0.01, 0.1)
T = TypeVar("T")


class Match(NamedTuple):
    """Some images, and the view that each is most like."""

    images: Outline
    views: Outline
    clusters: Tensor
    cameras: Tensor
    angles: Tensor  # by which the views turn
    confidence: Tensor


class Posing(Mixture):
    """Searches the volumes' views for those that explain images, or lets the encoder find them."""

    finds_poses = True
    schedule: Schedule
    final_directions: int
    use_encoder: bool

    def embed(self, images: Tensor) -> Tensor:
        with full_precision(images):
            logits = self._logits(self._outline(images), self.use_encoder)
        scores = logits.logsumexp(1) if self.use_encoder else logits.amax(1)
        return scores - scores.amax(1, keepdim=True)

    def own_clusterer(self) -> LinearHead:
        return LinearHead.with_weights(torch.eye(self.clusters), torch.zeros(self.clusters))

    def estimate_poses(self, images: Images) -> Poses:
        """Find the cluster and the rotation of each image, (N, C, H, W)."""
        if images.ndim != 4 or images.shape[1] != self.cutouts.channels:
            wanted = f"(N, {self.cutouts.channels}, H, W)"
            raise ValueError(f"the images must have the shape {wanted}, not {tuple(images.shape)}")
        found = []
        with self.evaluating(), full_precision(self.logits):
            for batch in self.batches(images):
                match = self._match(self._outline(batch), self.use_encoder)
                flaws = match.images.spectra - matching.turned(match.views.spectra, match.angles)
                misfit = flaws.flatten(1).square().sum(1) / match.images.detail
                found.append(
                    (
                        match.clusters,
                        poses.turned(match.cameras, match.angles),
                        match.confidence,
                        (1 - misfit).clamp_min(0),
                    )
                )
        return Poses(*(torch.cat(column).cpu() for column in zip(*found, strict=True)))

    def draw(self, cluster: int, rotation: Tensor, side: int = 64) -> Tensor:
        """Draw a cluster's object at a rotation, (3, 3), on black: (C, side, side) in [0, 1]."""
        return self._shape(cluster).draw(rotation.cpu().float(), side)

    def rotation_at(self, cluster: int, azimuth: float, elevation: float) -> Tensor:
        """Give the rotation of a level camera that sees a cluster's object from these degrees."""
        return self._shape(cluster).camera(math.radians(azimuth), math.radians(elevation))

    def cluster_pictures(self) -> Tensor:
        return torch.stack([self._shape(cluster).turning() for cluster in range(self.clusters)])

    def write_files(self, folder: Path, images: Any) -> None:
        (folder / SHAPES).mkdir(exist_ok=True)
        for cluster in range(self.clusters):
            self._shape(cluster).mesh().export(folder / SHAPES / f"{cluster}.ply")

    def _shape(self, cluster: int) -> Shape:
        @torch.no_grad()
        def build() -> Shape:
            volume = self._kept[cluster, None]
            paint = partial(self._colours_at, volume)
            up = torch.eye(3)[2] if self.upright else self.up[volume[0]].float().cpu()
            return Shape(self._density(volume)[0].float().cpu(), paint, up, float(self.perspective))

        if not 0 <= cluster < self.clusters:
            raise ValueError(f"there is no cluster {cluster}; they are 0 to {self.clusters - 1}")
        return self._once(("shape", int(cluster)), build)

    @torch.no_grad()
    def _colours_at(self, volume: Tensor, points: Tensor) -> Tensor:
        """Give a volume's colours at some points, (N, C). One that has none is white."""
        if not self.colours:
            return torch.ones(len(points), self.cutouts.channels)
        found = self.colours.at(volume, points[None].to(self.logits))
        return found[0, :-1].T.float().cpu().clamp(0, 1)

    def _outline(self, images: Tensor) -> Outline:
        return Outline.of(blurred(self._layers(images), self.schedule.blur[1]))

    def _cameras(self, by_encoder: bool) -> Tensor:
        count = encoder.DIRECTIONS if by_encoder else self.final_directions
        return viewpoints.directions(count, self.upright, self.logits)

    def _views(self, by_encoder: bool) -> Outline:
        """Render the clusters' volumes from all directions, and keep the result."""

        @torch.no_grad()
        def render() -> Outline:
            kept, blur = self._kept, self.schedule.blur[1]
            density = self._density(kept)
            parts = [
                self._outlines(kept, *self._depths(density, some, self.perspective), some, blur)
                for some in self._cameras(by_encoder).split(DIRECTIONS_AT_ONCE)
            ]
            return Outline(*map(torch.cat, zip(*parts, strict=True)))

        return self._once(("views", by_encoder, self.logits.device, self.logits.dtype), render)

    def _logits(self, images: Outline, by_encoder: bool) -> Tensor:
        """Compute how likely each direction and cluster is for each image: (B, D, K)."""
        if self.encoder and by_encoder:
            with evaluation_mode(self.encoder):
                return self.encoder(images.spectra, self.upright)[..., : self.clusters]
        first, last = self.schedule.temperature
        return -self._errors(images, self._views(False), self._cameras(False), last).log() / first

    def _match(self, images: Outline, by_encoder: bool) -> Match:
        logits, cameras = self._logits(images, by_encoder), self._cameras(by_encoder)
        clusters = (logits.logsumexp(1) if by_encoder else logits.amax(1)).argmax(1)
        own = logits[torch.arange(len(logits)), :, clusters]
        direction = own.argmax(1)
        views = self._views(by_encoder).take(direction * self.clusters + clusters)
        chances = (
            own if by_encoder else self._belief((-own * self.schedule.temperature[0]).exp())
        ).softmax(1)
        confidence = (chances * (cameras[direction, 2] @ cameras[:, 2].T > NEAR)).sum(1)
        angles = torch.zeros_like(confidence)
        if not self.upright:
            errors = (
                matching.errors_by_turn(images, views, TURNS)
                + 1
                + (views.energy / images.energy)[:, None]
            )
            turns = torch.arange(TURNS).to(errors) * (2 * math.pi / TURNS)
            angles, chances = turns[errors.argmin(1)], self._belief(errors).softmax(1)
            confidence = confidence * (chances * ((turns - angles[:, None]).cos() > NEAR)).sum(1)
        return Match(images, views, clusters, cameras[direction], angles, confidence)

    def _belief(self, errors: Tensor) -> Tensor:
        """Turn the errors of poses into their logits."""
        return -SHARPNESS * (errors + UNTELLING[bool(self.colours)]).log()

    @torch.no_grad()
    def _teach_encoder(self, images: Images, steps: int, progress: bool) -> None:
        """Train the encoder on renderings, and on images as the search explains them."""
        assert self.encoder
        self._forget()
        seen, flaws = [], []
        for batch in self.batches(images):
            match = self._match(self._outline(batch), False)
            seen.append((match.images.spectra.float(), match.clusters, match.cameras[:, 2].float()))
            flaws.append(matching.turned(match.images.spectra, -match.angles) - match.views.spectra)
        real, residuals = (
            Examples(*map(torch.cat, zip(*seen, strict=True))),
            torch.cat(flaws).float(),
        )
        towards = self._cameras(False)[:, 2].repeat_interleave(self.clusters, 0).float()
        views = Examples(
            self._views(False).spectra.float(),
            torch.arange(len(towards), device=self.device) % self.clusters,
            towards,
        )
        pupil = Encoder(self.encoder.layers, self.encoder.volumes).to(self.device)
        own = self._cameras(True)[:, 2].float()
        taught(
            pupil,
            lambda: pupil.lesson(real, residuals, views, own, self.upright),
            steps,
            "Teaching the encoder",
            progress,
        )
        self.encoder.load_state_dict(pupil.state_dict())

    def _once(self, key: object, work: Callable[[], T]) -> T:
        if torch.compiler.is_exporting():
            return work()
        if key not in self._worked_out:
            self._worked_out[key] = work()
        return self._worked_out[key]
