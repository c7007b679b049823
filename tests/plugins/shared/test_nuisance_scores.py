"""The doubly robust scores: their means, errors, populations, and the adjustments for levels and gaps."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from attrs import evolve
from scipy.special import expit
from scipy.stats import ttest_1samp

from htefs_core import HTEFS, InputError, Problem, prepare
from htefs_plugins.shared.nuisance import Nuisances, design_matrix, doubly_robust, mean_of


def draw_bernoulli(rng, odds):
    return 1.0 * (rng.random(len(odds)) < expit(np.asarray(odds)))


def make_study(rows=4000, seed=0, slope=0.8):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, 3))
    treatment, effects = draw_bernoulli(rng, slope * x[:, 0]), 1 + x[:, 0]
    outcome = np.abs(x[:, 0]) + x[:, 1] + treatment * effects + rng.normal(size=rows)
    return Problem.from_arrays(x, treatment, outcome), effects


def compute_scores(problem):
    return doubly_robust(problem, problem.columns)


def compute_table_scores(columns, outcome, treatment):
    return compute_scores(prepare(pd.DataFrame(columns), outcome, treatment).problem)


def test_unweighted_mean_is_students():
    values = np.random.default_rng(0).uniform(size=15) - 0.4
    mean, test = mean_of(values, np.ones(15)), ttest_1samp(values, 0)
    assert (*mean.interval(), mean.p_value) == pytest.approx((*test.confidence_interval(), test.pvalue))


def test_clustered_error_is_that_of_statsmodels_for_equal_groups():
    rng, groups = np.random.default_rng(0), np.arange(400) // 10
    values = rng.normal(size=40)[groups] + rng.normal(size=400)
    theirs = sm.OLS(values, np.ones(400)).fit(cov_type="cluster", cov_kwds={"groups": groups})
    assert mean_of(values, np.ones(400), groups).standard_error == pytest.approx(theirs.bse[0])


def test_intervals_cover_with_few_groups_of_very_unequal_size():
    rng, groups = np.random.default_rng(0), np.repeat(np.arange(20), np.r_[200, 100, np.full(18, 10)])
    means = [mean_of(rng.normal(size=20)[groups] + rng.normal(size=480), np.ones(480), groups) for _ in range(1000)]
    assert np.mean([mean.p_value < 0.05 for mean in means]) < 0.1


def test_means_by_code_are_means_by_mask():
    scores, codes = compute_scores(make_study(500)[0]), np.arange(500) % 4 - 1
    for code, mean in enumerate(scores.means(codes, 3)):
        assert mean.interval() == pytest.approx(scores.mean(rows=codes == code).interval())


def test_scores_are_those_that_the_estimate_used():
    problem, _ = make_study(1000)
    result = HTEFS(pre=[0, 1, 2]).fit(problem.features, problem.outcome, treatment=problem.treatment).result_
    scores = doubly_robust(result.problem, result.selection.adjusters)
    assert scores is doubly_robust(result.problem, result.selection.kept[::-1])
    assert scores.mean().value == result.ate
    assert scores.mean().interval() == pytest.approx(result.ate_interval())
    nuisances = Nuisances(result.problem, result.selection.kept)
    np.testing.assert_array_equal(nuisances.arm_outcome(1), scores.expected[:, 1])
    np.testing.assert_array_equal(nuisances.propensity[scores.weights > 0], scores.propensity[scores.weights > 0])


def test_scores_follow_the_aipw_formula():
    problem, _ = make_study(slope=0.3)
    scores, treated = compute_scores(problem), problem.treatment
    inverse = treated / scores.propensity
    expected = scores.expected[:, 1] + inverse / inverse.mean() * (problem.outcome - scores.expected[:, 1])
    np.testing.assert_allclose(scores.arm_outcomes[:, 1], expected)


def test_rows_own_outcome_barely_moves_its_prediction():
    problem, _ = make_study(200)
    moved = evolve(problem, outcome=problem.outcome + 3 * (np.arange(200) == 7))
    change = np.abs(compute_scores(moved).expected - compute_scores(problem).expected).max(axis=1)
    assert change[7] < np.mean(change)


@pytest.mark.parametrize("population", ["all", "treated", "control", "overlap"])
def test_each_population_is_covered(population):
    hidden = np.random.default_rng(0).normal(size=10**6)
    propensity = expit(0.8 * hidden)
    tilts = {"treated": propensity, "control": 1 - propensity, "overlap": propensity * (1 - propensity)}
    truth = np.average(1 + hidden, weights=tilts.get(population))
    means = [compute_scores(evolve(make_study(600, seed)[0], population=population)).mean() for seed in range(50)]
    deviates = np.array([(mean.value - truth) / mean.standard_error for mean in means])
    assert abs(deviates.mean()) < 0.4
    assert 0.7 < deviates.std() < 1.25


def test_rows_without_overlap_do_not_count_and_none_at_all_is_refused():
    problem, _ = make_study(slope=6)
    scores = compute_scores(problem)
    assert not scores.weights[np.abs(problem.features[:, 0]) > 1].any()
    assert scores.population.startswith("the rows where both arms occur")
    with pytest.raises(InputError, match="no overlap"):
        compute_scores(make_study(400, slope=1e4)[0])


@pytest.mark.parametrize("sample_rows", [20_000, 1500])
def test_trial_with_unequal_strata_gets_each_ones_propensity(sample_rows, monkeypatch):
    monkeypatch.setattr(design_matrix, "SAMPLE_ROWS", sample_rows)
    rng = np.random.default_rng(0)
    stratum = rng.integers(3, size=6000)
    shares = np.array([0.2, 0.5, 0.75])[stratum]
    treatment = rng.random(6000) < shares
    problem = Problem.from_arrays(np.eye(3)[stratum, 1:], treatment, stratum + rng.normal(size=6000), randomized=True)
    np.testing.assert_allclose(compute_scores(problem).propensity, shares, atol=0.04)
    assert (
        len(set(compute_scores(evolve(problem, treatment=rng.permutation(problem.treatment))).propensity.round(1))) == 1
    )


def test_rows_beyond_the_sample_refine_a_curve(monkeypatch):
    monkeypatch.setattr(design_matrix, "SAMPLE_ROWS", 1000)
    rng = np.random.default_rng(0)
    x = rng.normal(size=(60_000, 1))
    scores = compute_scores(
        Problem.from_arrays(x, draw_bernoulli(rng, 0.4 * x[:, 0]), np.sin(2 * x[:, 0]) + rng.normal(size=60_000))
    )
    assert np.median(np.abs(scores.expected[:, 0] - np.sin(2 * x[:, 0]))) < 0.025


def test_outcome_along_one_index_is_fitted_through_a_link():
    rng = np.random.default_rng(0)
    x, treatment = rng.normal(size=(800, 12)), np.arange(800) % 2
    mean = np.exp(0.3 * x[:, :8].sum(axis=1))
    scores = compute_scores(Problem.from_arrays(x, treatment, mean + 0.3 * rng.normal(size=800)))
    assert np.median(np.abs(scores.expected[:, 0] - mean)) < 0.06


@pytest.mark.parametrize("size", [2, 4, 30])
def test_small_levels_are_adjusted_for_as_fixed_effects_are(size):
    rng, shop = np.random.default_rng(size), np.arange(3000) // size
    quality, x = rng.normal(size=3000)[shop], rng.normal(size=3000)
    treatment = draw_bernoulli(rng, 1.2 * quality + 0.4 * x)
    outcome = 2 * quality + x + treatment + rng.normal(size=3000)
    mean = compute_table_scores({"shop": [f"shop {own}" for own in shop], "x": x}, outcome, treatment).mean()
    frame = pd.DataFrame({"t": treatment, "x": x, "y": outcome})
    within = frame - frame.groupby(shop).transform("mean")
    theirs = sm.OLS(within.y, within[["t", "x"]]).fit(cov_type="cluster", cov_kwds={"groups": shop})
    assert mean.value == pytest.approx(theirs.params.t, abs=theirs.bse.t)
    assert mean.standard_error == pytest.approx(theirs.bse.t, rel=0.25)


def test_levels_of_which_only_one_holds_both_arms_are_refused():
    rng, level = np.random.default_rng(0), np.r_[np.zeros(40, int), 1 + np.arange(400) // 8]
    treatment = np.where(level, level % 2, np.arange(440) % 2)
    with pytest.raises(InputError, match=r"'shop'.*no overlap"):
        compute_table_scores({"shop": [f"shop {own}" for own in level]}, rng.normal(size=440), treatment)


def test_small_levels_in_a_trial_cost_no_rows_and_still_take_out_noise():
    rng, shop = np.random.default_rng(0), np.arange(3000) // 5
    treatment = rng.integers(2, size=3000)
    outcome = 2 * rng.normal(size=600)[shop] + treatment + rng.normal(size=3000)
    scores = compute_table_scores({"shop": [f"shop {own}" for own in shop]}, outcome, treatment)
    assert scores.population == "all rows"
    assert scores.residuals.std() < 1.2


@pytest.mark.parametrize("confounds", [True, False])
def test_incomplete_rows_are_excluded_only_if_missing_values_hide_confounding(confounds):
    rng = np.random.default_rng(0)
    income, age = rng.normal(size=(2, 6000))
    gaps = draw_bernoulli(rng, age - 1) == 1
    income *= confounds | ~gaps
    treatment = draw_bernoulli(rng, 0.8 * income + 0.4 * age)
    outcome = income + age + treatment + rng.normal(size=6000)
    scores = compute_table_scores({"income": np.where(gaps, np.nan, income), "age": age}, outcome, treatment)
    assert scores.mean().value == pytest.approx(1, abs=0.08)
    assert scores.population == ("the rows that have 'income'" if confounds else "all rows")
    assert scores.weights[gaps].any() != confounds


def test_nuisance_package_imports_no_heavy_library():
    code = """
import sys, numpy as np
from htefs_core import Problem
from htefs_plugins.shared.nuisance import doubly_robust
x = np.random.default_rng(0).normal(size=(200, 3))
doubly_robust(Problem.from_arrays(x, np.arange(200) % 2, x.sum(axis=1)), [2, 3]).mean().interval()
assert not {"sklearn", "numba", "lightgbm", "scipy.stats"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", code], check=True)
