import numpy as np
import pytest
from attrs import evolve
from scipy.spatial.distance import cdist
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import PredefinedSplit, cross_val_predict

from htefs_core import PluginError, Problem, build
from htefs_plugins.shared.nuisance import propensity_bounds
from tests.support import as_problem, mediated_study

SCORERS = ["tau-risk", "nn-pehe", "plug-in", "cfcv"]
BASELINE = [2, 3, 4, 5]


@pytest.fixture(scope="module")
def study():
    table, outcome, treatment, effects = mediated_study(2000)
    return as_problem(table, outcome, treatment), effects


def test_the_losses_are_the_published_formulas_on_scikit_learns_predictions(study):
    problem, guess = study
    x, t, y, folds = problem.matrix(BASELINE), problem.treatment, problem.outcome, problem.folds(5)
    split = PredefinedSplit(folds)
    e = cross_val_predict(LogisticRegression(), x, t, cv=split, method="predict_proba")[:, 1]
    mu = np.empty((2, len(y)))
    for arm in (0, 1):
        for train, test in split.split():
            rows = train[t[train] == arm]
            mu[arm, test] = LinearRegression().fit(x[rows], y[rows]).predict(x[test])
    m, e = mu[0] + e * (mu[1] - mu[0]), e.clip(*propensity_bounds(problem))
    robust = mu[1] - mu[0] + t * (y - mu[1]) / e - (1 - t) * (y - mu[0]) / (1 - e)
    errors = {"tau-risk": y - m - (t - e) * guess, "plug-in": mu[1] - mu[0] - guess, "cfcv": robust - guess}
    for name, error in errors.items():
        scorer = build("scorer", {"name": name, "nuisance": (LinearRegression(), LogisticRegression())})
        assert scorer.prepare(problem, BASELINE)(guess) == pytest.approx(np.mean(error**2), rel=1e-6)


def test_nn_pehe_matches_on_standardised_columns(study):
    problem, _ = study
    scaled = Problem.from_arrays(problem.features * [1e6, 1, 1e-3, 1, 1], problem.treatment, problem.outcome)
    x, t, y = problem.matrix(BASELINE), problem.treatment, problem.outcome
    distances = np.where(t[:, None] == t, np.inf, cdist(x / x.std(axis=0), x / x.std(axis=0)))
    target = build("scorer", "nn-pehe").prepare(scaled, BASELINE).target
    np.testing.assert_allclose(target, (2 * t - 1) * (y - y[distances.argmin(axis=1)]))


def test_nn_pehe_averages_rows_that_are_equally_near():
    problem = Problem.from_arrays([[0], [0], [0], [1], [1]], [1, 0, 0, 1, 0], [10, 1, 3, 7, 2])
    assert list(build("scorer", "nn-pehe").prepare(problem, [2]).target) == [8, 9, 7, 5, 5]


@pytest.mark.parametrize("scorer", [*SCORERS, "cfcv:nuisance=linear", "nn-pehe:block_rows=500"])
def test_the_true_effect_beats_wrong_ones(study, scorer):
    problem, effects = study
    loss = build("scorer", scorer).prepare(problem, BASELINE)
    for wrong in (np.full(2000, 2.0), effects + 0.7, effects - 0.7, effects + problem.values(5)):
        assert loss(effects) < loss(wrong)


@pytest.mark.parametrize("scorer", SCORERS)
def test_with_no_adjusters_the_best_constant_is_the_weighted_difference_of_means(study, scorer):
    problem, _ = study
    weights = np.where(problem.values(3) > 0, 1.9, 0.1)
    loss = build("scorer", scorer).prepare(evolve(problem, weights=weights / weights.mean()), [])
    control, treated = (np.average(problem.outcome, weights=weights * (problem.treatment == arm)) for arm in (0, 1))
    assert np.average(loss.target, weights=loss.weights) == pytest.approx(treated - control, abs=0.03)


@pytest.mark.parametrize("nuisance", ["svm", LinearRegression(), (LogisticRegression(), LinearRegression())])
def test_a_wrong_nuisance_is_named(nuisance):
    with pytest.raises(PluginError, match="nuisance must be 'boosted', 'linear', 'forest' or a pair"):
        build("scorer", {"name": "tau-risk", "nuisance": nuisance})
