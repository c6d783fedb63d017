"""InfoGAN (Chen et al. 2016): a GAN whose codes can be read back from its images."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from pytorch_lightning.utilities.types import OptimizerLRSchedulerConfig
from scipy.optimize import linear_sum_assignment
from torch import Tensor, nn
from torch.func import functional_call
from torch.nn import functional as F

from clustering.assignment import contingency
from clustering.kmeans import KMeans
from clustering.linear_head import LinearHead
from clustering.neighbours.pairing import Neighbours
from clustering.ranges import AtLeastTwo, NotNegative, Positive
from datamodules.augmentation import Augmentation, augment
from datamodules.images import Batch
from lightning_modules import backbones
from lightning_modules.method import Images, Method
from lightning_modules.optimisation import Optimisation
from lightning_modules.shared.contrast import dense_block, paired_info_nce, projection_head
from lightning_modules.shared.modes import full_precision

PROJECTION_SIZE, TEMPERATURE = 32, 0.5
RELEASED_DEVIATION = 0.02
KMEANS_IMAGES, SHARPNESS = 10_000, 5.0
SHOWN_ROWS, SHOWN_COLUMNS, SWEEP_LIMIT = 32, 11, 1.5

CODE_FEATURES = 128
SLOPE = 0.1
# Without a floor, the continuous codes' likelihood grows without bound and drowns the rest.
SMALLEST_DEVIATION = 0.1


@dataclass(frozen=True)
class InformationWeights:
    """The weight of each term beside the GAN's own.

    Args:
        categorical: Lambda for the categorical code.
        continuous: Lambda for the continuous codes.
        feature_agreement: With `view_agreement`, InfoNCE between Q's features of two views.
        code_agreement: With `view_agreement`, the mutual information of their codes.
    """

    categorical: NotNegative[float] = 1.0
    continuous: NotNegative[float] = 1.0
    feature_agreement: NotNegative[float] = 1.0
    code_agreement: NotNegative[float] = 1.0


class CriticOutput(NamedTuple):
    """What the discriminator D and the recognition network Q make of a batch."""

    real: Tensor  # (B,), D's logit
    features: Tensor  # (B, CODE_FEATURES), Q's hidden layer
    category: Tensor  # (B, categories), logits
    mean: Tensor  # (B, continuous)
    deviation: Tensor  # (B, continuous)


class InfoGAN(Method):
    def __init__(
        self,
        image_shape: Sequence[int],
        categories: AtLeastTwo[int] = 10,
        continuous: NotNegative[int] = 2,
        noise: Positive[int] = 62,
        channels: Positive[tuple[int, ...]] = (64, 128),
        hidden: Positive[int] = 1024,
        weights: InformationWeights = InformationWeights(),
        generator_learning_rate: Positive[float] = 1e-3,
        optimisation: Optimisation = Optimisation("adam", 2e-4, "constant", momentum=0.5),
        view_agreement: bool = False,
        views: Augmentation = Augmentation(),
        neighbours: Neighbours = Neighbours(),
        kmeans_epoch: NotNegative[int | None] = None,
        level_layers: NotNegative[int] = 0,
        as_released: bool = False,
        backbone: backbones.Backbone | None = None,
    ) -> None:
        """InfoGAN. An image's cluster is the category that Q finds most likely.

        Args:
            image_shape: Channels, height and width; the data set gives them.
            categories: Values of the categorical code.
            continuous: Continuous codes, each uniform in [-1, 1].
            noise: Noise values.
            channels: Channels of the trunk's convolutions; the generator mirrors them.
            hidden: The width of the dense layer in the trunk and in the generator.
            generator_learning_rate: The generator's; `optimisation` sets that of D and Q.
            view_agreement: Also train Q to agree on two views of each real image.
            kmeans_epoch: From this epoch on, begin each epoch by restarting Q's categories from
                K-means on its features, which parts classes that the codes have merged.
            level_layers: More convolutions, of stride 1, at the narrow end of both networks.
            as_released: Follow the authors' code where their paper is silent: weights start with
                a deviation of 0.02, the noise is uniform, and Q's deviation is fixed at 1.
            backbone: In place of the trunk of D and Q: one of ours, a torchvision name,
                `timm/NAME`, a name of weights, or a module.
        """
        super().__init__()
        self.categories, self.continuous, self.noise = categories, continuous, noise
        self.weights, self.optimisation, self.kmeans_epoch = weights, optimisation, kmeans_epoch
        self.generator_learning_rate = generator_learning_rate
        self.codes_must_agree = not kmeans_epoch
        self.same_each_epoch = self.codes_must_agree
        self.sample_size = 0 if kmeans_epoch is None else KMEANS_IMAGES
        self.sample: Images | None = None
        self.view_agreement, self.views = view_agreement, views
        self.neighbours = neighbours if view_agreement else Neighbours()
        self.backbone = None if backbone is None else backbones.backbone_name(backbone)

        self.generator = nn.Sequential(
            dense_block(noise + categories + continuous, hidden),
            backbones.small_generator(hidden, channels, image_shape, level_layers),
            nn.Sigmoid(),
        )
        if backbone is None:
            trunk = _trunk(image_shape, channels, hidden, level_layers)
        else:
            trunk = backbones.build_backbone(backbone, image_shape, hidden, channels)
        self.critic = Critic(trunk, hidden, categories, continuous)
        self.as_released = as_released
        if as_released:
            (self if backbone is None else self.generator).apply(_start_as_released)
        if view_agreement:
            self.projection = projection_head(CODE_FEATURES, CODE_FEATURES, PROJECTION_SIZE)

    def generate(self, category: Tensor, continuous: Tensor, noise: Tensor) -> Tensor:
        """Generate images, (B, C, H, W) in [0, 1], from their codes and noise."""
        one_hot = F.one_hot(category, self.categories)
        return self.generator(torch.cat([one_hot, continuous, noise], 1))

    def draw_codes(self, batch: Batch) -> tuple[Tensor, Tensor, Tensor]:
        """Draw `generate`'s arguments, for as many fakes as the batch has images."""
        size, like = len(batch.images), self.critic.category.weight
        category = torch.randint(self.categories, (size,), device=self.device)
        continuous = like.new_empty(size, self.continuous).uniform_(-1, 1)
        return category, continuous, self._draw_noise(like.new_empty(size, self.noise))

    def embed(self, images: Tensor) -> Tensor:
        return self.critic(images).features

    def own_clusterer(self) -> LinearHead:
        return LinearHead.with_weights(self.critic.category.weight, self.critic.category.bias)

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        """Compute all players' terms. Each reaches only its own, so one optimiser serves all."""
        real = self.to_unit(batch.images)
        category, continuous, noise = self.draw_codes(batch)
        fake = augment(self.generate(category, continuous, noise).to(real.dtype), self.views)
        if self.view_agreement:
            real = torch.cat([real, self.to_unit(batch.partners)])

        of_real = self.critic(augment(real, self.views))
        for_critic = self._judge_fakes(fake.detach(), train_critic=True)
        for_generator = self._judge_fakes(fake, train_critic=False)
        terms = {
            "discriminator": F.softplus(-of_real.real).mean() + F.softplus(for_critic.real).mean(),
            "generator": F.softplus(-for_generator.real).mean(),
        }
        of_critic = information_losses(for_critic, category, continuous)
        of_generator = information_losses(for_generator, category, continuous)
        for name, term in of_critic.items():
            # One value, with the gradients of both players.
            both = term + of_generator[name] - of_generator[name].detach()
            terms[name] = getattr(self.weights, name) * both
        return terms | (self._agreement(of_real) if self.view_agreement else {})

    def on_train_batch_start(self, batch: Batch, batch_idx: int) -> None:
        # Not in `losses`, which would be compiled anew for each epoch that it read.
        self.codes_must_agree = self.current_epoch >= (self.kmeans_epoch or 0)

    def on_train_epoch_start(self) -> None:
        """Restart Q's categories from K-means on its features, once `kmeans_epoch` is reached."""
        if self.kmeans_epoch is None or self.current_epoch < self.kmeans_epoch:
            return
        assert self.sample is not None
        features = self.embed_all(self.sample)
        kmeans = KMeans(self.categories)
        kmeans.fit(features, seed=int(torch.randint(2**31, ())))
        # Each code takes the cluster most like its own, so that the generator need not relearn it.
        codes, clusters = self.own_clusterer().predict(features), kmeans.predict(features)
        overlap = contingency(codes, clusters, self.categories, self.categories).cpu()
        order = linear_sum_assignment(overlap.numpy(), maximize=True)[1]
        centres = self.trainer.strategy.broadcast(kmeans.fitted["centres"].cpu()[order])
        # Logits of a mixture of equal round Gaussians, soft enough for images to change sides.
        scale = SHARPNESS / centres.var(0).sum()
        with torch.no_grad():
            self.critic.category.weight.copy_(scale * centres)
            self.critic.category.bias.copy_(-scale * centres.square().sum(1) / 2)

    def configure_optimizers(self) -> OptimizerLRSchedulerConfig:
        named = self.named_parameters()
        others = [weight for name, weight in named if not name.startswith("generator.")]
        groups: list[dict[str, Any]] = [
            {"params": others},
            {"params": self.generator.parameters(), "lr": self.generator_learning_rate},
        ]
        return self.optimisation.configure(groups, self.trainer)

    def pictures(self, images: Tensor) -> dict[str, Tensor]:
        """Generate grids with a row for each category, along which the noise or a code changes."""
        rows = min(self.categories, SHOWN_ROWS)
        category = torch.arange(rows, device=self.device).repeat_interleave(SHOWN_COLUMNS)
        same_each_time = torch.Generator().manual_seed(0)
        noise = self._draw_noise(torch.empty(SHOWN_COLUMNS, self.noise), same_each_time)
        noise = noise.to(images).repeat(rows, 1)
        centre = images.new_zeros(len(category), self.continuous)
        grids = {"categories": self.generate(category, centre, noise)}
        for code in range(self.continuous):
            swept = centre.clone()
            swept[:, code] = torch.linspace(-SWEEP_LIMIT, SWEEP_LIMIT, SHOWN_COLUMNS).repeat(rows)
            grids[f"sweep_{code}"] = self.generate(category, swept, noise[:1].expand_as(noise))
        return {name: grid.unflatten(0, (rows, -1)) for name, grid in grids.items()}

    def details(self) -> dict[str, object]:
        return {
            "view_agreement": self.view_agreement,
            "neighbours": self.neighbours.used,
            "kmeans": self.kmeans_epoch is not None,
            **({"backbone": self.backbone} if self.backbone else {}),
        }

    def _judge_fakes(self, images: Tensor, train_critic: bool) -> CriticOutput:
        """Run the critic on fakes, leaving batch norm's statistics to describe real images."""
        state = {name: buffer.clone() for name, buffer in self.critic.named_buffers()}
        if not train_critic:
            state |= {name: weight.detach() for name, weight in self.critic.named_parameters()}
        output: CriticOutput = functional_call(self.critic, state, images)
        if self.as_released:
            return output._replace(deviation=torch.ones_like(output.mean))
        return output

    def _draw_noise(self, noise: Tensor, generator: torch.Generator | None = None) -> Tensor:
        if self.as_released:
            return noise.uniform_(-1, 1, generator=generator)
        return noise.normal_(generator=generator)

    def _agreement(self, output: CriticOutput) -> dict[str, Tensor]:
        projected = self.whole_batch(self.projection(output.features), views=2)
        of_features = paired_info_nce(projected, TEMPERATURE)
        of_codes = -paired_mutual_information(self.whole_batch(output.category, views=2))
        return {
            "feature_agreement": self.weights.feature_agreement * of_features,
            "code_agreement": self.weights.code_agreement * self.codes_must_agree * of_codes,
        }


def _start_as_released(layer: nn.Module) -> None:
    if isinstance(layer, nn.Linear | nn.Conv2d | nn.ConvTranspose2d):
        nn.init.normal_(layer.weight, std=RELEASED_DEVIATION)
        if layer.bias is not None:
            nn.init.zeros_(layer.bias)


def information_losses(
    output: CriticOutput, category: Tensor, continuous: Tensor
) -> dict[str, Tensor]:
    """Compute -log Q(c | x), which is minus the bound of eq. 5 without its constant H(c)."""
    gaussian = torch.distributions.Normal(output.mean, output.deviation, validate_args=False)
    return {
        "categorical": F.cross_entropy(output.category, category),
        "continuous": -gaussian.log_prob(continuous).sum(1).mean(),
    }


def paired_mutual_information(logits: Tensor) -> Tensor:
    """Compute the mutual information of two views' categories (Ji et al. 2019, eq. 3).

    Rows i and i + B of `logits`, (2 B, categories), are a pair.
    """
    first, second = logits.float().softmax(1).chunk(2)
    with full_precision(first):
        joint = (first.T @ second + second.T @ first).clamp_min(1e-8) / len(logits)
    return (joint * (joint / joint.sum(0) / joint.sum(1, keepdim=True)).log()).sum()


class Critic(nn.Module):
    """The discriminator D and the recognition network Q, on one trunk (appendix C.1)."""

    def __init__(self, trunk: nn.Module, hidden: int, categories: int, continuous: int) -> None:
        super().__init__()
        self.trunk = trunk
        self.real = nn.Linear(hidden, 1)
        self.features = dense_block(hidden, CODE_FEATURES, nn.LeakyReLU(SLOPE))
        self.category = nn.Linear(CODE_FEATURES, categories)
        self.gaussian = nn.Linear(CODE_FEATURES, 2 * continuous)

    def forward(self, images: Tensor) -> CriticOutput:
        shared = self.trunk(images)
        features = self.features(shared)
        mean, spread = self.gaussian(features).tensor_split(2, dim=1)
        deviation = F.softplus(spread) + SMALLEST_DEVIATION
        real = self.real(shared)[:, 0]
        return CriticOutput(real, features, self.category(features), mean, deviation)


def _trunk(
    image_shape: Sequence[int], channels: Sequence[int], hidden: int, level_layers: int
) -> nn.Module:
    depth, height, width = image_shape
    if min(height, width) < 2 ** len(channels):
        raise ValueError(
            f"images of {height}x{width} are too small for the {len(channels)} convolutions "
            "in model.channels; list fewer"
        )
    trunk = nn.Sequential()
    for layer, out in enumerate(channels):
        trunk.append(nn.Conv2d(depth, out, 4, stride=2, padding=1, bias=layer == 0))
        if layer > 0:
            trunk.append(nn.BatchNorm2d(out))
        trunk.append(nn.LeakyReLU(SLOPE, inplace=True))
        depth, height, width = out, height // 2, width // 2
    for _ in range(level_layers):
        trunk.extend([*backbones.level_convolution(depth), nn.LeakyReLU(SLOPE, inplace=True)])
    trunk.extend([nn.Flatten(), dense_block(depth * height * width, hidden, nn.LeakyReLU(SLOPE))])
    return trunk.to(memory_format=torch.channels_last)
