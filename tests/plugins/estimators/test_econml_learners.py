from functools import partial

import numpy as np
import pandas as pd
import pytest
from econml import dml, dr, grf, metalearners
from econml.iv.dml import OrthoIV
from econml.policy import DRPolicyTree
from lightgbm import LGBMRegressor
from sklearn import config_context
from sklearn.dummy import DummyRegressor
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import GridSearchCV, KFold, PredefinedSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeRegressor

from htefs_core import HTEFS, PluginError, Problem, Selection, build
from htefs_plugins.estimators.econml_model import EconmlModel
from htefs_plugins.shared.nuisance import Nuisances, doubly_robust, nuisance_folds
from tests.support import as_problem, mediated_study

TABLE, Y, T, _ = mediated_study(1000)
TABLE = TABLE.drop(columns="mediator")
PROBLEM = as_problem(TABLE, Y, T)
ALL, X, W = TABLE.to_numpy(), TABLE[["modifier"]].to_numpy(), TABLE.drop(columns="modifier").to_numpy()
APART = Selection(adjusters=[2, 4, 5], modifiers=[3])
NUISANCE = (LinearRegression(), LogisticRegression())
DML = {"model_y": NUISANCE[0], "model_t": NUISANCE[1], "discrete_treatment": True, "random_state": 0}
FOLDS = list(PredefinedSplit(nuisance_folds(PROBLEM)).split())


def build_forest(**parameters):
    return RandomForestRegressor(5, min_samples_leaf=20, **parameters)


def fit_estimator(spec, selection=APART, problem=PROBLEM):
    return build("estimator", spec).fit(problem, selection)


@pytest.mark.parametrize(
    ("name", "library"),
    [
        ("s-learner", metalearners.SLearner(overall_model=build_forest(random_state=0))),
        ("t-learner", metalearners.TLearner(models=build_forest(random_state=0))),
        ("x-learner", metalearners.XLearner(models=build_forest(random_state=0))),
    ],
)
def test_metalearners_give_econmls_numbers_on_the_union(name, library):
    library.fit(Y, T, X=ALL)
    tolerance = 0.05 if name == "x-learner" else 0  # its propensity model differs in the penalty
    np.testing.assert_allclose(
        fit_estimator({"name": name, "base": build_forest()}).predict(ALL), library.effect(ALL), atol=tolerance
    )


@pytest.mark.parametrize(
    ("parameters", "final_model"),
    [
        ({"name": "r-learner"}, dml.LinearDML),
        ({"name": "causal-forest", "trees": 16}, partial(dml.CausalForestDML, n_estimators=16, n_jobs=1, drate=False)),
    ],
)
def test_residual_learners_match_econml_on_the_same_residuals(parameters, final_model):
    nuisances = Nuisances(PROBLEM, APART.kept, NUISANCE)
    zero = DummyRegressor(strategy="constant", constant=0)
    library = final_model(model_y=zero, model_t=zero, cv=1, random_state=0)
    library.fit(Y - nuisances.outcome, T - nuisances.propensity, X=X)
    effects = fit_estimator({**parameters, "nuisance": NUISANCE})
    np.testing.assert_allclose(effects.predict(ALL), library.effect(X))
    np.testing.assert_allclose(effects.interval(ALL, 0.1), library.effect_interval(X, alpha=0.1), rtol=1e-6)


def test_forest_object_has_a_doubly_robust_standard_error_and_not_the_upper_bound():
    estimator = dml.CausalForestDML(n_estimators=48, n_jobs=1, cv=FOLDS, **DML)
    low, high = HTEFS("all-columns", estimator=estimator).fit(TABLE, Y, treatment=T).ate_interval()
    assert (high - low) / 2 / 1.96 == pytest.approx(estimator.fit(Y, T, X=ALL).ate_stderr_[0], rel=0.2)


@pytest.mark.parametrize(
    "estimator",
    [
        {"name": "dr-learner", "nuisance": (build_forest(), RandomForestClassifier(5))},
        dr.LinearDRLearner(model_regression=build_forest(), model_propensity=RandomForestClassifier(5)),
    ],
    ids=["named", "object"],
)
def test_diagnostics_use_the_nuisance_models_of_the_estimator(estimator):
    model = HTEFS("all-columns", estimator=estimator).fit(TABLE, Y, treatment=T)
    scores = doubly_robust(model.result_.problem, model.result_.selection.kept)
    assert len(np.unique(scores.propensity[scores.weights > 0].round(6))) <= 6  # the votes of five trees
    assert (model.ate_, model.population_) == (scores.mean().value, scores.population)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", ["s-learner:base=linear", "x-learner:base=linear", "dr-learner", "r-learner"])
def test_pandas_transform_output_does_not_change_the_effects(name):
    table = TABLE.assign(copy=TABLE.modifier)  # collinear modifiers get a featurizer

    def predict_effects():
        return HTEFS("all-columns", estimator=name).fit(table, Y, treatment=T).predict(table)

    expected = predict_effects()
    with config_context(transform_output="pandas"):
        np.testing.assert_allclose(predict_effects(), expected)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", ["dr-learner", "r-learner"])
def test_units_and_copies_leave_the_intervals_as_they_are(name):
    awkward = as_problem(TABLE.assign(modifier=1e9 + 1e6 * TABLE.modifier, copy=TABLE.modifier), Y, T)
    spec = f"{name}:nuisance=linear"
    interval = fit_estimator(spec, Selection(APART.adjusters, [3, 6]), awkward).interval(awkward.features, 0.05)
    np.testing.assert_allclose(interval, fit_estimator(spec).interval(ALL, 0.05), atol=0.05)


def test_dr_learner_regresses_the_cfcv_target_on_the_modifiers():
    target = build("scorer", {"name": "cfcv", "nuisance": NUISANCE}).prepare(PROBLEM, APART.kept).target
    expected = LinearRegression().fit(X, target).predict(X)
    np.testing.assert_allclose(
        fit_estimator({"name": "dr-learner", "nuisance": NUISANCE}).predict(ALL), expected, atol=1e-6
    )


@pytest.mark.parametrize(
    "spec",
    [
        "dr-learner",
        "r-learner:base=boosted",
        "causal-forest",
        dml.LinearDML(**DML),
        dml.CausalForestDML(n_estimators=16, n_jobs=1, **DML),
        dml.NonParamDML(model_final=build_forest(), **DML),
        dr.DRLearner(model_regression=NUISANCE[0], model_propensity=NUISANCE[1]),
    ],
    ids=lambda spec: spec if isinstance(spec, str) else type(spec).__name__,
)
def test_no_modifiers_give_one_adjusted_effect(spec):
    predicted = fit_estimator(spec, Selection(APART.kept, [])).predict(ALL)
    assert np.ptp(predicted) < 1e-12
    assert predicted[0] == pytest.approx(2, abs=0.3)


def test_object_gives_its_own_numbers_and_is_left_unfitted():
    mine, library = dml.LinearDML(**DML), dml.LinearDML(**DML).fit(Y, T, X=ALL)
    model = HTEFS("all-columns", estimator=mine).fit(TABLE, Y, treatment=T)
    np.testing.assert_allclose(model.predict(TABLE), library.effect(ALL))
    np.testing.assert_allclose(model.predict_interval(TABLE), library.effect_interval(ALL))
    np.testing.assert_allclose([model.ate_, *model.ate_interval()], [library.ate(ALL), *library.ate_interval(ALL)])
    assert not hasattr(mine, "_models_nuisance")
    np.testing.assert_allclose(
        fit_estimator(library, Selection(APART.kept, APART.kept)).predict(ALL), library.effect(ALL)
    )


def test_forest_of_econml_grf_works_too():
    library = grf.CausalForest(16, random_state=0, n_jobs=1).fit(ALL, T, Y)
    effects = fit_estimator(grf.CausalForest(16, n_jobs=1))
    np.testing.assert_allclose(effects.predict(ALL), library.predict(ALL).ravel())
    np.testing.assert_allclose(effects.interval(ALL, 0.1), np.squeeze(library.predict_interval(ALL, alpha=0.1)))


@pytest.mark.parametrize(
    "unseeded",
    [
        metalearners.TLearner(models=[build_forest(), make_pipeline(StandardScaler(), build_forest())]),
        metalearners.DomainAdaptationLearner(models=build_forest(), final_models=build_forest()),
        dml.LinearDML(model_y=build_forest(), model_t=build_forest(), cv=KFold(2, shuffle=True)),
        dr.ForestDRLearner(model_regression=build_forest(), model_propensity=RandomForestClassifier(5), n_estimators=8),
    ],
    ids=lambda model: type(model).__name__,
)
def test_two_fits_of_an_unseeded_object_agree(unseeded):
    np.testing.assert_allclose(fit_estimator(unseeded).predict(ALL), fit_estimator(unseeded).predict(ALL), rtol=1e-12)
    assert getattr(unseeded, "random_state", None) is None


def test_groups_widen_the_interval():
    rows = np.repeat(np.arange(200), 9)
    data = TABLE.iloc[rows].assign(noise=np.random.default_rng(0).normal(size=len(rows))), Y.iloc[rows]
    model = HTEFS("all-columns", estimator="r-learner:nuisance=linear")
    plain = np.ptp(model.fit(*data, treatment=T.iloc[rows]).ate_interval())
    grouped = np.ptp(model.fit(*data, treatment=T.iloc[rows], groups=rows).ate_interval())
    assert 2.3 < grouped / plain < 4.5


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        (OrthoIV(), "needs an instrument"),
        (DRPolicyTree(), "must be an EconML estimator of effects"),
        (metalearners.TLearner(models=build_forest()), "does not support weights"),
        ("s-learner:base=svm", "base must be 'linear', 'boosted'"),
        ({"name": "t-learner", "base": LogisticRegression()}, "or a scikit-learn regressor"),
        ("causal-forest:trees=10", "trees must be a multiple of 4"),
    ],
)
def test_unsupported_estimator_is_refused(spec, message):
    with pytest.raises(PluginError, match=message):
        HTEFS("all-columns", estimator=spec).fit(TABLE, Y, treatment=T, sample_weight=1 + T)


def make_ordered_study():
    """The first column is the weakest predictor, so that the nodes' order is not the table's."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(600, 3)), columns=["dose", "age", "risk"])
    treatment = rng.integers(2, size=600)
    return table, 2 * table.age - 4 * table.risk + treatment * (1 + table.dose) + rng.normal(size=600), treatment


def build_monotone_model():
    return LGBMRegressor(n_estimators=20, monotone_constraints=[1, 0, 0], verbosity=-1, n_jobs=1)


@pytest.mark.parametrize(
    "spec",
    [metalearners.TLearner(models=build_monotone_model()), {"name": "t-learner", "base": build_monotone_model()}],
)
def test_users_model_gets_the_columns_in_the_tables_order(spec):
    table, outcome, treatment = make_ordered_study()
    library = metalearners.TLearner(models=build_monotone_model())
    library.fit(outcome, treatment, X=table)
    model = HTEFS("all-columns", estimator=spec).fit(table, outcome, treatment=treatment)
    np.testing.assert_allclose(model.predict(table), library.effect(table.to_numpy()))


def test_coefficients_and_importances_match_the_features():
    table, outcome, treatment = make_ordered_study()
    model = HTEFS("all-columns", estimator=dml.LinearDML(**DML)).fit(table, outcome, treatment=treatment)
    assert model.features_ == ["dose", "age", "risk"]
    assert model.result_.effects.model.coef_ == pytest.approx([1, 0, 0], abs=0.2)
    model.set_params(estimator=grf.CausalForest(16, n_jobs=1)).fit(table, outcome, treatment=treatment)
    library = grf.CausalForest(16, n_jobs=1, random_state=0).fit(table.to_numpy(), treatment, outcome)
    np.testing.assert_allclose(model.predict(table), library.predict(table.to_numpy()).ravel())


@pytest.mark.parametrize(
    ("spec", "treated"),
    [
        ("s-learner", 19),
        ("s-learner:base=honest-tree", 19),
        ("t-learner:base=boosted", 39),
        ("x-learner", 39),
        ("t-learner:base=forest", 19),
    ],
)
def test_trees_can_split_a_small_arm(spec, treated):
    rng = np.random.default_rng(0)
    risk = rng.integers(2, size=(1000, 1))
    treatment = np.zeros(1000)
    treatment[np.r_[np.flatnonzero(risk)[: treated - treated // 4], np.flatnonzero(1 - risk)[: treated // 4]]] = 1
    problem = Problem.from_arrays(risk, treatment, 8 * risk[:, 0] + 5 * treatment + 0.3 * rng.normal(size=1000))
    # Unadjusted, the effects are 11 and 3.
    risks = [1.0] if "honest" in spec else [0.0, 1.0]  # half of the four treated rows at low risk make no leaf
    assert fit_estimator(spec, Selection.everything(problem), problem).predict(np.c_[risks]) == pytest.approx(
        5, abs=0.6
    )


def test_s_learner_that_ignores_treatment_falls_back_to_aipw():
    effects = fit_estimator({"name": "s-learner", "base": DummyRegressor()})
    low, high = effects.average_interval(0.05)
    assert 1.6 < low < effects.predict(ALL)[0] < high < 2.4


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "estimator",
    [
        dml.NonParamDML(model_final=DecisionTreeRegressor(max_depth=1), **DML),
        dml.DML(model_final=LinearRegression(fit_intercept=False), **DML),
        dml.KernelDML(dim=3, **DML),
        dr.DRLearner(
            model_regression=NUISANCE[0], model_propensity=NUISANCE[1], model_final=DecisionTreeRegressor(max_depth=1)
        ),
    ],
    ids=lambda model: type(model).__name__,
)
def test_object_without_standard_errors_is_bootstrapped(estimator, monkeypatch):
    monkeypatch.setattr(EconmlModel, "bootstrap_draws", 8)
    model = HTEFS("all-columns", estimator=estimator).fit(TABLE, Y, treatment=T)
    (low, high), (row_low, row_high) = model.ate_interval(), model.predict_interval(TABLE)
    assert 1.3 < low < model.ate_ < high < 2.7
    assert (row_low < row_high).all()


@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize("name", ["t-learner", "dr-learner", "r-learner"])
def test_weights_reach_a_model_inside_a_search_or_a_pipeline(name, routing):
    line = make_pipeline(StandardScaler(), LinearRegression())
    problem = as_problem(TABLE, Y, T, weights=np.where(TABLE.noise * Y > 0, 1.8, 0.2))
    plain = {"name": name} if name == "t-learner" else {"name": name, "nuisance": (line, LogisticRegression())}
    expected = fit_estimator(plain | {"base": LinearRegression()}, problem=problem).predict(ALL)
    searches = GridSearchCV(line, {"linearregression__tol": [1e-6]}, cv=2), GridSearchCV(line[-1], {}, cv=2)
    with config_context(enable_metadata_routing=routing):
        for base in (line, *searches):
            np.testing.assert_allclose(fit_estimator(plain | {"base": base}, problem=problem).predict(ALL), expected)
