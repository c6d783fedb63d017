"""Names what a run trained, such as "SCAE + contrastive"."""

from pathlib import Path
from typing import Any

NAMES = {
    "kmeans": "K-means",
    "gmm": "GMM",
    "graph": "Neighbour graph",
    "autoencoder": "Autoencoder",
    "infogan": "InfoGAN",
    "moco": "MoCo",
    "scae": "SCAE",
    "simclr": "SimCLR",
    "byol": "BYOL",
    "dec": "DEC",
    "iic": "IIC",
    "scan": "SCAN",
    "temi": "TEMI",
    "turtle": "TURTLE",
    "volumes": "Volumes",
    "neighbour-contrast": "Neighbour contrast",
    "own-features": "Your own features",
    "pretrained": "Pretrained network",
    "two-pretrained": "Pretrained networks",
    "adapted": "Adapted network",
    "both-networks": "Neighbour contrast + pretrained network",
}
# What a method's details may hold that its paper does not.
ADDITIONS = {
    "view_agreement": "contrastive",
    "neighbours": "neighbours",
    "kmeans": "K-means restarts",
    "deskew": "deskewing",
    "normalise_size": "size normalisation",
    "linear_encoder": "linear encoder",
    "windows": "windows",
    "centred_parts": "centred parts",
    "logit_penalty": "logit penalty",
}


def method_title(results: dict[str, Any]) -> str:
    """Return the method's name, with each addition to the published method."""
    name, details = NAMES.get(results["method"], results["method"]), results["method_details"]
    used = {key for key in ADDITIONS if details.get(key)}
    if results["evaluations"][results["clusterer"]].get("start") == "patches":
        used.add("neighbours")  # the GMM starts from clusters of the neighbour graph
    if name.startswith("Neighbour"):
        used.discard("neighbours")
    return " + ".join([name, *(title for key, title in ADDITIONS.items() if key in used)])


def describe_method(results: dict[str, Any]) -> str:
    """Return the method's title, followed by the details that the title does not give."""
    details = ", ".join(
        name if value is True else f"{name} {_without_folders(value)}"
        for name, value in results["method_details"].items()
        if value is not False and not (value is True and name in ADDITIONS)
    )
    return method_title(results) + (f" ({details})" if details else "")


def _without_folders(value: object) -> object:
    """Shorten an absolute path, such as a backbone's, to its name, since reports are shared."""
    return Path(value).name if isinstance(value, str) and Path(value).is_absolute() else value
