"""Chooses a folder's network, builds it from a config, and trains it if it learns.

Unless the settings ask for one, the choice goes by how clearly each candidate parts a sample of the
folder into groups.
"""

import json
import pkgutil
import shutil
import sys
import warnings
from collections.abc import Callable, Mapping
from dataclasses import asdict, replace
from functools import partial, wraps
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
import torch

from clustering.clusterer import Clusterer
from clustering.count import RATE_FLOOR
from clustering.feature_graph import FeatureGraph
from clustering.kmeans import KMeans
from clustering.linear_head import LinearHead
from clustering.neighbours.search import Points
from datamodules.embeddings import Embeddings
from datamodules.files.cache import cache_key
from datamodules.in_memory import InMemory
from datamodules.preparation import DRAWING_SIDE
from datamodules.preparation.survey import are_solid
from datamodules.sources import Source
from lightning_modules.backbones.hub import Unreachable
from lightning_modules.backbones.pretrained import names_weights, trained_side
from lightning_modules.cluster_heads import HeadsOnFeatures
from lightning_modules.method import Method
from lightning_modules.pretrained import Pretrained
from lightning_modules.two_pretrained import TwoPretrained
from uvl.features.embedding import Embedder
from uvl.features.network import FULL_GPU, POOR_GUIDE, Device, Network, NetworkSettings, gpu_is_full
from uvl.features.screening import SAMPLE, most_seen
from uvl.training.configs.for_images import ImageConfig
from uvl.training.run_files.record import digest_of, environment
from uvl.training.runner import train_method
from uvl.training.settings import RunSettings

TWO_PRETRAINED, PRETRAINED, SCRATCH = "folder_two_pretrained", "folder_pretrained", "folder_scratch"
SAVE_MINUTES = 0.25
# The longer training of a large folder tears a class into its styles, unless it is warmer.
FOLDER_SIZES, TEMPERATURES = (2000, 8000), (0.3, 1.0)

LINKS, MODES = 10, 15
SHARPNESS = 4  # a network weighs by its clarity to this power
LIGHTEST, HEAVIEST = 0.1, 2.0
POOR = 0.35  # below this weight, the small network is a poor guide to the large one
# A network that is trained on solid shapes groups them by outline and shade. That is clear, and
# often not what a person means, so it must be this many times clearer than the pretrained ones.
BONUS_ON_SOLIDS = 2.5

T = TypeVar("T")
S = TypeVar("S", bound=NetworkSettings)


class Built(NamedTuple):
    """A network, with the clusterer and the number of clusters that its config asks for."""

    network: Network
    clusterer: Clusterer
    wanted: Any  # the number of clusters, if the user or the config gives one


class AllImages(InMemory):
    trains_on_all = True  # the point is to sort these very images


def _again_on_cpu_if_gpu_is_full(train: Callable[..., T]) -> Callable[..., T]:
    """Repeat a training that fills the GPU on the CPU. Smaller batches would change its result."""

    @wraps(train)
    def attempt(settings: NetworkSettings, *arguments: Any) -> T:
        try:
            return train(settings, *arguments)
        except RuntimeError as fault:
            if not gpu_is_full(fault):
                raise
        warnings.warn(FULL_GPU, stacklevel=1)
        return train(replace(settings, device="cpu"), *arguments)

    return attempt


def network_for(embedder: Embedder, settings: NetworkSettings) -> Built:
    """Build the network that the settings ask for, or else the one that suits the images best."""
    if asked := _asked_config(settings):
        built = _build(settings, embedder.source, *asked)
        reason = f"The config is {Path(asked[0]).stem}, as asked."
    else:
        built, reason = _choose(embedder, settings)
    if settings.progress:
        print(reason, file=sys.stderr)
    built.network.record["features_choice"] = reason
    return built


def frozen_network(
    source: Source, overrides: Mapping[str, Any] | None = None, device: Device = None
) -> Network:
    """Build the pair of pretrained networks, to embed these images with."""
    return _build(NetworkSettings(device=device), source, TWO_PRETRAINED, overrides or {}).network


def untrained_network(source: Source, settings: NetworkSettings) -> Network | None:
    """Build the settings' network if it is frozen, which lets several machines share its work."""
    asked = _asked_config(settings) or (TWO_PRETRAINED, {})
    return _build(settings, source, *asked).network if _frozen_config(settings) else None


def small_network(settings: S) -> S | None:
    """The settings that ask for the small network alone. None if there is no frozen pair."""
    if not (config := _frozen_config(settings)):
        return None
    given = config.parsed.model.init_args
    if not given.get("second_weight"):
        return None
    # With the pair's very arguments, it fills the same cache.
    model = {"backbone": given["second"], "side": given["second_side"], "normalise": True}
    model |= {"revision": given["second_revision"], "integers": given["integers"]}
    model |= {"half_precision": given["integers"]}
    overrides = {f"model.{key}": value for key, value in model.items()} | {"data": config.data}
    return replace(settings, config=PRETRAINED, backbone=None, overrides=overrides)


@_again_on_cpu_if_gpu_is_full
def train_head(settings: NetworkSettings, name: str, features: Points, count: int) -> LinearHead:
    """Train the head of the config `name`, such as SCAN's, on features, to be their clusterer."""
    model = ImageConfig(name, {}).parsed.model
    only_heads = issubclass(pkgutil.resolve_name(model.class_path), HeadsOnFeatures)
    if not only_heads and model.get("init_args.backbone") != "identity":
        raise ValueError(f"{name} trains on pixels; as the head give scan_features or its like")
    config, data = ImageConfig(name, {"model.clusters": count}), Embeddings(features, val_size=0)
    method, run = config.build(data.preparation, None, settings.seed, settings.progress)
    train_method(method, data, _on_device(run, settings.device))
    head = method.own_clusterer()
    assert isinstance(head, LinearHead)
    return data.on_raw_features(head)


def temperature_for(images: int) -> float:
    return round(np.interp(images, FOLDER_SIZES, TEMPERATURES).item(), 2)


@_again_on_cpu_if_gpu_is_full
def _build(
    settings: NetworkSettings, source: Source, name: str, defaults: Mapping[str, Any]
) -> Built:
    """Build the method of a config, and train it if it learns. Overrides win over `defaults`."""
    config = ImageConfig(name, {**defaults, **settings.overrides})
    if config.overridden_count and settings.count is not None:
        raise ValueError(
            f"the config's number of clusters is overridden, but clusters={settings.count!r} would "
            "replace it; give the number as clusters alone, or give clusters=None"
        )
    preparation = source.survey(config.preparation_settings)
    method, run = config.build(preparation, source.root, settings.seed, settings.progress)
    steps = 0
    if method.learns:
        with warnings.catch_warnings(action="ignore"):  # embedding says the same of the files
            data = AllImages(source, progress=settings.progress, **config.data)
        steps = _train(method, data, _on_device(run, settings.device), settings.caches)
    network = Network(run.config or "", {}, method.eval())
    network.move_to(settings.device or _trainers_device(run))
    clusterer = run.evaluation.headline or method.own_clusterer() or KMeans()
    weights = method.state_dict()
    network.record = {
        "method": method.name if weights else clusterer.kind,
        "method_details": method.details(),
        "config": name,
        "preparation": json.loads(json.dumps(asdict(preparation))),
        "pretrained": method.pretrained_identity,
        "steps": steps,
        "digests": {"weights": digest_of(weights)},
        **environment(method.device, 1),
    }
    return Built(network, clusterer, settings.count or config.count)


def _asked_config(settings: NetworkSettings) -> tuple[str, dict[str, Any]] | None:
    """The config that the settings ask for, with values for it; None leaves the choice open."""
    config, backbone = settings.config, settings.backbone
    if config is None and backbone is None:
        keys = [key for key in settings.overrides if key.startswith("model")]
        return (_config_with(keys), {}) if keys else None
    if isinstance(backbone, str) and Path(backbone).expanduser().is_dir():
        backbone = str(Path(backbone).expanduser().resolve())  # to be found again from anywhere
    frozen = backbone is not None and names_weights(backbone)  # any other is there to be trained
    given = {} if backbone is None else {"model.backbone": backbone}
    if frozen and not config and (side := trained_side(backbone)):
        given["data.size"] = side
    return str(config or (PRETRAINED if frozen else SCRATCH)), given


def _frozen_config(settings: NetworkSettings) -> ImageConfig | None:
    """The config that the settings ask for, or else the pair's, unless it learns."""
    name, defaults = _asked_config(settings) or (TWO_PRETRAINED, {})
    config = ImageConfig(name, {**defaults, **settings.overrides})
    frozen = pkgutil.resolve_name(config.parsed.model.class_path) in (Pretrained, TwoPretrained)
    return config if frozen else None


def _config_with(keys: list[str]) -> str:
    """The first config whose method has all of these settings. The last names any that it lacks."""
    arguments = {key.removeprefix("model.").removeprefix("init_args.") for key in keys}
    for name in TWO_PRETRAINED, PRETRAINED:
        if arguments <= set(ImageConfig(name, {}).parsed.model.init_args.keys()):
            return name
    return SCRATCH


def _trainers_device(run: RunSettings) -> Device:
    """The device that `trainer.accelerator` names, or None if that leaves it open."""
    gpu = "mps" if torch.backends.mps.is_available() else "cuda"
    named = {"cpu": "cpu", "cuda": "cuda", "mps": "mps", "gpu": gpu}
    return named.get(run.trainer.get("accelerator", "auto"))


def _on_device(run: RunSettings, device: Device) -> RunSettings:
    """The same run on `device`, which wins over `trainer.accelerator` if it is given."""
    if device is None:
        return run
    accelerator, _, index = str(device).partition(":")
    cards = [int(index)] if index.isdecimal() else run.trainer["devices"]
    devices = cards if accelerator == "cuda" else 1
    return replace(run, trainer={**run.trainer, "accelerator": accelerator, "devices": devices})


def _train(method: Method, data: AllImages, run: RunSettings, caches: Path | None) -> int:
    """Train, and return the steps. A stopped run continues from its checkpoint in `caches`."""
    folder = caches and caches / "training" / cache_key(run.config, data.fingerprint)
    if folder:
        run = replace(run, run_dir=folder, ckpt_path="last", save_minutes=SAVE_MINUTES)
    steps = train_method(method, data, run)
    if folder:
        shutil.rmtree(folder, ignore_errors=True)
    return steps


def clarity(features: Points) -> float:
    """How long a random walk among neighbours stays in the group that it starts in, from 0 to 1.

    It is 1 if the graph falls into pieces, and about 0.1 for noise.
    """
    rates = FeatureGraph(features, LINKS).rates(MODES)[1:][: min(MODES, len(features) // 4 + 1)]
    return RATE_FLOOR / (RATE_FLOOR + float(rates.mean()))


def _choose(embedder: Embedder, settings: NetworkSettings) -> tuple[Built, str]:
    """Choose between the pretrained networks and one that is trained on the images, and say why.

    That one is tried only on drawings, since it sorts photographs by their colours.
    """
    source = embedder.source
    drawings = source.survey(ImageConfig(SCRATCH, {}).preparation_settings).content == "drawings"
    sample = range(min(SAMPLE, len(embedder.images.identities)))  # their order is random
    warmth = {"model.temperature": temperature_for(len(source.names))}
    train = partial(_build, settings, source, SCRATCH, warmth)
    try:
        pretrained, reason, clear = _weigh_pretrained(embedder, settings, sample)
    except Unreachable:
        if not drawings:
            raise
        reason = "The images are drawings, and no pretrained network could be fetched."
        return train(), f"{reason} So a network was trained on them."
    if not drawings:
        return pretrained, reason
    solid = are_solid(source.pictures(DRAWING_SIDE))
    if (needed := clear * (BONUS_ON_SOLIDS if solid else 1)) >= 1:
        return pretrained, reason
    trained = train()
    own = clarity(embedder.rows(trained.network, sample))
    if own > needed:
        return trained, (
            f"A network that was trained on these drawings is taken. It parts {len(sample)} of "
            f"them with a clarity of {own:.2f}, and the pretrained ones with {clear:.2f}."
        )
    tried = f"A network that was trained on them gave {own:.2f}, which is not clearly better."
    return pretrained, f"{reason} {tried}"


def weigh(first: Points, second: Points, sharpness: float = SHARPNESS) -> tuple[float, float]:
    """The weight of the second features beside the first, and the factor on them that gives it."""
    weight = min(max((clarity(second) / clarity(first)) ** sharpness, LIGHTEST), HEAVIEST)
    spreads = [float(np.sqrt(rows.var(0).sum())) for rows in (first, second)]
    if not spreads[1]:
        return 0, 0
    return weight, round(weight * spreads[0] / spreads[1], 3)


def _weigh_pretrained(
    embedder: Embedder, settings: NetworkSettings, sample: range
) -> tuple[Built, str, float]:
    """Join the two pretrained networks by their clarities, and give the clarity of the pair too."""
    network = _build(settings, embedder.source, TWO_PRETRAINED, {}).network
    members = [member for member, _ in network.method.members()]
    first, second = rows = [embedder.rows(network, sample, member) for member in members]
    weight, factor = weigh(first, second)
    count = len(embedder.images.identities)
    sees_all = settings.sees_all or network.method.device.type != "cpu"
    if weight < POOR and (sees_all or most_seen(count, poor_guide=True) == count):
        factor = 0  # it would not repay its time
    measured = " and ".join(
        f"{clarity(features):.2f} by {Path(str(member.details()['backbone'])).name}"
        for features, member in zip(rows, members, strict=True)
    )
    verdict = f"the second weighs {weight:.1f} of the first" if factor else "the first serves alone"
    reason = f"{len(sample)} images part with a clarity of {measured}, so {verdict}."
    built = _build(settings, embedder.source, TWO_PRETRAINED, {"model.second_weight": factor})
    pair: Any = built.network.method
    pair.first, pair.second = members[0], pair.second and members[1]  # these are rounded already
    built.network.record[POOR_GUIDE] = weight < POOR
    return built, reason, clarity(np.hstack([first, factor * second]))
