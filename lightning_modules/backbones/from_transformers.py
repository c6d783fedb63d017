"""Loads DINOv2, ViT, CLIP and SigLIP models, from a repository on Hugging Face or a folder."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from lightning_modules.backbones.hub import from_hub, hub_file
from lightning_modules.backbones.loaded import Loaded, naming_faults

FAMILIES = "dinov2", "vit", "clip", "siglip"
VISION_HALVES = {
    "clip": "CLIPVisionModelWithProjection",
    "unprojected_clip": "CLIPVisionModel",
    "siglip": "SiglipVisionModel",
}
PIL_BICUBIC = 3
UNUSED = "mask_token"  # only pretraining reads it
TEXTS_AT_ONCE = 8

T = TypeVar("T")


def load(name: str, weights: bool, revision: str | None) -> Loaded:
    return _with_files(name, revision, lambda files: _load(files, weights))


def fixed_side(name: str) -> int | None:
    family, config = _with_files(name, None, _config)
    return None if family == "dinov2" else config.image_size


def commit_of(word_model: str) -> str:
    """The commit of a word model's repository that this machine has, or else the latest."""
    with naming_faults(word_model, "the word model"):
        return _with_files(word_model, None, _Files.commit)


class TextTower:
    """The half of a SigLIP model that embeds texts, with its tokeniser. It runs on the CPU."""

    def __init__(self, name: str, revision: str | None = None) -> None:
        with naming_faults(name, "the word model"):
            self.network, self.tokeniser = _with_files(name, revision, _load_text_half)

    def __call__(self, texts: Sequence[str]) -> Tensor:
        """Embed texts, padded to the network's full length, since it errs on any other."""
        from lightning_modules.backbones.integers import in_integers  # it is slow to load

        length = self.network.config.max_position_embeddings
        valid = [text.encode(errors="replace").decode() for text in texts]
        tokens = self.tokeniser(
            valid, return_tensors="pt", padding="max_length", max_length=length, truncation=True
        ).input_ids
        batches = tokens.split(TEXTS_AT_ONCE)
        return F.normalize(in_integers(lambda batch: self.network(batch).pooler_output, batches))


class _Files:
    """A model's files, in a folder or on the hub. With `local`, none is downloaded."""

    def __init__(self, source: str, revision: str | None, local: bool) -> None:
        self.source, self.revision, self.local = source, revision, local
        self.on_hub = not Path(source).is_dir()

    def path(self, name: str) -> Path:
        if self.on_hub:
            return hub_file(self.source, name, self.revision, self.local)
        return Path(self.source, name)

    def commit(self) -> str:
        return self.path("config.json").parent.name

    def open(self, kind: Any, **options: Any) -> Any:
        """Call a class's `from_pretrained`, without its table of the weights that are left out."""
        from transformers.utils import logging

        options |= {"revision": self.revision, "local_files_only": self.local}
        level, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
        logging.set_verbosity_error()
        if self.local:  # a download keeps its bar
            logging.disable_progress_bar()
        try:
            return kind.from_pretrained(self.source, trust_remote_code=False, **options)
        finally:
            logging.set_verbosity(level)
            if self.local and bars:
                logging.enable_progress_bar()


def _with_files(name: str, revision: str | None, read: Callable[[_Files], T]) -> T:
    if (folder := Path(name).expanduser()).is_dir():
        return read(_Files(str(folder), None, local=True))
    if folder.is_absolute() or name.startswith(".") or name.count("/") > 1:
        raise ValueError("there is no such folder")
    return from_hub(name, revision, lambda cached: read(_Files(name, revision, cached)))


def _config(files: _Files) -> tuple[str, Any]:
    """A model's family, and the settings of its part that sees images."""
    from transformers import AutoConfig

    whole = files.open(AutoConfig)
    family = whole.model_type.partition("_")[0]
    if family not in FAMILIES:
        raise ValueError(
            f"it is a {whole.model_type} model; give a DINOv2, ViT, CLIP or SigLIP one, "
            "or a timm name"
        )
    config = getattr(whole, "vision_config", whole)
    if whole.architectures == ["CLIPVisionModel"]:
        family = "unprojected_clip"
    elif family == "clip":
        config.projection_dim = whole.projection_dim
    return family, config


def _load(files: _Files, weights: bool) -> Loaded:
    family, config = _config(files)
    loaded = Loaded(_network(files, family, config, weights), family)
    if files.on_hub:
        loaded.source = {"repository": files.source, "revision": files.commit()}
    if family != "dinov2":  # which takes any size
        inputs = json.loads(files.path("preprocessor_config.json").read_bytes())
        loaded.mean, loaded.std = inputs["image_mean"], inputs["image_std"]
        loaded.size = (config.image_size,) * 2
        loaded.resampling = "bicubic" if inputs.get("resample") == PIL_BICUBIC else "bilinear"
    return loaded


def _network(files: _Files, family: str, config: Any, weights: bool) -> nn.Module:
    import transformers

    half = VISION_HALVES.get(family)
    kind = getattr(transformers, half) if half else transformers.MODEL_MAPPING[type(config)]
    extra = {"add_pooling_layer": False} if config.model_type == "vit" else {}
    network = _trained(kind, files, config=config, **extra) if weights else kind(config, **extra)
    if config.model_type == "vit_mae":
        network.config.mask_ratio = 0.0
        network.register_forward_pre_hook(_patches_in_order, with_kwargs=True)
    for name, parameter in network.named_parameters():
        parameter.requires_grad_(not name.endswith(UNUSED))
    return network.float()


def _load_text_half(files: _Files) -> tuple[Any, Any]:
    from transformers import AutoTokenizer, SiglipTextModel

    if _config(files)[0] != "siglip":
        raise ValueError("it is no SigLIP model")
    # Without one of these, AutoTokenizer takes another tokeniser, and asks for no download.
    for name in "tokenizer.json", "tokenizer_config.json":
        files.path(name).stat()
    return _trained(SiglipTextModel, files).float(), files.open(AutoTokenizer)


def _trained(kind: Any, files: _Files, **options: Any) -> Any:
    """Load a model with all of its weights. Transformers would make the missing ones random."""
    network, report = files.open(kind, output_loading_info=True, **options)
    if missing := sorted(key for key in report["missing_keys"] if not key.endswith(UNUSED)):
        raise ValueError(f"its files lack {len(missing)} of its weights, such as {missing[0]}")
    return network


def _patches_in_order(network: Any, args: Any, kwargs: Any) -> tuple[Any, Any]:
    """Keep MAE from shuffling its patches, which changes the rounding even when it masks none."""
    count = (network.config.image_size // network.config.patch_size) ** 2
    order = torch.arange(count, device=args[0].device).expand(len(args[0]), -1)
    return args, kwargs | {"noise": order}
