import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression

from htefs_core import HTEFS, PluginError, installed

DOSE_ESTIMATORS = {"adaptive", "r-learner", "causal-forest", "econml", "ctl"}


def draw_study(effect, row_count=1200, seed=0):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(row_count, 3)), columns=["a", "b", "c"])
    dose = 10 + 0.6 * table.a + rng.normal(size=row_count)
    return table, 2 * table.a + effect(dose, table) + 0.5 * rng.normal(size=row_count), dose


def fit_model(estimator, study, **arguments):
    table, outcome, dose = study
    return HTEFS(estimator=estimator, pre=list(table)).fit(table, outcome, treatment=dose, **arguments)


@pytest.fixture(scope="module")
def linear_study():
    return draw_study(lambda dose, table: (dose - 10) * (1 + 0.5 * table.b))


def build_econml_estimator(name):
    from econml.dml import LinearDML
    from econml.grf import CausalForest

    if name == "LinearDML":
        return LinearDML(model_y=LinearRegression(), model_t=LinearRegression())
    return CausalForest(n_estimators=20) if name == "grf" else name


@pytest.mark.parametrize("name", ["r-learner", "causal-forest", "LinearDML"])
def test_econml_estimators_recover_each_rows_slope(name, linear_study):
    table, model = linear_study[0], fit_model(build_econml_estimator(name), linear_study)
    slopes = model.predict(table)
    assert np.sqrt(np.mean((slopes - 1 - 0.5 * table.b) ** 2)) < 0.2
    assert model.ate_ == pytest.approx(1, abs=0.1)
    assert model.predict(table, doses=(9, 11)) == pytest.approx(2 * slopes)
    low, high = model.predict_interval(table)
    assert np.array(model.predict_interval(table, doses=(11, 9))) == pytest.approx(np.array([-2 * high, -2 * low]))
    restored = pickle.loads(pickle.dumps(model))
    assert restored.predict(table) == pytest.approx(slopes)
    pd.testing.assert_frame_equal(restored.estimate_dose_response(), model.estimate_dose_response())


def test_econml_grf_forest_takes_the_dose_itself(linear_study):
    table, outcome, dose = linear_study
    model = fit_model(build_econml_estimator("grf"), (table, outcome - 2 * table.a, dose))
    assert model.predict(table).mean() == pytest.approx(1, abs=0.2)


def test_econml_estimator_of_a_discrete_treatment_is_refused(linear_study):
    from econml.dr import LinearDRLearner

    with pytest.raises(PluginError, match="LinearDRLearner takes a discrete treatment"):
        fit_model(LinearDRLearner(), linear_study)


@pytest.mark.parametrize("name", sorted(set(installed("estimator")) - DOSE_ESTIMATORS))
def test_other_estimators_refuse_a_dose(name, linear_study):
    with pytest.raises(PluginError, match=r"does not support a dose|extra"):
        fit_model(name, linear_study)


@pytest.mark.parametrize("variant", ["l", "hl", "hv"])
def test_ctl_finds_each_subgroups_trigger(variant):
    study = draw_study(lambda dose, table: np.where(table.b > 0, 3.0 * (dose >= 10.7), -2.0 * (dose >= 9.3)), 3000)
    model = fit_model({"name": "ctl", "variant": variant, "max_depth": 1}, study)
    triggers = sorted(leaf.trigger for leaf in model.estimate_.effects.leaves)
    assert triggers == pytest.approx([9.3, 10.7], abs=0.25)
    rows = pd.DataFrame({"a": [0, 0], "b": [-1, 1], "c": [0, 0]})
    assert model.predict(rows, doses=(9, 10)) == pytest.approx([-2, 0], abs=0.4)
    assert model.predict(rows, doses=(10, 11)) == pytest.approx([0, 3], abs=0.4)
    assert any("trigger doses" in note and "`b` >" in note for note in model.notes_)
