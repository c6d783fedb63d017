"""The volumes' weights, and how they are rendered and compared with images."""

import math
from typing import Any, Literal

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from lightning_modules.method import Method
from lightning_modules.volumes import matching, projection, viewpoints
from lightning_modules.volumes.appearance import Appearance, Colours
from lightning_modules.volumes.cutouts import Cutouts, Ground
from lightning_modules.volumes.encoder import Encoder
from lightning_modules.volumes.matching import Outline, blurred

FIRST_PERSPECTIVE, TINY = 0.3, 1e-4
FIRST_SIDE = 36  # at which the first blob has its opacity; at another its cells make up for that


class Mixture(Method):
    """Volumes of density, with their colours and what they know of the ground and the cameras."""

    worth: Tensor  # of each volume: by how much the log of its images' errors would rise without it
    misfit: Tensor  # the summed error of its images
    up: Tensor  # the mean of its cameras' upward directions
    elevations: Tensor  # the share of upright cameras in each band
    findings: Tensor  # the values of `clusters`, `upright` and `cutouts.has_learned`
    clusters: int
    fused: bool

    def __init__(
        self,
        channels: int,
        count: int,
        side: int,
        appearance: Appearance | None,
        ground: Ground,
        zoom: bool,
        upright: bool | Literal["auto"],
        counts: bool,
        has_encoder: bool,
    ) -> None:
        """Start `count` volumes as the same blob. With `counts`, training finds their number."""
        super().__init__()
        self.side, self.counts, self.upright = side, counts, upright is True
        self.surveys = ground != "plain" or upright == "auto"
        blob = math.log(FIRST_SIDE / side) - 1.5 - 6 * projection.squared_radii(side, torch.ones(1))
        self.logits = nn.Parameter(blob.repeat(count, 1, 1, 1))
        self.perspective = nn.Parameter(torch.tensor(FIRST_PERSPECTIVE))
        self.colours = appearance and Colours(count, channels, appearance)
        self.cutouts = Cutouts(channels, side, ground, zoom, texture=bool(appearance))
        layers = 1 + (channels + 1) * bool(appearance)
        self.encoder = Encoder(layers, self.clusters).requires_grad_(False) if has_encoder else None
        for name, shape in ("worth", [count]), ("misfit", [count]), ("up", [count, 3]):
            self.register_buffer(name, torch.zeros(shape))
        # A checkpoint holds each of these only if its settings need it.
        elevations = F.normalize(torch.tensor(viewpoints.FIRST_ELEVATIONS).float(), 1, 0)
        self.register_buffer("elevations", elevations, persistent=upright is not False)
        self.register_buffer("findings", torch.zeros(3).long(), persistent=counts or self.surveys)
        self._keep_findings()
        self._forget()

    def _keep_findings(self) -> None:
        """Put them into a buffer. A step reads the plain values, since a GPU would make it wait."""
        self.findings.copy_(torch.tensor([self.clusters, self.upright, self.cutouts.has_learned]))

    def _load_from_state_dict(self, state: dict[str, Tensor], prefix: str, *rest: Any) -> None:
        self._forget()
        if f"{prefix}findings" in state:
            self.clusters, upright, has_learned = map(int, state[f"{prefix}findings"])
            self.upright, self.cutouts.has_learned = bool(upright), bool(has_learned)
        super()._load_from_state_dict(state, prefix, *rest)

    def _forget(self) -> None:
        """Drop what was worked out from the weights, since they change."""
        self._worked_out: dict[Any, Any] = {}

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

    def _depths(
        self, density: Tensor, cameras: Tensor, perspective: Tensor
    ) -> tuple[Tensor, Tensor]:
        render = projection.fused_depths if self._fuses(density) else projection.plain_depths
        return render(density, cameras, perspective)

    def _layers(self, images: Tensor) -> Tensor:
        """Cut the images' objects out, as the layers in which they are compared."""
        images, masks = self.cutouts(images)
        if not self.colours:
            return matching.silhouettes_of(masks)[:, None]
        return self.colours.layers(
            matching.silhouettes_of(masks), matching.colours_of(images, masks)
        )

    def _rendered(
        self, which: slice | Tensor, depths: Tensor, fronts: Tensor, cameras: Tensor
    ) -> Tensor:
        """Turn the rays of K volumes and D cameras, (K, D, S, S), into (K, D, layers, S, S)."""
        cover = 1 - (-depths).exp()
        if not self.colours:
            return cover.unsqueeze(2)
        perspective = self.perspective.detach()
        return self.colours.layers(
            cover, self.colours.shaded(which, fronts, cover.detach(), cameras, perspective)
        )

    def _outlines(
        self, which: slice | Tensor, depths: Tensor, fronts: Tensor, cameras: Tensor, blur: float
    ) -> Outline:
        """Describe the views whose rays are (D, K, S, S), a direction after the other."""
        layers = self._rendered(
            which, depths.transpose(0, 1), fronts.transpose(0, 1), cameras[None]
        )
        return Outline.of(blurred(layers.transpose(0, 1).flatten(0, 1), blur))

    def _errors(
        self, images: Outline, views: Outline, cameras: Tensor, temperature: float
    ) -> Tensor:
        """Compute errors at the best turn, relative to the image: (B, directions, volumes)."""
        search = matching.fused_overlaps if self._fuses(images.spectra) else matching.plain_overlaps
        overlaps = (matching.upright_overlaps if self.upright else search)(
            images.spectra, views.spectra
        )
        energy = images.energy[:, None]
        errors = (
            ((energy + views.energy - 2 * overlaps) / energy)
            .clamp_min(TINY)
            .unflatten(1, (len(cameras), -1))
        )
        if self.upright:
            return errors * viewpoints.handicaps(cameras, self.elevations, temperature)[:, None]
        return errors
