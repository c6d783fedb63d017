"""The SCAE: pixels to parts, parts to objects, and the loss. Equation numbers are the study's."""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from importlib.util import find_spec
from typing import Any, Literal

import torch
from pytorch_lightning.utilities.types import OptimizerLRSchedulerConfig
from torch import Tensor, nn
from torch.nn import functional as F

from clustering.neighbours.pairing import Neighbours
from clustering.ranges import NotNegative, Positive
from datamodules.augmentation import Augmentation, augment
from datamodules.images import Batch
from datamodules.preparation.deskew import deskewed, size_normalised
from lightning_modules.backbones import Backbone, backbone_name
from lightning_modules.method import Images
from lightning_modules.optimisation import Optimisation
from lightning_modules.scae import poses
from lightning_modules.scae.fused_likelihood import can_fuse, fused_log_likelihood
from lightning_modules.scae.layers import start_as_released
from lightning_modules.scae.object_capsules import (
    LinearEncoder,
    ObjectDecoder,
    Objects,
    SetTransformer,
    posterior_sparsity,
    prior_sparsity,
    squared_logits,
)
from lightning_modules.scae.parse import NO_OBJECT, Parse, as_matrices, coloured_by_owner
from lightning_modules.scae.part_capsules import PartDecoder, PartEncoder, Parts
from lightning_modules.scae.scene import dense_log_likelihood, reconstruct
from lightning_modules.scae.settings import (
    Agreement,
    LossWeights,
    ObjectSettings,
    PartSettings,
    Side,
    Stages,
)
from lightning_modules.shared.contrast import dense_block, paired_info_nce
from lightning_modules.shared.modes import evaluation_mode, full_precision
from lightning_modules.staged import Stage, StagedMethod

SUMMARY_SIZE, PROJECTION_SIZE = 128, 32


class SCAE(StagedMethod):
    # One optimiser serves the whole run, so the step tells the stage, and no checkpoint holds it.
    optimiser_for_each_stage = False
    get_extra_state, set_extra_state = nn.Module.get_extra_state, nn.Module.set_extra_state

    def __init__(
        self,
        image_shape: Sequence[int],
        parts: Positive[int] = 40,
        objects: Positive[int] = 32,
        classes: Positive[int] = 10,
        canvas: int | None = None,
        presence_noise: NotNegative[float] = 2.0,
        part_capsules: PartSettings = PartSettings(),
        object_capsules: ObjectSettings = ObjectSettings(),
        weights: LossWeights = LossWeights(),
        views: Augmentation = Augmentation(),
        view_agreement: bool = False,
        agreement: Agreement = Agreement(),
        neighbours: Neighbours = Neighbours(),
        likelihood_images: Positive[int | None] = None,
        fused: bool = True,
        optimisation: Optimisation = Optimisation(),
        triton: bool = True,
        backbone: Backbone | None = None,
        initialisation: Literal["pytorch", "authors"] = "pytorch",
        stages: Stages = Stages(),
        object_sets: Positive[int] = 1,
        deskew: bool = False,
        normalise_size: bool = False,
    ) -> None:
        """The Stacked Capsule Autoencoder. Its features are the objects' prior presences.

        Args:
            image_shape: Channels, height and width; the data set gives them.
            parts: Part capsules, M.
            objects: Object capsules, K.
            classes: How many classes the sparsity terms expect.
            canvas: Centre each image on a black square of this side.
            presence_noise: Training adds uniform noise up to this size to presence logits.
            view_agreement: Train on two views of each image, and add `agreement` to the loss.
            likelihood_images: Take both likelihoods on only this many images on each device.
            fused: On a CPU, take both likelihoods through Numba kernels, and the published
                convolutions with fewer products.
            triton: On CUDA, take the image likelihood through the Triton kernel, if installed.
            backbone: In place of the part encoder's convolutions: one of ours, a torchvision
                name, `timm/NAME`, or a module.
            initialisation: How the weights of the layers start.
            object_sets: Independent sets of K object capsules on the same parts. The features
                are the presences of all, and the loss is their mean.
            deskew: First centre each light shape on its dark ground, and shear it upright.
            normalise_size: Then scale each such shape to the size of an MNIST digit.
        """
        super().__init__(stages.in_order(optimisation))
        channels, height, width = self.image_shape = tuple(image_shape)
        if canvas is not None and canvas < max(height, width):
            raise ValueError(f"model.canvas is {canvas}, too small for {height}x{width} images")
        self.size = (height, width) if canvas is None else (canvas, canvas)
        self.classes, self.presence_noise, self.weights = classes, presence_noise, weights
        self.views, self.view_agreement, self.agreement = views, view_agreement, agreement
        self.neighbours = neighbours if view_agreement else Neighbours()
        self.object_settings = object_capsules
        self.backbone = None if backbone is None else backbone_name(backbone)
        self.likelihood_images, self.fused = likelihood_images, fused
        self.gpu_kernels = triton and find_spec("triton") is not None
        self.optimisation, self.staging = optimisation, stages
        self.parts_noise = presence_noise if stages.parts_noise is None else stages.parts_noise
        self.deskew, self.normalise_size = deskew, normalise_size
        if view_agreement and (stages.used or object_sets > 1):
            raise ValueError(
                "model.stages and object_sets cannot be combined with model.view_agreement"
            )

        shape = channels, *self.size
        self.part_encoder = PartEncoder(shape, parts, part_capsules, backbone, fused)
        self.part_decoder = PartDecoder(channels, parts, part_capsules)
        inputs = 6 + 1 + part_capsules.features
        if object_capsules.sees_templates:
            inputs += channels * part_capsules.template_size**2
        encoder = LinearEncoder if object_capsules.encoder == "linear" else SetTransformer
        self.object_encoder = encoder(inputs, parts, objects, object_capsules)
        self.object_decoder = ObjectDecoder(objects, parts, object_capsules)
        self.further_encoders, self.further_decoders = nn.ModuleList(), nn.ModuleList()
        for _ in range(object_sets - 1):
            self.further_encoders.append(encoder(inputs, parts, objects, object_capsules))
            self.further_decoders.append(ObjectDecoder(objects, parts, object_capsules))
        if initialisation == "authors":
            given = set(self.part_encoder.convolutions.modules()) if self.backbone else set()
            for layer in self.modules():
                if layer not in given:
                    start_as_released(layer)
        if object_capsules.rigid_start:
            for _, decoder in self._object_sets:
                decoder.start_rigid()
        if view_agreement:
            self.part_summary = dense_block(parts * part_capsules.features, SUMMARY_SIZE)
            self.part_projection = nn.Linear(SUMMARY_SIZE, PROJECTION_SIZE)

    @property
    def stage(self) -> str:
        """The stage's name. It is `both` with no trainer, and in a run with no set end."""
        return super().stage if self.boundaries else "both"

    def forward(self, images: Tensor) -> tuple[Parts, Objects]:
        """Find the parts, and the first set's objects, of images that are on the canvas."""
        parts = self._parts(images)
        return parts, self._objects(parts, *self._object_sets[0])

    def embed(self, images: Tensor) -> Tensor:
        parts = self._parts(self._on_canvas(images))
        sets = [self._objects(parts, *networks) for networks in self._object_sets]
        return torch.cat([objects.prior_presence for objects in sets], 1)

    def parse(self, images: Images, object_set: int = 0) -> Parse:
        """Find the parts of images, (N, C, H, W), and how one set of objects explains them."""
        if not 0 <= object_set < (sets := len(self._object_sets)):
            raise ValueError(f"object_set must be from 0 to {sets - 1}, not {object_set}")
        if not len(images) or tuple(images.shape[1:]) != self.image_shape:
            raise ValueError(
                f"give one or more images of {self.image_shape}, as in training, "
                f"not an array of {tuple(images.shape)}"
            )
        with self.evaluating():
            parts = (self._parts(self._on_canvas(batch)) for batch in self.batches(images))
            found = [self._parse(some, *self._object_sets[object_set]) for some in parts]
        return Parse(*map(torch.cat, zip(*found, strict=True)))

    def validation_step(self, batch: Batch, batch_idx: int) -> Tensor:
        presences = super().validation_step(batch, batch_idx)
        in_use = (presences.amax(0) > 0.5).sum() / len(self._object_sets)
        self.log("val/objects_in_use", in_use, reduce_fx="max", batch_size=1, sync_dist=True)
        return presences

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        images = self.to_unit(batch.images)
        if self.view_agreement:
            images = torch.cat([images, self.to_unit(batch.partners)])
        images = self._on_canvas(images)
        few = self.likelihood_images or len(images)

        if self.stage == "objects":
            with evaluation_mode(self.part_encoder), torch.no_grad():
                parts, terms = self.part_encoder(images, 0), {}
        else:
            if self.stage == "parts" or not self.staging.parts:
                images = augment(images, self.views)
            parts = self._parts(images)
            terms = {"image_likelihood": -self._image_likelihood(parts.first(few), images[:few])}
        if self.stage == "parts":
            return self._weighted(terms)

        sets = self._object_sets
        for encoder, decoder in sets:
            objects = self._objects(parts, encoder, decoder)
            presence = self.whole_batch(objects.prior_presence, views=1 + self.view_agreement)
            own = self._object_terms(parts.first(few), objects.first(few), decoder)
            own |= prior_sparsity(presence, self.classes, self.object_settings.per_image)
            if self.weights.presence_logits:
                own["presence_logits"] = squared_logits(objects.logits)
            terms |= {name: terms.get(name, 0) + term / len(sets) for name, term in own.items()}
        agreement = self._agreement(parts, presence) if self.view_agreement else {}  # has one set
        return self._weighted(terms) | agreement

    def first_step(self, stage: Stage, steps: float) -> int:
        """Return a stage's first step. A stage whose share rounds to no step gets none."""
        return round(stage.start * steps)

    def neighbour_features(self, images: Images) -> Tensor:
        return self.apply_to_all(self._summarise, images)

    def configure_optimizers(self) -> OptimizerLRSchedulerConfig:
        if not self.staging.used:
            return self.optimisation.configure(self.parameters(), self.trainer)
        steps = self.trainer.estimated_stepping_batches
        self.stage_number, self.boundaries = 0, []
        if 0 < steps < math.inf:
            self.share_out_steps()
        of_objects = nn.ModuleList(network for pair in self._object_sets for network in pair)
        of_parts = nn.ModuleList([self.part_encoder, *self.part_decoder.children()])
        sides: dict[Side, Iterator[nn.Parameter]] = {
            "objects": of_objects.parameters(),
            "part encoder": of_parts.parameters(),
            "templates": self.part_decoder.parameters(recurse=False),
        }
        factors = [partial(self._rate, side, steps) for side in sides]
        groups = [{"params": parameters} for parameters in sides.values()]
        return self.optimisation.configure(groups, self.trainer, factors)

    def pictures(self, images: Tensor) -> dict[str, Tensor]:
        images = self._on_canvas(images)
        parts = self._parts(images)
        scene, owners = self.part_decoder(parts), self._parse(parts, *self._object_sets[0]).owners
        templates = scene.templates.mean(0)
        weights = scene.masks.mean(0) if scene.masks_are_alpha else scene.masks.mean(0).sigmoid()
        coloured = coloured_by_owner(scene, owners, *self.size)
        return {
            "reconstructions": torch.stack([images, reconstruct(scene, *self.size)]),
            "parse": torch.stack([images.mean(1, keepdim=True).expand_as(coloured), coloured]),
            "templates": torch.stack([templates, templates * weights.unsqueeze(1)]),
        }

    def details(self) -> dict[str, object]:
        details = {"view_agreement": self.view_agreement, "neighbours": self.neighbours.used}
        sets = {"object_sets": len(self._object_sets)} if self.further_encoders else {}
        optional = {name: getattr(self, name) for name in ("deskew", "normalise_size", "backbone")}
        optional["linear_encoder"] = self.object_settings.encoder == "linear"
        optional["windows"] = bool(self.part_encoder.window)
        optional["centred_parts"] = self.object_settings.centred
        optional["logit_penalty"] = self.weights.presence_logits > 0
        return {**details, **sets, **{name: value for name, value in optional.items() if value}}

    @property
    def _object_sets(self) -> list[tuple[Any, Any]]:
        """The encoder and the decoder of each set of object capsules."""
        further = zip(self.further_encoders, self.further_decoders, strict=True)
        return [(self.object_encoder, self.object_decoder), *further]

    def _rate(self, side: Side, steps: float, step: int) -> float:
        """Return the factor on one side's learning rate at a step."""
        stage = self.stages[self.stage_number_at(step)].name if self.boundaries else "both"
        if self.staging.own_schedules and self.boundaries:
            first, end = self.boundaries[self.stage_number_at(min(step, int(steps) - 1)) :][:2]
            step, steps = step - first, end - first
        return self.optimisation.share_of_rate(step, steps) * self.staging.rate(side, stage)

    def _parts(self, images: Tensor) -> Parts:
        return self.part_encoder(images, self.parts_noise if self.training else 0)

    def _pose_for_objects(self, parts: Parts) -> Tensor:
        """The parts' poses as the objects read and explain them, with no gradient."""
        if not self.object_settings.centred:
            return parts.pose.detach()
        return (
            poses.shifted(parts.pose, *-parts.middle) / (self.part_encoder.window or 1)
        ).detach()

    def _objects(self, parts: Parts, encoder: nn.Module, decoder: ObjectDecoder) -> Objects:
        """Find one set's objects. Their gradient reaches only the features of the parts."""
        settings = self.object_settings
        pose, presence = self._pose_for_objects(parts).permute(1, 2, 0), parts.presence.detach()
        described = [pose, 1 - presence.unsqueeze(-1), parts.features]
        if settings.sees_templates:
            with torch.no_grad():
                scene = self.part_decoder(parts)
                described.append((scene.colours[..., None, None] * scene.templates).flatten(2))
        codes = encoder(torch.cat(described, dim=-1), presence)
        return decoder(codes, self.presence_noise if self.training else 0)

    def _parse(self, parts: Parts, encoder: nn.Module, decoder: ObjectDecoder) -> Parse:
        objects = self._objects(parts, encoder, decoder)
        joint = decoder.vote(objects, self._pose_for_objects(parts)).joint(
            self.object_settings.normalise_votes
        )
        owners, (votes, _) = joint.argmax(0), decoder.voted_poses(objects.hidden)
        if self.object_settings.centred:
            votes = poses.shifted(votes * (self.part_encoder.window or 1), *parts.middle)
        return Parse(
            as_matrices(parts.pose),
            parts.presence,
            objects.prior_presence,
            as_matrices(votes).transpose(0, 1),
            objects.log_vote_presence.exp().transpose(0, 1),
            owners.where(owners < len(joint) - 1, NO_OBJECT),
        )

    def _image_likelihood(self, parts: Parts, images: Tensor) -> Tensor:
        scene = self.part_decoder(parts)
        with full_precision(images):
            if self.gpu_kernels and images.is_cuda and images.dtype == torch.float32:
                from lightning_modules.scae.gpu_kernel import triton_log_likelihood

                return triton_log_likelihood(scene, images)
            if self.fused and can_fuse(scene):
                return fused_log_likelihood(scene, images)
            return dense_log_likelihood(scene, images)

    def _object_terms(
        self, parts: Parts, objects: Objects, decoder: ObjectDecoder
    ) -> dict[str, Tensor]:
        pose, presence = self._pose_for_objects(parts), parts.presence.detach()
        fused = self.fused and pose.is_cpu and pose.dtype == torch.float32
        votes = decoder.vote(objects, pose, fused)
        with full_precision(pose):
            likelihood, mass = votes.log_likelihood(presence, self.object_settings.normalise_votes)
        return {
            "part_likelihood": -likelihood,
            "deformation": votes.deformation / (2 * len(presence)),
            **posterior_sparsity(self.whole_batch(mass)),
        }

    def _weighted(self, terms: dict[str, Tensor]) -> dict[str, Tensor]:
        return {name: getattr(self.weights, name) * term for name, term in terms.items()}

    def _agreement(self, parts: Parts, presence: Tensor) -> dict[str, Tensor]:
        settings = self.agreement
        projected = self.part_projection(self.part_summary(parts.features.flatten(1)))
        of_parts = paired_info_nce(self.whole_batch(projected, views=2), settings.parts_temperature)
        of_objects = paired_info_nce(presence - presence.mean(0), settings.objects_temperature)
        return {
            "part_agreement": settings.parts_weight * of_parts,
            "object_agreement": settings.objects_weight * of_objects,
        }

    def _summarise(self, images: Tensor) -> Tensor:
        return self.part_summary(self.part_encoder(self._on_canvas(images), 0).features.flatten(1))

    def _on_canvas(self, images: Tensor) -> Tensor:
        images = deskewed(images) if self.deskew else images
        images = size_normalised(images) if self.normalise_size else images
        rows, columns = self.size[0] - images.shape[2], self.size[1] - images.shape[3]
        return F.pad(images, [columns // 2, (columns + 1) // 2, rows // 2, (rows + 1) // 2])
