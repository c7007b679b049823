"""Quick error rates of the average's interval. tests/benchmarks/score_coverage.py runs 200 seeds."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from htefs_core import HTEFS, Problem
from htefs_plugins.shared.nuisance import doubly_robust


def test_a_dozen_clusters_cover():
    covered = []
    for seed in range(100):
        rng = np.random.default_rng(seed)
        clusters = np.repeat(np.arange(12), rng.integers(5, 40, 12))
        treatment = (rng.permutation(12) < 4)[clusters]
        outcome = rng.normal(size=12)[clusters] + rng.normal(size=len(clusters))
        problem = Problem.from_arrays(np.empty((len(clusters), 0)), treatment, outcome, groups=clusters)
        low, high = doubly_robust(problem, []).mean().interval()
        covered.append(low <= 0 <= high)
    assert np.mean(covered) >= 0.92


@pytest.mark.parametrize("is_flag", [True, False])
def test_confounding_by_a_pure_interaction_is_removed(is_flag):
    errors = []
    for seed in range(5):
        rng = np.random.default_rng(seed)
        features = rng.integers(2, size=(2000, 20)) if is_flag else rng.uniform(-0.4, 1.4, (2000, 20))
        product = (2 * features[:, 7] - 1) * (2 * features[:, 13] - 1)
        problem = Problem.from_arrays(features, rng.random(2000) < expit(product), product + rng.normal(size=2000))
        errors.append(doubly_robust(problem, problem.columns).mean().value)
    assert abs(np.mean(errors)) < 0.07


@pytest.mark.parametrize("scale", [1e-6, 1e3, 7e8])
def test_effects_scale_with_the_units_of_the_outcome(scale):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(1500, 3)), columns=["age", "size", "supply"])
    treatment = rng.random(1500) < expit(table.age)
    table["visits"] = 2 * treatment + table.supply + rng.uniform(-1.5, 1.5, 1500)
    outcome = table.visits + table.age + treatment * table["size"] + rng.normal(size=1500)
    plain, scaled = (HTEFS().fit(table, outcome * unit, treatment=treatment) for unit in (1, scale))
    assert "followed through its mediators" in " ".join(plain.notes_)
    np.testing.assert_allclose(
        np.divide(scaled.predict_interval(table), scale), plain.predict_interval(table), atol=1e-3
    )


def test_row_intervals_are_no_wider_than_the_range_of_the_outcome():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"earnings": rng.lognormal(size=1000), "age": rng.normal(size=1000)})
    treatment = rng.random(1000) < expit(2 - 6 * table.earnings)
    outcome = np.tanh(table.age + treatment * (1 + 3 * table.earnings) + rng.normal(size=1000))
    model = HTEFS(pre=list(table)).fit(table, outcome, treatment=treatment)
    low, high = model.predict_interval(table, alpha=0.001)
    assert (high - low).max() == pytest.approx(0.995 * np.ptp(outcome), rel=0.0051)
