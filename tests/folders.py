"""Folders of image files for the tests."""

import sys
from functools import partial

import numpy as np
import yaml
from PIL import Image, ImageDraw

from datamodules.files.listing import Skipped
from datamodules.files.reading import depth_notices, prepared, read_each
from datamodules.sources import Files
from tests.helpers import CONFIGS, real_digits


def digit_picture(index):
    return Image.fromarray(real_digits()[1].images[index, 0])


def write_digits(folder, count, by_class=False, change=lambda picture: picture, suffix=".png"):
    """The first test digits; the files sort in their order, within a class if `by_class`."""
    for index in range(count):
        place = folder / str(real_digits()[1].labels[index]) if by_class else folder
        place.mkdir(parents=True, exist_ok=True)
        change(digit_picture(index)).save(place / f"{index:04}{suffix}")
    return folder


def photograph(seed, size=(48, 40)):
    """Smooth colours that reach the border."""
    coarse = np.random.default_rng(seed).integers(256, size=(5, 5, 3), dtype=np.uint8)
    return Image.fromarray(coarse).resize(size, Image.Resampling.BICUBIC)


def triangle():
    """(60, 90): 1 on 0, and unlike itself however it is turned."""
    picture = Image.new("L", (90, 60))
    ImageDraw.Draw(picture).polygon([(10, 8), (70, 20), (25, 50)], fill=1)
    return np.array(picture)


def difference(first, second):
    return np.abs(np.asarray(first, float) - np.asarray(second, float)).mean()


def scene(kind, seed, side=64):
    """A photograph of one kind, with details of its own."""
    coarse = np.random.default_rng([kind, seed]).normal(0, 30, (8, 8, 3))
    details = Image.fromarray((128 + coarse).clip(0, 255).astype(np.uint8))
    details = details.resize((side, side), Image.Resampling.NEAREST)
    pixels = 0.7 * np.asarray(photograph(kind, (side, side))) + np.asarray(details) - 90
    return Image.fromarray(pixels.clip(0, 255).astype(np.uint8))


def write_scenes(folder, sizes, first=0):
    """`sizes` holds the number of each kind. Returns each file's kind, by its name."""
    folder.mkdir(parents=True, exist_ok=True)
    kinds = {}
    for kind, size in enumerate(sizes):
        for seed in range(first, first + size):
            scene(kind, seed).save(folder / (name := f"{seed:03}-{kind}.png"))
            kinds[name] = kind
    return kinds


def write_tiny_dinov2(folder):
    """An untrained imitation, so that no test downloads a network."""
    import torch
    from transformers import Dinov2Config, Dinov2Model

    torch.manual_seed(0)
    config = Dinov2Config(hidden_size=32, num_hidden_layers=1, num_attention_heads=2)
    Dinov2Model(config).save_pretrained(folder)
    return folder


def write_tiny_siglip(folder, patch_size=32):
    """Untrained, with a text tower and a tokeniser of letters."""
    import torch
    import transformers as hf
    from tokenizers import Tokenizer, models, pre_tokenizers

    torch.manual_seed(0)
    small = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1}
    small["num_attention_heads"] = 2
    letters = ["<pad>", "<unk>", *"abcdefghijklmnopqrstuvwxyz ."]
    text = small | {"vocab_size": len(letters), "max_position_embeddings": 32}
    vision = small | {"image_size": 32, "patch_size": patch_size}
    hf.SiglipModel(hf.SiglipConfig(vision_config=vision, text_config=text)).save_pretrained(folder)
    hf.SiglipImageProcessor(size={"height": 32, "width": 32}).save_pretrained(folder)
    tokeniser = Tokenizer(
        models.WordLevel({letter: n for n, letter in enumerate(letters)}, "<unk>")
    )
    tokeniser.pre_tokenizer = pre_tokenizers.Split("", "isolated")
    hf.PreTrainedTokenizerFast(tokenizer_object=tokeniser, pad_token="<pad>").save_pretrained(
        folder
    )
    return folder


def write_tiny_pair(folder):
    """A config of two imitations, in place of the two networks that the default one names."""
    config = yaml.safe_load((CONFIGS / "folder_two_pretrained.yaml").read_text())
    large, small = write_tiny_siglip(folder / "large"), write_tiny_dinov2(folder / "small")
    config["model"]["init_args"] |= {"backbone": str(large), "second": str(small)}
    config["model"]["init_args"]["second_side"] = config["data"]["init_args"]["size"] = 28
    (folder / "pair.yaml").write_text(yaml.safe_dump(config))
    return folder / "pair.yaml"


def small_screening(patch):
    """Let the large network see only a part of a small folder, too."""
    patch.setattr("uvl.features.screening.SAMPLE", 30)
    patch.setattr("uvl.features.screening.MOST_SEEN", 60)


def read_images(root, names, preparation):
    """Files as a finished run takes them, whatever their depth; a `Skipped` for one unread."""
    suited = Files(list(names), root).suit(preparation)
    for notice in depth_notices(preparation, suited):
        print(f"warning: {notice}", file=sys.stderr)
    reads = read_each(root, names, suited.working_side, partial(prepared, suited))
    return (read if isinstance(read, Skipped) else read[0] for read in reads)
