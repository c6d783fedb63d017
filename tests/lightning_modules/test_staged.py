"""Training in stages."""

import pytest

from lightning_modules import dec
from tests.helpers import Digits, fit
from tests.lightning_modules.helpers import SHAPE


def test_a_staged_method_needs_a_run_with_an_end():
    with pytest.raises(ValueError, match="its run needs an end"):
        fit(dec.DEC(SHAPE, hidden=(4,)), Digits(), max_epochs=-1)
