"""Finds a config by path or by name, reads it, and compares two."""

import difflib
import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from datamodules.arguments import default_at
from uvl.training.migration import current_class_path

SHIPPED = Path(__file__).parents[3] / "configs"
OTHER_NAMES = {"scae_pure_mnist": "scae_mnist"}
LARGEST_CONFIG = 2**20
SECTIONS = "model", "data", "evaluation", "trainer"
PLACES = "data.init_args.root", "data.init_args.labels", "data.init_args.cache"
# A checkpoint keeps these, and a change of them shows in the images' fingerprint.
PIXEL_RULES = "data.init_args.levels", "data.init_args.edition"
LINKED = "model.init_args.content"  # the command takes it from the data, and does not save it
NAMES_OR_PLACES = ("model.init_args.backbone",)  # a pretrained model's name, or its folder


def find_config(given: str) -> Path:
    """Return the file that a path or a shipped config's name, such as `paper/scae_mnist`, means."""
    path = Path(given).expanduser()
    return path if path.exists() and not path.is_dir() else _shipped(given)


def _shipped(given: str) -> Path:
    files = SHIPPED.rglob("*.yaml")
    shipped = {file.relative_to(SHIPPED).with_suffix("").as_posix(): file for file in files}
    name = given.removeprefix("configs/").removesuffix(".yaml")
    name = OTHER_NAMES.get(name, name)
    if name in shipped:
        return shipped[name]
    nearest = difflib.get_close_matches(name, shipped, n=2)
    nearest.sort(key=lambda other: sorted(other) != sorted(name))  # swapped letters are likeliest
    hint = f"Did you mean {nearest[0]}?" if nearest else f"Shipped: {', '.join(sorted(shipped))}."
    raise FileNotFoundError(f"there is no config file {given}. {hint}")


def read_config(path: Path) -> str:
    """Return a config as clean YAML that stands alone, whatever its encoding and line ends."""
    return yaml.serialize(_composed(path))


def _composed(path: Path) -> yaml.Node:
    """Parse and check a config, and lay it over the shipped one that it `extends`."""
    with path.open("rb") as file:
        content = file.read(LARGEST_CONFIG + 1)
    if len(content) > LARGEST_CONFIG:
        raise ValueError(f"{path} is larger than 1 MiB; is it really a config?")
    try:
        root = yaml.compose(content, _Loader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        hint = "; indent with spaces, not tabs" if "'\\t'" in str(error.problem) else ""
        raise ValueError(f"{path}{line} cannot be read as YAML: {error.problem}{hint}") from error
    except yaml.reader.ReaderError as error:
        raise ValueError(f"{path} is not UTF-8 text ({error.reason}); save it as UTF-8") from error
    if not isinstance(root, yaml.MappingNode):
        raise ValueError(f"{path} holds no `key: value` settings")
    for key, value in root.value:  # the parser would lose the section's defaults
        if key.value in SECTIONS and value.tag.endswith(":null"):
            raise ValueError(f"{path}: {key.value} has no settings under it; add one, or remove it")
    base = next((value for key, value in root.value if key.value == "extends"), None)
    root.value = [(key, value) for key, value in root.value if key.value != "extends"]
    return _laid_over(_composed(_shipped(str(base.value))), root) if base else root


def _laid_over(base: yaml.Node, top: yaml.Node) -> yaml.Node:
    """Merge two mappings key by key. Another class with its arguments replaces the base's whole."""
    if not (isinstance(base, yaml.MappingNode) and isinstance(top, yaml.MappingNode)):
        return top
    entries = {key.value: (key, value) for key, value in base.value}
    old, new = ({key.value: value.value for key, value in node.value} for node in (base, top))
    if new.keys() >= {"class_path", "init_args"} and new["class_path"] != old.get("class_path"):
        return top
    if "class_path" in old and new.keys().isdisjoint(["class_path", "init_args"]):
        top = yaml.MappingNode(top.tag, [(yaml.compose("init_args"), top)])  # the short form
    for key, value in top.value:
        under = entries.get(key.value)
        entries[key.value] = key, _laid_over(under[1], value) if under else value
    return yaml.MappingNode(top.tag, list(entries.values()))


class _Loader(yaml.SafeLoader):
    """Refuses what YAML would misread in silence, and finds the classes that have moved."""

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node = super().compose_mapping_node(anchor)
        keys = [key.value for key, _ in node.value]
        for place, (key, _) in enumerate(node.value):
            if key.value in keys[:place]:  # YAML would keep the last
                problem = f"{key.value} is set twice; keep one"
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
        return node

    def compose_scalar_node(self, anchor: Any) -> yaml.ScalarNode:
        node = super().compose_scalar_node(anchor)
        if node.tag.endswith(":int") and node.value[0] == "0" and node.value[1:].isdigit():
            problem = f"{node.value} would be octal; drop the leading 0, or quote it"
            raise yaml.MarkedYAMLError(problem=problem, problem_mark=node.start_mark)
        node.value = current_class_path(node.value)
        return node


def changed_settings(before: str, now: str) -> list[str]:
    """Return the keys that make two configs different runs. Paths and the trainer may change."""
    old, new = (dict(flattened(yaml.safe_load(text))) for text in (before, now))
    if LINKED not in old or LINKED not in new:
        old.pop(LINKED, None)
        new.pop(LINKED, None)
    sections = {key.rpartition(".")[0] for key in new}  # one may have been null
    changed = [key for key, value in old.items() if new.get(key) != value or key in sections]
    changed += [key for key in new if key not in old and _departs_from_default(key, old, new)]
    return [
        key.replace(".init_args", "")
        for key in changed
        if key.startswith(("model.", "data.", "seed_everything")) and key not in PLACES
    ]


def _departs_from_default(key: str, old: dict[str, Any], new: dict[str, Any]) -> bool:
    """Whether a key that the old config left to its default now has another value."""
    section, _, argument = key.partition(".init_args.")
    class_path = old.get(f"{section}.class_path")
    if class_path is None or key in PIXEL_RULES:
        return False
    module, _, name = class_path.rpartition(".")
    kind = getattr(sys.modules.get(module), name, None)  # comparing must not import a config's code
    if not isinstance(kind, type):
        return True
    default = default_at(kind, argument.split("."))
    return new[key] != json.loads(json.dumps(default, default=str))


def flattened(config: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in config.items():
        if isinstance(value, dict):
            yield from flattened(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value
