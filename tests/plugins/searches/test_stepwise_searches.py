import numpy as np
import pytest

from htefs_core import PluginError, build


def select(search, score, candidates=(2, 3, 4)):
    return list(build("search", search).select(candidates, lambda subsets: np.array([score(set(s)) for s in subsets])))


@pytest.mark.parametrize("search", ["forward", "backward"])
@pytest.mark.parametrize("seed", range(10))
def test_an_additive_score_is_minimised(search, seed):
    gains = dict(enumerate(np.random.default_rng(seed).normal(size=8)))
    best = {column for column, gain in gains.items() if gain > 0} or {max(gains, key=gains.get)}
    assert set(select(search, lambda subset: -sum(gains[column] for column in subset), list(gains))) == best


@pytest.mark.parametrize("search", ["forward", "backward"])
def test_one_column_stays_unless_none_is_allowed(search):
    assert select(search, sum) == [2]
    assert select(f"{search}:allow_empty=true", sum) == []
    assert select(search, sum, []) == []


def test_a_tie_is_no_gain_and_goes_to_the_earlier_column_even_through_rounding():
    assert select("forward", lambda subset: 1 - 1e-14 * sum(subset)) == [2]
    assert select("backward", lambda subset: 1 + 1e-14 * sum(subset)) == [2, 3, 4]


def test_backward_keeps_a_pair_that_forward_never_reaches():
    def score(subset):
        return 1 + 0.1 * len(subset) - 0.2 * (2 in subset) - (subset >= {3, 4})

    assert select("forward", score) == [2]
    assert select("backward", score) == [2, 3, 4]


def test_none_keeps_everything_unscored():
    assert select("none", None) == [2, 3, 4]


def test_nan_is_refused():
    with pytest.raises(PluginError, match="NaN"):
        select("forward", lambda subset: np.nan)
