import numpy as np
import pytest
from scipy.stats import rankdata

from htefs_core import build


@pytest.mark.parametrize(("alpha", "published"), [(0.05, 1.25), (0.1, 1.12)])
def test_the_critical_difference_is_demsars(alpha, published):
    test = build("significance", {"name": "nemenyi", "alpha": alpha})
    assert test.compute_critical_difference(table_count=14, method_count=4) == pytest.approx(published, abs=0.005)


def test_equally_good_methods_are_told_apart_at_the_stated_rate():
    test, studies = build("significance", "nemenyi:alpha=0.2"), np.random.default_rng(0).random((200, 40, 4))
    assert np.mean([test.compare(rankdata(one, axis=1)).differ.any() for one in studies]) == pytest.approx(
        0.2, abs=0.08
    )
