"""Averages and standard errors against DoubleML's, which cross-fits the same models on the same folds."""

import numpy as np
import pandas as pd
import pytest
from doubleml import DoubleMLAPO, DoubleMLData, DoubleMLIIVM, DoubleMLIRM
from scipy.special import expit
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import PredefinedSplit

from htefs_core import HTEFS, Problem
from htefs_plugins.shared.nuisance import compute_aipw_scores, doubly_robust, nuisance_folds
from htefs_plugins.shared.variance import solve_score

ROW_COUNT = 2000
REGRESSOR, CLASSIFIER = LinearRegression(), LogisticRegression(tol=1e-10)
OPTIONS = {"normalize_ipw": True, "draw_sample_splitting": False}


def make_table(seed):
    rng = np.random.default_rng(seed)
    return rng, pd.DataFrame(rng.uniform(-1, 1, (ROW_COUNT, 3)), columns=["age", "income", "tenure"])


def fit_model(table, outcome, **vectors):
    return HTEFS("all-columns", estimator="adaptive", outcome_model=REGRESSOR, propensity_model=CLASSIFIER).fit(
        table, outcome, **vectors
    )


def split_rows(model):
    return list(PredefinedSplit(nuisance_folds(model.result_.problem)).split())


def test_two_arms_match_interactive_regression_model():
    rng, table = make_table(0)
    treatment = (rng.random(ROW_COUNT) < expit(table.age)).astype(int)
    outcome = table.age + treatment * (1 + table.income) + rng.normal(size=ROW_COUNT)
    model = fit_model(table, outcome, treatment=treatment)
    library = DoubleMLIRM(DoubleMLData.from_arrays(table, outcome, treatment), REGRESSOR, CLASSIFIER, **OPTIONS)
    library.set_sample_splitting(split_rows(model)).fit()
    assert model.ate_ == pytest.approx(library.coef[0], abs=1e-6)
    assert model.result_.effects.standard_error == pytest.approx(library.se[0], rel=1e-3)


def test_three_arms_match_average_potential_outcomes():
    rng, table = make_table(1)
    arms = (np.outer(table.age, [0, 0.7, -0.7]) + rng.gumbel(size=(ROW_COUNT, 3))).argmax(axis=1)
    outcome = table.age + arms * (1 + table.age) + rng.normal(size=ROW_COUNT)
    model = fit_model(table, outcome, treatment=arms)
    propensities, frameworks = np.empty((ROW_COUNT, 3)), []
    for training, held_out in split_rows(model):
        fitted = LogisticRegression(tol=1e-10).fit(table.iloc[training], arms[training])
        propensities[held_out] = fitted.predict_proba(table.iloc[held_out])
    for arm in range(3):
        # DoubleML would fit each arm against the rest, so it gets the multinomial propensities.
        library = DoubleMLAPO(DoubleMLData.from_arrays(table, outcome, arms), REGRESSOR, CLASSIFIER, arm, **OPTIONS)
        library.set_sample_splitting(split_rows(model))
        frameworks.append(library.fit(external_predictions={"d": {"ml_m": propensities[:, [arm]]}}).framework)
    for arm, estimate in enumerate(model.result_.estimates, 1):
        contrast = frameworks[arm] - frameworks[0]
        assert estimate.average == pytest.approx(contrast.thetas[0], abs=1e-6)
        assert estimate.effects.standard_error == pytest.approx(contrast.ses[0], rel=1e-3)


def test_instrument_matches_interactive_iv_model():
    rng, table = make_table(2)
    offer, motivation = (rng.random(ROW_COUNT) < expit(table.age)).astype(int), rng.normal(size=ROW_COUNT)
    received = (motivation + 2 * offer > 1).astype(int)
    outcome = table.age + motivation + received + rng.normal(size=ROW_COUNT)
    model = HTEFS("all-columns", estimator="adaptive", outcome_model=REGRESSOR, propensity_model=CLASSIFIER)
    model.fit(table, outcome, treatment=received, assigned=offer)
    first_stage = Problem.from_arrays(table, offer, received, options=model.get_params())
    take_up = doubly_robust(first_stage, first_stage.columns)
    # DoubleML 0.11 normalises these weights by the treatment and not by the instrument, so they are normalised here.
    own_arm = np.where(offer, take_up.propensity, 1 - take_up.propensity)
    own_arm *= (np.bincount(offer, 1 / own_arm) / ROW_COUNT)[offer]
    predictions = {"ml_r0": take_up.expected[:, [0]], "ml_r1": take_up.expected[:, [1]]}
    predictions["ml_m"] = np.where(offer, own_arm, 1 - own_arm)[:, None]
    data = DoubleMLData.from_arrays(table, outcome, received, offer)
    library = DoubleMLIIVM(data, REGRESSOR, CLASSIFIER, CLASSIFIER, draw_sample_splitting=False)
    library.set_sample_splitting(split_rows(model)).fit(external_predictions={"d": predictions})
    assert model.ate_ == pytest.approx(library.coef[0], abs=1e-6)
    assert model.result_.estimate.fit.designed.standard_error == pytest.approx(library.se[0], rel=1e-3)


def test_clusters_match_one_way_clustering():
    rng, table = make_table(3)
    clusters = np.repeat(np.arange(100), 20)
    treatment = (rng.random(100) < 0.5).astype(int)[clusters]
    outcome = table.age + treatment + rng.normal(size=100)[clusters] + rng.normal(size=ROW_COUNT)
    model = fit_model(table, outcome, treatment=treatment, groups=clusters)
    data = DoubleMLData.from_arrays(table, outcome, treatment, cluster_vars=clusters)
    splits = split_rows(model)
    cluster_splits = [([np.unique(clusters[training])], [np.unique(clusters[rows])]) for training, rows in splits]
    library = DoubleMLIRM(data, REGRESSOR, CLASSIFIER, **OPTIONS).set_sample_splitting([splits], [cluster_splits]).fit()
    mean = solve_score(compute_aipw_scores(model.result_.problem, model.result_.selection.kept).build_effect_score(1))
    assert model.ate_ == mean.value == pytest.approx(library.coef[0], abs=1e-6)
    assert mean.standard_error == pytest.approx(library.se[0] * np.sqrt(100 / 99), rel=1e-3)
