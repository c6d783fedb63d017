"""SCAE's groups of settings. Every default is the published model's."""

from dataclasses import dataclass
from typing import Literal

from clustering.ranges import NotNegative, Positive, Share
from lightning_modules.optimisation import Optimisation
from lightning_modules.staged import Stage

Side = Literal["part encoder", "templates", "objects"]


@dataclass(frozen=True)
class PartSettings:
    """The settings of the part capsule autoencoder.

    Args:
        channels: Channels of each 3x3 convolution.
        strides: Stride of each convolution.
        padding: Padding of each convolution.
        batch_norm: Batch norm after each convolution.
        features: Each part's special features.
        pose_gain: Multiplies the raw poses. Below 1, they bear a high learning rate.
        template_size: The side of a template.
        sigma: The standard deviation of a pixel.
        predict_templates: Let a part's features change its template (the study's eq. 5).
        alpha_masks: Weigh a part by presence times alpha (the study's eq. 7).
        mask_limit: Clip the masks' logits to this size. At a high learning rate they grow without
            end, and beyond 79 the fused likelihood cannot take them.
        window: Place each part within a window around the spot that it attends to, whose side is
            this share of the image's. A part then moves with the image without learning to.
    """

    channels: Positive[tuple[int, ...]] = (128, 128, 128, 128)
    strides: Positive[tuple[int, ...]] = (2, 2, 1, 1)
    padding: NotNegative[int] = 0
    batch_norm: bool = False
    features: Positive[int] = 16
    pose_gain: Positive[float] = 1.0
    template_size: Positive[int] = 11
    sigma: Positive[float] = 1.0
    predict_templates: bool = False
    alpha_masks: bool = False
    mask_limit: NotNegative[float | None] = None
    window: Positive[float | None] = None

    def __post_init__(self) -> None:
        if len(self.channels) != len(self.strides):
            raise ValueError("model.part_capsules needs as many strides as channels")


@dataclass(frozen=True)
class ObjectSettings:
    """The settings of the object capsule autoencoder.

    Args:
        width: The set transformer's width.
        blocks: Its self-attention blocks.
        code_size: The size of each object's code.
        hidden: The hidden width of each object's MLPs.
        features: The width between each object's two MLPs.
        hard_mask: Attend as the released model does, to the most present part alone;
            otherwise add log presence to the attention logits.
        sees_templates: Give the set transformer each part's coloured template.
        part_embeddings: Give it a learned embedding of each part.
        query_scale: Multiplies the starting size of the objects' queries.
        batch_norm: Batch norm on the codes.
        normalise_votes: Normalise the votes' weights, as the study's eq. 13 does.
        smallest_scale: The least standard deviation of a vote. With a large one, an object gains
            nothing from copying a part or two exactly, and must explain many at once.
        rigid_start: Start each object near the identity pose, and nearly without deformations.
        per_image: How many objects an image should hold; by default objects / classes.
        encoder: What turns the parts into codes. `linear` has no width, blocks, mask, embeddings
            or queries, and always has batch norm.
        centred: Measure the parts' places from their own middle, in units of the parts' window.
            The objects then need not learn where in the image they lie.
    """

    width: Positive[int] = 16
    blocks: NotNegative[int] = 3
    code_size: Positive[int] = 256
    hidden: Positive[int] = 128
    features: Positive[int] = 32
    hard_mask: bool = True
    sees_templates: bool = True
    part_embeddings: bool = False
    query_scale: Positive[float] = 1.0
    batch_norm: bool = False
    normalise_votes: bool = False
    smallest_scale: Positive[float] = 0.01
    rigid_start: bool = False
    per_image: Positive[float | None] = None
    encoder: Literal["set_transformer", "linear"] = "set_transformer"
    centred: bool = False

    def __post_init__(self) -> None:
        for name in "width", "blocks", "hard_mask", "part_embeddings", "query_scale", "batch_norm":
            if self.encoder == "linear" and getattr(self, name) != getattr(ObjectSettings, name):
                raise ValueError(
                    f"model.object_capsules.{name} is a setting of the set transformer; "
                    "add --model.object_capsules.encoder set_transformer"
                )


@dataclass(frozen=True)
class LossWeights:
    """The weight of each term of the loss. All but the last are published.

    Args:
        image_likelihood: Minus the log-likelihood of the pixels.
        part_likelihood: Minus the log-likelihood of the parts' poses.
        deformation: Half the summed squared deformations.
        prior_within: Each image should hold objects / classes objects.
        prior_between: Each object should be in 1 / classes of the images.
        posterior_within: The entropy of each image's posterior mass.
        posterior_between: Minus the entropy of the batch's posterior mass.
        presence_logits: The squares of the objects' presence logits. An object that is never quite
            sure of an image can still give it up to one that explains it better.
    """

    image_likelihood: NotNegative[float] = 1.0
    part_likelihood: NotNegative[float] = 1.0
    deformation: NotNegative[float] = 10.0
    prior_within: NotNegative[float] = 2.0
    prior_between: NotNegative[float] = 0.35
    posterior_within: NotNegative[float] = 0.7
    posterior_between: NotNegative[float] = 0.2
    presence_logits: NotNegative[float] = 0.0


@dataclass(frozen=True)
class Agreement:
    """The settings of InfoNCE between two views, which `view_agreement` adds to the loss.

    Args:
        objects_weight: The weight of the term on the objects' presences, centred on the batch.
        objects_temperature: Its temperature.
        parts_weight: The weight of the term on a projection of the parts' features.
        parts_temperature: Its temperature.
    """

    objects_weight: Positive[float] = 2000.0
    objects_temperature: Positive[float] = 1.0
    parts_weight: Positive[float] = 1000.0
    parts_temperature: Positive[float] = 0.5


@dataclass(frozen=True)
class Stages:
    """The stages of a run: first the parts, then the objects, then both.

    The published model has only the last. With a stage for the parts, images are augmented in that
    stage alone.

    Args:
        parts: The first share of the steps, in which the part capsules train alone.
        objects: The next share, in which the object capsules train alone, on fixed parts.
        parts_noise: The noise on the parts' presence logits, if it is not the model's.
        parts_rate: Multiplies the learning rate of the part encoder.
        templates_rate: Multiplies that of the templates and the background.
        joint_rate: Multiplies those two again in the last stage, so that the objects keep up.
        own_schedules: Run the learning-rate schedule through in each stage, and not once in all.
    """

    parts: Share = 0.0
    objects: Share = 0.0
    parts_noise: NotNegative[float | None] = None
    parts_rate: Positive[float] = 1.0
    templates_rate: Positive[float] = 1.0
    joint_rate: Positive[float] = 1.0
    own_schedules: bool = False

    def __post_init__(self) -> None:
        if self.parts + self.objects > 1:
            raise ValueError("model.stages.parts and model.stages.objects add up to more than 1")

    @property
    def used(self) -> bool:
        return self != Stages()

    def in_order(self, optimisation: Optimisation) -> list[Stage]:
        starts = {"parts": 0, "objects": self.parts, "both": self.parts + self.objects}
        return [Stage(name, start, optimisation) for name, start in starts.items()]

    def rate(self, side: Side, stage: str) -> float:
        """Return the factor on one side's learning rate in a stage."""
        if side == "objects":
            return 1.0
        own = self.templates_rate if side == "templates" else self.parts_rate
        return own * (self.joint_rate if stage == "both" else 1)
