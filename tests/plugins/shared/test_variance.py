import numpy as np
import pytest
from scipy import stats

from htefs_core import LinearScore
from htefs_plugins.shared.variance import solve_score, solve_score_by_level, solve_scores


def test_unweighted_mean_has_textbook_standard_error():
    values = np.random.default_rng(0).uniform(size=40)
    mean, expected = solve_score(LinearScore.from_values(values)), stats.ttest_1samp(values, 0)
    assert mean.interval() == pytest.approx(tuple(expected.confidence_interval()))
    assert mean.p_value == pytest.approx(expected.pvalue)


def test_equal_clusters_match_t_test_on_cluster_means():
    values, cluster_ids = np.random.default_rng(1).uniform(size=120), np.repeat(np.arange(12), 10)
    mean = solve_score(LinearScore.from_values(values, cluster_ids=cluster_ids))
    assert mean.standard_error == pytest.approx(stats.sem(values.reshape(12, 10).mean(axis=1)))


def test_stacked_scores_have_sample_covariance():
    values = np.random.default_rng(2).normal(size=(3, 200)).cumsum(axis=0)
    solution = solve_scores([LinearScore.from_values(row) for row in values])
    assert solution.covariance == pytest.approx(np.cov(values) / 200)
    assert solution.combine_estimates([0, -1, 1]).standard_error == pytest.approx(stats.sem(values[2] - values[1]))


def test_contrast_of_disjoint_subgroups_matches_welch_test():
    values, mask = np.random.default_rng(3).uniform(size=60), np.arange(60) < 20
    score = LinearScore.from_values(values)
    contrast = solve_scores([score.scale_weights(mask), score.scale_weights(~mask)]).combine_estimates([1, -1])
    expected = stats.ttest_ind(values[mask], values[~mask], equal_var=False)
    assert contrast.p_value == pytest.approx(expected.pvalue, rel=0.02)


@pytest.mark.parametrize("sign", [1, -1])
def test_fieller_bounds_invert_the_test_of_the_moment_condition(sign):
    rng = np.random.default_rng(4)
    denominator = sign * rng.normal(0.3, 1, 300)
    numerator = denominator / 4 + denominator**2 / 20 + rng.normal(size=300)
    ratio = solve_score(LinearScore(numerator, denominator, np.ones(300)))
    for bound in ratio.interval():
        statistic = stats.ttest_1samp(numerator - bound * denominator, 0).statistic
        assert abs(statistic) == pytest.approx(stats.t.ppf(0.975, ratio.freedom))
    assert min(np.abs(ratio.interval(ratio.p_value))) == pytest.approx(0, abs=1e-6)


def test_interval_is_unbounded_if_denominator_may_be_zero():
    rng = np.random.default_rng(5)
    ratio = solve_score(LinearScore(rng.normal(1, 1, 100), np.tile([1.0, -0.98], 50), np.ones(100)))
    assert ratio.interval() == (-np.inf, np.inf)


def test_levels_without_rows_have_no_estimate():
    score = LinearScore.from_values(np.array([1.0, 3.0, 9.0, 5.0]))
    pair, empty, single = solve_score_by_level(score, np.array([0, 0, -1, 2]), 3)
    assert (pair.value, pair.standard_error) == pytest.approx((2, 1))
    assert np.isnan(empty.value)
    assert single.interval() == (-np.inf, np.inf)


def test_clusters_assigned_whole_have_welch_degrees_of_freedom():
    representer = np.where(np.arange(12) < 4, 12 / 4, -12 / 8)
    mean = solve_score(LinearScore(np.tile([1.0, -1.0], 6), np.ones(12), np.ones(12), np.arange(12), representer))
    assert mean.freedom == pytest.approx((1 / 4 + 1 / 8) ** 2 / (1 / 4**2 / 3 + 1 / 8**2 / 7))
