"""Every shipped config parses. `devices/test_mps.py` also trains them, in a smaller form."""

import pytest
import torch
import yaml

from datamodules.images import Batch
from tests.helpers import CONFIGS, Digits
from uvl.training.command import Command

NAMES = sorted(path.relative_to(CONFIGS).as_posix() for path in CONFIGS.rglob("*.yaml"))


class LikeCifar(Digits):
    image_shape, content = (3, 32, 32), "photographs"


@pytest.mark.parametrize("name", NAMES)
def test_a_shipped_config_is_whole(name, capsys):
    """The config's data is only parsed, since most of it is not at hand."""
    under = [] if "model" in yaml.safe_load((CONFIGS / name).read_text()) else ["kmeans_mnist"]
    flags = [f"--config={config}" for config in (*under, name)]
    with pytest.raises(SystemExit, match="0"):
        Command([*flags, "--print_config"])
    printed = yaml.safe_load(capsys.readouterr().out)
    assert printed["data"]["class_path"].startswith("datamodules.")
    if "cifar10" in name:  # no other test builds each of these networks at its full size
        method = Command([*flags, "--data=tests.uvl.training.test_command.LikeCifar"]).model
        batch = Batch(torch.randint(256, (2, 3, 32, 32), dtype=torch.uint8), torch.arange(2))
        assert all(term.isfinite() for term in method.losses(batch).values())
