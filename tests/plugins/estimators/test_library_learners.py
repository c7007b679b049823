"""What every library estimator and net must do."""

import pickle

import numpy as np
import pytest
from attrs import evolve

from htefs_core import HTEFS, Problem, Selection, build
from tests.plugins.estimators.rows import find_per_row_arrays
from tests.support import as_problem, mediated_study, skip_without_extra

ESTIMATORS = [
    "t-learner",
    "t-learner:base=boosted",
    "t-learner:base=honest-tree",
    "s-learner",
    "x-learner",
    "x-learner:base=linear",
    "dr-learner",
    "dr-learner:base=boosted",
    "r-learner",
    "r-learner:base=forest",
    "causal-forest:trees=24",
    "uplift-forest:trees=10",
    "bnn:epochs=25,width=16,learning_rate=0.01",
    "tarnet:epochs=25,width=16,learning_rate=0.01",
    "econml",
    "causalml",
]


@pytest.fixture(params=ESTIMATORS)
def spec(request):
    skip_without_extra("estimator", request.param.partition(":")[0])
    return request.param


def make_baseline_study(rows):
    table, outcome, treatment, effects = mediated_study(rows)
    return table.drop(columns="mediator"), outcome, treatment, effects


def predict_effects(spec, problem, selection=None):
    selection = selection or Selection.everything(problem)
    return build("estimator", spec).fit(problem, selection).predict(problem.matrix(selection.kept))


def test_whole_fit_removes_confounding_finds_the_modifier_and_pickles(spec):
    table, outcome, treatment, effects = make_baseline_study(2000)
    model = HTEFS("all-columns", estimator=spec).fit(table, outcome, treatment=treatment)
    problem, fitted = model.result_.problem, model.result_.effects
    assert not find_per_row_arrays(fitted, problem)
    predicted = pickle.loads(pickle.dumps(fitted)).predict(problem.matrix(problem.columns))
    assert model.ate_ == pytest.approx(2, abs=0.3)  # unadjusted, it is 2.7
    assert np.corrcoef(predicted, effects)[0, 1] > 0.6
    np.testing.assert_array_equal(predicted, model.predict(table))


def test_awkward_columns_and_a_binary_outcome_give_the_same_bounded_effects_twice(spec):
    table, outcome, treatment, _ = make_baseline_study(400)
    features = np.c_[table, table.modifier, np.eye(3)[np.arange(400) % 3], treatment * table.noise]
    problem = Problem.from_arrays(features, treatment, outcome > 1)
    first, second = (build("estimator", spec).fit(evolve(problem), Selection.everything(problem)) for _ in range(2))
    far = np.r_[features, 100 * features]
    np.testing.assert_array_equal(first.predict(far), second.predict(far))
    assert np.abs(first.predict(far)).max() <= 1
    if hasattr(first, "interval"):
        low, high = first.interval(far, 0.05)
        assert ((low >= -1) & (low <= first.predict(far)) & (first.predict(far) <= high) & (high <= 1)).all()


def test_no_columns_give_the_difference_of_means(spec):
    table, outcome, treatment, _ = make_baseline_study(1000)
    predicted = predict_effects(spec, as_problem(table, outcome, treatment), Selection([], []))
    assert predicted.shape == (1000,)
    np.testing.assert_allclose(predicted, outcome[treatment == 1].mean() - outcome[treatment == 0].mean(), atol=0.25)


def test_weights_determine_the_effect_for_identical_covariates(spec):
    if "weights" not in build("estimator", spec).offers:
        table, outcome, treatment, _ = make_baseline_study(200)
        with pytest.raises(ValueError, match="does not support weights"):
            HTEFS("all-columns", estimator=spec).fit(table, outcome, treatment=treatment, sample_weight=1 + treatment)
        return
    rng = np.random.default_rng(0)
    treatment, responds = rng.integers(2, size=(2, 2000))
    outcome = 2 * treatment * responds + 0.1 * rng.normal(size=2000)
    weights, groups = np.where(responds, 1.8, 0.2), np.arange(2000) // 2
    problem = Problem.from_arrays(rng.normal(size=(2000, 1)), treatment, outcome, weights=weights, groups=groups)
    effects = build("estimator", spec).fit(problem, Selection.everything(problem))
    assert effects.predict(problem.features).mean() == pytest.approx(1.8, abs=0.15)
    assert not find_per_row_arrays(effects, problem)
