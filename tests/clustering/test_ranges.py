"""A range in a setting's type refuses bad numbers by name."""

import math
from dataclasses import dataclass

import numpy as np
import pytest

from clustering.ranges import BelowOne, Positive, Share, check_ranges
from uvl.training.isolation import flushing_denormals


@dataclass
class Settings:
    widths: Positive[tuple[int, ...]] = (1, 2)
    side: Positive[float | str | None] = None
    share: Share = 0
    momentum: BelowOne = 0


@dataclass
class Narrower(Settings):
    share: float = 1


@pytest.mark.parametrize("setting", [{}, {"side": "auto"}, {"share": 1}, {"momentum": 0.999}])
def test_the_ends_of_a_range_pass_and_so_does_what_is_no_number(setting):
    check_ranges(Settings(**setting), "model.")


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        (Settings(widths=(1, 0)), "model.widths must be above 0, not (1, 0)"),
        (Settings(widths=()), "model.widths must be above 0, not ()"),
        (Settings(side=0.0), "model.side must be above 0, not 0.0"),
        (Settings(side=math.inf), "model.side must be above 0, not inf"),
        (Settings(share=math.nan), "model.share must lie between 0 and 1, not nan"),
        (Settings(share=np.int64(2)), "model.share must lie between 0 and 1, not 2"),
        (Settings(momentum=1), "model.momentum must lie in [0, 1), not 1"),
        (Narrower(share=2), "model.share must lie between 0 and 1, not 2"),
    ],
)
def test_a_number_outside_its_range_is_named(setting, message):
    with flushing_denormals(), pytest.raises(ValueError, match="must") as refusal:
        check_ranges(setting, "model.")
    assert str(refusal.value) == message
