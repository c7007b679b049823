import subprocess
import sys

import numpy as np
import pytest
from attrs import evolve
from scipy.special import expit
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.neighbors import KNeighborsRegressor

from htefs_core import PluginError, Problem
from htefs_plugins.shared.nuisance import Nuisances
from htefs_plugins.shared.regression.logistic import compute_logistic_log_likelihood


def make_study(rows=4000, columns=4, mean=lambda x: x[:, 0], odds=lambda x: x[:, 1]):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(rows, columns))
    truth = expit(odds(x))
    return Problem.from_arrays(x, rng.random(rows) < truth, mean(x) + rng.normal(size=rows)), mean(x), truth


def fit_nuisances(problem, models=None, columns=None):
    return Nuisances(problem, columns or list(problem.columns), models)


def compute_error(estimate, truth):
    return np.mean((estimate - truth) ** 2)


@pytest.mark.parametrize("models", [None, "boosted"])
def test_flexible_models_find_curves(models):
    problem, mean, truth = make_study(
        mean=lambda x: x[:, 0] + 2 * np.abs(x[:, 1]), odds=lambda x: 2 * np.cos(2 * x[:, 2])
    )
    assert (
        compute_error(fit_nuisances(problem, models).outcome, mean)
        < compute_error(fit_nuisances(problem, "linear").outcome, mean) / 8
    )
    assert (
        compute_error(fit_nuisances(problem, models).propensity, truth)
        < compute_error(fit_nuisances(problem, "linear").propensity, truth) / 4
    )


@pytest.mark.parametrize("models", [None, "linear"])
def test_linear_truth_is_recovered(models):
    problem, mean, truth = make_study()
    assert compute_error(fit_nuisances(problem, models).outcome, mean) < 0.01
    assert compute_error(fit_nuisances(problem, models).propensity, truth) < 0.002


def test_more_columns_than_rows_are_shrunk():
    problem, mean, truth = make_study(rows=100, columns=200)
    assert compute_error(fit_nuisances(problem).outcome, mean) < 1.3 * mean.var()
    assert compute_error(fit_nuisances(problem).propensity, truth) < 1.5 * truth.var()


def test_propensities_are_clipped_and_are_constant_in_a_balanced_trial():
    problem, _, _ = make_study(odds=lambda x: 1e3 * x[:, 1])
    propensity = fit_nuisances(problem).propensity
    assert (propensity.min(), propensity.max()) == pytest.approx((0.02, 0.98), abs=1e-3)
    trial = evolve(make_study(odds=lambda x: 0 * x[:, 1])[0], randomized=True)
    np.testing.assert_allclose(fit_nuisances(trial).propensity, trial.treatment.mean())


def test_rare_treatment_is_not_clipped_away():
    problem, _, truth = make_study(rows=20_000, odds=lambda x: x[:, 1] - 5.5)
    assert fit_nuisances(problem, "linear").propensity.mean() == pytest.approx(truth.mean(), rel=0.2)


def test_row_is_never_predicted_from_its_own_group():
    problem, _, _ = make_study(rows=300, mean=lambda x: 0 * x[:, 0])
    rows = np.repeat(np.arange(300), 4)
    models = (KNeighborsRegressor(1), LogisticRegression())
    repeated = problem.take(rows)
    repeated = evolve(repeated, features=repeated.features + 1e-6 * np.random.default_rng(0).normal(size=(1200, 4)))
    assert compute_error(fit_nuisances(repeated, models).outcome, repeated.outcome) < 1.0
    assert compute_error(fit_nuisances(evolve(repeated, groups=rows), models).outcome, repeated.outcome) > 1.3
    with pytest.raises(PluginError, match="KNeighborsRegressor takes no sample weights"):
        _ = fit_nuisances(evolve(problem, weights=np.ones(300)), models).outcome


def test_predictions_are_cached_and_user_models_are_seeded_clones():
    problem, _, _ = make_study(rows=200)
    models = (RandomForestRegressor(3), RandomForestClassifier(3))
    assert (
        Nuisances(problem, [3, 2], models).arm_outcome(0).base
        is fit_nuisances(problem, models, (2, 3)).arm_outcome(0).base
    )
    np.testing.assert_array_equal(
        fit_nuisances(problem, models).outcome, fit_nuisances(evolve(problem), models).outcome
    )
    assert not hasattr(models[0], "estimators_")
    assert models[0].random_state is None


def test_logistic_log_likelihood_matches_scikit_learn():
    problem, _, _ = make_study(odds=lambda x: 2 * x[:, 1] - 1)
    library = LogisticRegression(C=10).fit(problem.features, problem.treatment)
    expected = -log_loss(problem.treatment, library.predict_proba(problem.features), normalize=False)
    assert compute_logistic_log_likelihood(problem.features, problem.treatment) == pytest.approx(expected, abs=0.01)


def test_linear_nuisances_import_no_heavy_library():
    code = """
import sys, numpy as np
from htefs_core import HTEFS
x = np.random.default_rng(0).normal(size=(200, 3))
HTEFS("hte-fit", scorer="cfcv:nuisance=linear").fit(x, x.sum(axis=1), treatment=np.arange(200) % 2).ate_interval()
assert not {"lightgbm", "econml", "torch"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", code], check=True)
