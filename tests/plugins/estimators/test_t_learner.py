import numpy as np
import pytest
import statsmodels.api as sm
from attrs import evolve
from econml.metalearners import TLearner
from scipy import stats
from sklearn.linear_model import LinearRegression

from htefs_core import HTEFS, Problem, Selection, build
from htefs_plugins.shared.regression import moments
from tests.support import as_problem, mediated_study


def make_baseline_problem(rows=500, seed=0, **rest):
    table, outcome, treatment, _ = mediated_study(rows, seed)
    return as_problem(table.drop(columns="mediator"), outcome, treatment, **rest)


def fit_estimator(problem):
    return build("estimator", "t-learner").fit(problem, Selection.everything(problem))


def test_linear_default_gives_econmls_numbers_whatever_the_units_and_copies(monkeypatch):
    monkeypatch.setattr(moments, "CHUNK_CELLS", 500)
    problem = make_baseline_problem()
    x, library = problem.features, TLearner(models=LinearRegression())
    library.fit(problem.outcome, problem.treatment, X=x)
    np.testing.assert_allclose(fit_estimator(problem).predict(x), library.effect(x), atol=1e-10)
    awkward = np.c_[x * [1e9, 1, 1e-9, 1] + [0, 1e6, 0, 0], x[:, 0] + x[:, 3]]
    effects = fit_estimator(Problem.from_arrays(awkward, problem.treatment, problem.outcome))
    np.testing.assert_allclose(effects.predict(awkward), library.effect(x), atol=1e-7)
    np.testing.assert_allclose(effects.interval(awkward, 0.05), fit_estimator(problem).interval(x, 0.05), atol=1e-6)


def test_weighted_intervals_are_statsmodels_hc3():
    weights = np.random.default_rng(0).uniform(0.2, 1.8, 500)
    problem = make_baseline_problem(weights=weights / weights.mean())
    terms, root = sm.add_constant(problem.features), np.sqrt(problem.weights)
    design = np.c_[terms, terms * problem.treatment[:, None]]
    reference = sm.OLS(problem.outcome * root, design * root[:, None]).fit(cov_type="HC3")
    contrast = reference.t_test(np.c_[0 * terms, terms][:20])
    margin = stats.t.ppf(0.95, 499) * contrast.sd
    expected = [contrast.effect - margin, contrast.effect + margin]
    np.testing.assert_allclose(fit_estimator(problem).interval(problem.features[:20], 0.1), expected)


@pytest.mark.parametrize("copies", [1, 4])
def test_intervals_cover_with_and_without_groups(copies):
    covered = []
    for seed in range(300):
        rows = np.repeat(np.arange(200), copies)
        effects = fit_estimator(
            evolve(make_baseline_problem(200, seed).take(rows), groups=rows if copies > 1 else None)
        )
        (low, high), (row_low, row_high) = effects.average_interval(0.1), effects.interval(np.eye(4)[1:2], 0.1)
        covered.append([low < 2 < high, row_low[0] < 3 < row_high[0]])
    assert np.mean(covered, axis=0) == pytest.approx(0.9, abs=0.05)


def test_saturated_arm_gets_a_note_and_a_nonzero_interval():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(60, 40))
    model = HTEFS("all-columns").fit(x, rng.normal(size=60), treatment=np.arange(60) % 2)
    assert any("fitted exactly" in note for note in model.notes_)
    assert np.median(np.diff(model.predict_interval(x), axis=0)) > 1
