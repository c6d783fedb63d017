import numpy as np
import pytest

from uvl.quality.outliers import find_outliers


@pytest.mark.parametrize("count", [60, 600])
def test_outliers_are_flagged_only_where_there_are_some(count):
    draw = np.random.default_rng(0)
    centres = 2 * draw.normal(size=(5, 64))
    clean = (centres[np.arange(count) % 4] + draw.normal(size=(count, 64))).astype(np.float32)
    assert find_outliers(clean, None)[1].sum() <= count // 300
    strangers = (centres[4] + draw.normal(size=(2, 64))).astype(np.float32)
    assert find_outliers(np.vstack([clean, strangers]), None)[1][-2:].all()
