import numpy as np
import pytest
from sklearn.utils.estimator_checks import check_estimator

from htefs_core import HTEFS
from htefs_plugins.shared.trees import HonestRegressionTree
from tests.support import mediated_study


def test_is_a_scikit_learn_regressor():
    check_estimator(HonestRegressionTree(min_leaf_rows=5), on_skip=None)


def steps(seed, rows=2000):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, 4))
    mean = 1e6 + 3 * (x[:, 0] > 0) + 2 * (x[:, 1] > 0.5)
    return x, mean + rng.normal(size=rows), mean


def test_finds_steps_far_from_zero():
    x, y, _ = steps(0)
    new, _, mean = steps(1)
    assert np.mean((HonestRegressionTree().fit(x, y).predict(new) - mean) ** 2) < 0.15


def test_leaf_means_of_noise_are_not_inflated_by_the_search():
    """With unbiased means the squared z-scores average 1. A tree that reused its training rows gives about 4."""
    squares = []
    for seed in range(40):
        rng = np.random.default_rng(seed)
        x, y = rng.normal(size=(600, 10)), rng.normal(size=600)
        tree = HonestRegressionTree(min_leaf_rows=30, random_state=seed).fit(x, y)
        leaves, sizes = np.unique(tree.apply(x), return_counts=True)
        if tree.n_leaves_ > 1:
            squares.extend(tree.means_[leaves] ** 2 * sizes / 2)
    assert len(squares) > 50
    assert np.mean(squares) == pytest.approx(1, abs=0.4)


def test_rows_without_weight_do_not_count():
    x, y, _ = steps(0)
    weights = np.arange(len(y)) % 2
    spoilt = np.where(weights, y, -5.0)
    first, second = (HonestRegressionTree().fit(x, outcome, weights).predict(x) for outcome in (y, spoilt))
    assert first == pytest.approx(second, abs=1e-6)


def test_serves_as_a_learners_base():
    table, outcome, treatment, effects = mediated_study(6000)
    estimator = {"name": "t-learner", "base": HonestRegressionTree()}
    model = HTEFS(recipe="all-columns", estimator=estimator, post=["mediator"]).fit(table, outcome, treatment=treatment)
    assert np.corrcoef(model.predict(table), effects)[0, 1] > 0.6
