"""Applies any config to a program's own images, with overrides that act as flags do."""

import inspect
import pkgutil
from collections.abc import Mapping
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import torch
import yaml
from jsonargparse import Namespace
from pytorch_lightning import Trainer

from datamodules.arguments import default_at
from datamodules.image_folder import SIZES
from datamodules.images import check_size
from datamodules.in_memory import InMemory
from datamodules.preparation import Preparation
from datamodules.preparation.survey import PreparationSettings
from lightning_modules.method import Method
from lightning_modules.shared.plain import marked
from render.settings import Settings
from uvl.callbacks import EvaluationSettings
from uvl.training.configs.files import find_config, read_config
from uvl.training.configs.parser import Parser, add_run_flags
from uvl.training.settings import FLAGS, RunSettings

# They say which images to take, and not how to treat any.
OF_ONE_DATA_SET = {"images", "progress", "val_size", "train_size"}
# A config for one of these data sets may name no size, and means this one.
SIDES = {"MNIST": 28, "ShapeNetRotation": Settings().size}


class ImageConfig:
    """A config's method and settings, apart from the data set that it names."""

    def __init__(self, name: str | Path, overrides: Mapping[str, Any]) -> None:
        """Read and check the config. The keys of `overrides` are dotted, as `train.py`'s flags."""
        written = yaml.safe_load(read_config(find_config(str(name))))
        if "model" not in written:
            raise ValueError("the config names no model; start from one that does, as image_folder")
        taken = "model", "evaluation", "trainer", *FLAGS
        entries = {key: written[key] for key in taken if key in written}
        self.parser = _parser()
        entries = _unmarked(name, entries, overrides) | {"data": _treatment(written)}
        self.parsed = self.parser.parse_object(entries)
        written_counts = _counts(self.parsed)
        for key, value in overrides.items():
            self.parsed = self.parser.parse_object({key: value}, namespace=self.parsed)
        self.data = self.parsed.data.as_dict()
        check_size(self.data["size"], *SIZES)
        counts = zip(_counts(self.parsed), written_counts, strict=True)
        self.overridden_count = next((now for now, was in counts if now and now != was), None)

    @property
    def count(self) -> int | str | None:
        """The number of clusters, if it is not the headline clusterer's own."""
        return self.overridden_count or self.parsed.clusters

    @property
    def preparation_settings(self) -> PreparationSettings:
        names = self.data.keys() & {field.name for field in fields(PreparationSettings)}
        return PreparationSettings(**{name: self.data[name] for name in names})

    def build(
        self, preparation: Preparation, root: Path | None, seed: int, progress: bool
    ) -> tuple[Method, RunSettings]:
        """Return a new method for images of this preparation, and the settings to train it with.

        It seeds PyTorch, and training goes on with that stream, as in `train.py`.
        """
        parsed = self.parsed.clone()
        parsed["model.init_args.image_shape"] = list(preparation.shape)
        if "content" in inspect.signature(pkgutil.resolve_name(parsed.model.class_path)).parameters:
            parsed["model.init_args.content"] = preparation.content
        torch.manual_seed(seed)
        built = self.parser.instantiate(parsed)
        usual = self.parser.get_defaults().trainer
        trainer = {key: value for key, value in vars(built.trainer).items() if value != usual[key]}
        evaluation = EvaluationSettings(built.evaluation.headline)
        flags = {name: built[name] for name in FLAGS}
        settings = RunSettings(evaluation, {"devices": 1} | trainer, seed, seeded=True, **flags)
        arguments = ({"root": str(root.absolute())} if root else {}) | self.data
        data = {"class_path": "datamodules.image_folder.ImageFolder", "init_args": arguments}
        quiet = {} if progress else {"enable_progress_bar": False}
        config = settings.config_text(built.model, data)
        return built.model, replace(settings, trainer=quiet | dict(settings.trainer), config=config)


def _treatment(written: dict[str, Any]) -> dict[str, Any]:
    """Return the config's settings of `data` that apply to any images, such as the size."""
    data = written.get("data", {})
    data = {"class_path": data} if isinstance(data, str) else data
    kind = data.get("class_path", "").rpartition(".")[2]
    general = inspect.signature(InMemory).parameters.keys() - OF_ONE_DATA_SET
    given = data.get("init_args", data).items()
    usual = {"size": SIDES[kind]} if kind in SIDES else {}
    return usual | {name: value for name, value in given if name in general and value is not None}


def _unmarked(
    name: str | Path, entries: dict[str, Any], overrides: Mapping[str, Any]
) -> dict[str, Any]:
    """Replace a saved config's markers, which stand for objects, by those in `overrides`."""
    arguments = entries["model"].get("init_args", {}) if isinstance(entries["model"], dict) else {}
    for key in marked(arguments):
        if f"model.{key}" not in overrides:
            remedy = "`backbone`" if key == "backbone" else "it in `overrides`"
            raise ValueError(f"{name} was run with an object as model.{key}; give {remedy}")
        arguments[key] = overrides[f"model.{key}"]
    return entries


def _counts(parsed: Namespace) -> tuple[Any, Any]:
    """Return `clusters`, and the headline's number of clusters unless that is its default."""
    headline = parsed.evaluation.headline
    if headline is None:
        return parsed.clusters, None
    if isinstance(headline, Namespace):
        kind, count = pkgutil.resolve_name(headline.class_path), headline.get("init_args.clusters")
    else:
        kind, count = type(headline), headline.clusters
    return parsed.clusters, None if count == default_at(kind, ["clusters"]) else count


def _parser() -> Parser:
    parser = Parser()
    parser.add_subclass_arguments(Method, "model", skip={"image_shape"})
    parser.add_class_arguments(InMemory, "data", instantiate=False, skip={"images", "progress"})
    parser.add_lightning_class_args(Trainer, "trainer")
    add_run_flags(parser, FLAGS)
    return parser
