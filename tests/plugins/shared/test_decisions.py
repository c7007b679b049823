import numpy as np
import pytest
from attrs import evolve
from statsmodels.stats.multitest import multipletests
from statsmodels.stats.oneway import anova_oneway

from htefs_core import Problem
from htefs_plugins.shared.decisions import CONTROL, Refits, Strata, adjust_p_values
from tests.plugins.shared.decision_studies import simulate_study


def build_strata(codes, t, y, **rest):
    return Strata(Problem.from_arrays(np.empty((len(y), 0)), t, y, **rest), (), codes, codes.max() + 1)


def test_adjustment_matches_holm_sidak_and_skips_nan():
    p = np.array([0.04, np.nan, 0.001, 1, 0.041, 0])
    made = ~np.isnan(p)
    with np.errstate(divide="ignore"):
        assert adjust_p_values(p)[made] == pytest.approx(multipletests(p[made], method="holm-sidak")[1])
    assert np.isnan(adjust_p_values(p)[1])


def test_unadjusted_level_effect_is_weighted_difference_in_means():
    rng = np.random.default_rng(0)
    codes, weights = rng.integers(3, size=900), rng.uniform(0.5, 1.5, 900)
    t = rng.random(900) < 0.2 + 0.3 * codes
    y = 5 * codes + t + rng.normal(size=900)
    levels = build_strata(codes, t, y, weights=weights / weights.mean())
    for code, (control, effect) in enumerate(zip(levels.estimate_means(CONTROL), levels.effects, strict=True)):
        expected = [np.average(y, weights=weights * (codes == code) * (t == arm)) for arm in (0, 1)]
        assert (control.value, effect.value) == pytest.approx((expected[0], expected[1] - expected[0]), abs=0.1)


def test_interaction_test_matches_welch_on_paired_differences():
    rng = np.random.default_rng(0)
    codes, t = np.repeat([0, 1, 2], 2000), np.arange(6000) % 2
    y = 0.08 * codes * t + rng.normal(size=6000)
    expected = anova_oneway(y[1::2] - y[::2], codes[::2]).pvalue
    assert np.log(build_strata(codes, t, y).test_interaction() / expected) == pytest.approx(0, abs=0.5)


@pytest.mark.parametrize("scenario", ["rare events", "skewed", "clusters"])
def test_small_levels_keep_coverage_and_test_size(scenario):
    covered, differ = [], []
    for seed in range(150):
        rng = np.random.default_rng(seed)
        codes, t, groups = np.repeat(np.arange(6), [20, 20, 30, 60, 120, 350]), rng.integers(2, size=600), None
        if scenario == "clusters":
            groups = rng.permutation(600) % 24
            t = groups % 2
            y = 0.05 * t + rng.normal(size=(24, 6))[groups, codes] + rng.normal(size=600)
        else:
            y = rng.random(600) < 0.02 + 0.05 * t if scenario == "rare events" else rng.lognormal(size=600) + 0.05 * t
        levels = build_strata(codes, t, y, groups=groups)
        covered.append([not abs(mean.value - 0.05) > mean.interval()[1] - mean.value for mean in levels.effects])
        differ.append(levels.test_interaction() < 0.05)
    assert np.mean(covered, axis=0).min() >= 0.9
    assert np.mean(differ) <= 0.08


def test_small_level_in_trial_ignores_misfitting_outcome_model():
    rng = np.random.default_rng(0)
    codes, t, x = (np.arange(2000) < 30) * 1, np.arange(2000) % 2, rng.normal(size=2000)
    x[:30] += 2 * t[:30]
    y = 3 * x * (codes == 0) + t + rng.normal(size=2000)
    small = Strata(Problem.from_arrays(x[:, None], t, y, randomized=True), (2,), codes, 2).effects[1]
    assert small.value == pytest.approx(y[1:30:2].mean() - y[:30:2].mean(), abs=0.5)


def test_levels_that_are_clusters_get_row_level_errors():
    sites, t = np.arange(800) // 40, np.arange(800) % 2
    y = t + np.random.default_rng(0).normal(size=800)
    errors = [mean.standard_error for mean in build_strata(sites, t, y, groups=sites).effects]
    assert np.mean(errors) == pytest.approx(np.sqrt(2 / 20), rel=0.15)


def test_held_out_effect_is_independent_of_its_folds_outcomes():
    data, options = simulate_study(rows=600, slope=0.5, arms=3), {"recipe": "all-columns", "estimator": "t-learner"}
    refits = Refits.from_result(result := data.fit(**options))
    first = refits.folds == 0
    problem = evolve(result.problem, outcome=data.y + 3 * first * data.t)
    estimates = [
        evolve(estimate, fit=evolve(estimate.fit, problem=problem.comparison(arm)))
        for arm, estimate in enumerate(result.estimates, 1)
    ]
    changed = Refits.from_result(
        evolve(result, prepared=evolve(result.prepared, problem=problem), estimates=tuple(estimates))
    )
    assert changed.held_out[first] == pytest.approx(refits.held_out[first])
    assert changed.held_out[~first].mean() > refits.held_out[~first].mean() + 0.5
