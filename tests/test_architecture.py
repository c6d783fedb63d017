"""Imports go the way that docs/architecture.md says."""

import re

from tests.helpers import REPOSITORY


def test_a_package_imports_only_from_those_above_it():
    page = (REPOSITORY / "docs/architecture.md").read_text()
    layers = re.findall(r"^\| `(\w+)` \|", page, re.MULTILINE)
    packages = {path.parent.name for path in REPOSITORY.glob("*/__init__.py")}
    assert set(layers) == packages - {"benchmarks", "tests"}
    for place, layer in enumerate(layers):
        for path in (REPOSITORY / layer).rglob("*.py"):
            imported = re.findall(r"^\s*(?:from|import) (\w+)", path.read_text(), re.MULTILINE)
            assert packages & set(imported) <= set(layers[: place + 1]), path
