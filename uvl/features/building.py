"""A config as a network for some images: frozen, or trained on them."""

import json
import shutil
import sys
import warnings
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from clustering.kmeans import KMeans
from datamodules.files.cache import cache_key
from datamodules.in_memory import InMemory
from datamodules.sources import Source
from lightning_modules.backbones.pretrained import names_weights, trained_side
from lightning_modules.method import Method
from uvl.features.choice import SCRATCH, TWO_PRETRAINED, Built, choose_features
from uvl.features.embedding import Embedder
from uvl.features.network import Network
from uvl.training.configs.for_images import ImageConfig
from uvl.training.devices.choice import prediction_device
from uvl.training.runner import train_method
from uvl.training.runs.integrity import digest_of
from uvl.training.runs.record import environment
from uvl.training.settings import RunSettings

if TYPE_CHECKING:
    from uvl.pipeline import Pipeline

PRETRAINED = "folder_pretrained"
SAVE_MINUTES = 0.25
# The longer training of a large folder tears a class into its styles, unless it is warmer.
FOLDER_SIZES, TEMPERATURES = (2000, 8000), (0.3, 1.0)


class AllImages(InMemory):
    trains_on_all = True  # the point is to sort these very images


def network_for(embedder: Embedder, wanted: "Pipeline") -> Built:
    """The one that was asked for, or else the one that suits the images best."""
    source = embedder.source
    if asked := _asked_config(wanted):
        built = _build(source, wanted, *asked)
        reason = f"The config is {Path(asked[0]).stem}, as asked."
    else:
        drawings = (
            source.survey(ImageConfig(SCRATCH, {}).preparation_settings).content == "drawings"
        )
        built, reason = choose_features(partial(_candidate, source, wanted), embedder, drawings)
    if wanted.progress:
        print(reason, file=sys.stderr)
    built.network.record["features_choice"] = reason
    return built


def frozen_network(source: Source, settings: Mapping[str, Any] | None = None) -> Network:
    """The two pretrained networks, only to embed these images with."""
    config = ImageConfig(TWO_PRETRAINED, settings or {})
    preparation = source.survey(config.preparation_settings)
    method = config.build(preparation, None, 0, progress=False)[0].to(prediction_device(None))
    return Network("", {"preparation": asdict(preparation)}, method.eval())


def temperature_for(images: int) -> float:
    return round(np.interp(images, FOLDER_SIZES, TEMPERATURES).item(), 2)


def _candidate(source: Source, wanted: "Pipeline", name: str, settings: Mapping[str, Any]) -> Built:
    warmth = {"model.temperature": temperature_for(len(source.names))} if name == SCRATCH else {}
    return _build(source, wanted, name, {**warmth, **settings})


def _build(source: Source, wanted: "Pipeline", name: str, settings: Mapping[str, Any]) -> Built:
    """A method that learns is trained."""
    seed, progress = wanted.seed, wanted.progress
    config = ImageConfig(name, {**settings, **wanted.overrides})
    if config.overridden_count and wanted.count is not None:
        raise ValueError(
            f"the config's number of clusters is overridden, but clusters={wanted.count!r} would "
            "replace it; give the number as clusters alone, or give clusters=None"
        )
    preparation = source.survey(config.preparation_settings)
    method, run = config.build(preparation, source.root, seed, progress)
    steps = 0
    if method.learns:
        with warnings.catch_warnings(action="ignore"):  # embedding says the same of the files
            data = AllImages(source, progress=progress, **config.data)
        steps = _train(method, data, run, wanted.caches)
    method.to(prediction_device(None)).eval()
    clusterer = run.evaluation.headline or method.own_clusterer() or KMeans()
    weights = method.state_dict()
    record = {
        "method": method.name if weights else clusterer.kind,
        "method_details": method.details(),
        "config": name,
        "preparation": json.loads(json.dumps(asdict(preparation))),
        "pretrained": method.pretrained_identity,
        "steps": steps,
        "digests": {"weights": digest_of(weights)},
        **environment(method.device, 1),
    }
    network = Network(run.config or "", record, method)
    return Built(network, clusterer, wanted.count or config.count)


def _asked_config(wanted: "Pipeline") -> tuple[str, dict[str, Any]] | None:
    """Named weights stay frozen, and any other backbone is there to be trained."""
    config, backbone = wanted.config, wanted.backbone
    if config is None and backbone is None:
        # A setting that only one of the configs has, such as a temperature, asks for that one.
        for name in TWO_PRETRAINED, PRETRAINED, SCRATCH:
            with suppress(ValueError):
                ImageConfig(name, wanted.overrides)
                own = any(key.startswith("model") for key in wanted.overrides)
                return (name, {}) if own else None
        return SCRATCH, {}  # which names the mistake
    if isinstance(backbone, str) and Path(backbone).expanduser().is_dir():
        backbone = str(Path(backbone).expanduser().resolve())  # to be found again from anywhere
    frozen = backbone is not None and names_weights(backbone)
    given = {} if backbone is None else {"model.backbone": backbone}
    if frozen and not config and (side := trained_side(backbone)):
        given["data.size"] = side
    return str(config or (PRETRAINED if frozen else SCRATCH)), given


def _train(method: Method, data: AllImages, settings: RunSettings, caches: Path | None) -> int:
    """With `caches`, a run that is stopped continues from its checkpoint there."""
    folder = caches and caches / "training" / cache_key(settings.config, data.fingerprint)
    if folder:
        settings = replace(settings, run_dir=folder, ckpt_path="last", save_minutes=SAVE_MINUTES)
    steps = train_method(method, data, settings)
    if folder:
        shutil.rmtree(folder, ignore_errors=True)
    return steps
