import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.base import clone
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks

from htefs_core import HTEFS, InputError
from tests.support import mediated_study


class Alternating(HTEFS):
    """scikit-learn's checks pass no treatment."""

    def fit(self, X, y):
        return super().fit(X, y, treatment=np.arange(len(np.asarray(y))) % 2)


# The others demand that tables with gaps, text or other columns be refused, or that predictions be of y.
@pytest.mark.parametrize(
    "check",
    [
        "check_estimator_cloneable",
        "check_estimator_repr",
        "check_no_attributes_set_in_init",
        "check_parameters_default_constructible",
        "check_do_not_raise_errors_in_init_or_set_params",
        "check_get_params_invariance",
        "check_set_params",
        "check_mixin_order",
        "check_valid_tag_types",
        "check_estimators_unfitted",
        "check_estimators_fit_returns_self",
        "check_estimators_overwrite_params",
        "check_dont_overwrite_parameters",
        "check_dict_unchanged",
        "check_fit_check_is_fitted",
        "check_fit_idempotent",
        "check_n_features_in",
        "check_readonly_memmap_input",
        "check_estimators_dtypes",
        "check_estimators_pickle",
        "check_f_contiguous_array_estimator",
        "check_transformer_get_feature_names_out",
        "check_transformer_get_feature_names_out_pandas",
        "check_get_feature_names_out_error",
        "check_set_output_transform",
    ],
)
def test_scikit_learns_own_check(check):
    getattr(estimator_checks, check)("HTEFS", Alternating(recipe="all-columns"))


def test_a_pipeline_gets_the_kept_columns_by_name():
    table, outcome, treatment, _ = mediated_study(600)
    pipeline = make_pipeline(HTEFS(post="mediator"), LinearRegression()).set_output(transform="pandas")
    pipeline.fit(table, outcome, htefs__treatment=treatment)
    assert list(pipeline[-1].feature_names_in_) == pipeline[0].features_ == list(pipeline[0].get_feature_names_out())
    assert "mediator" not in pipeline[0].features_


@pytest.mark.parametrize("routed", [False, True])
def test_a_search_prefers_the_model_that_drops_the_mediator(routed):
    table, outcome, treatment, _ = mediated_study(1500)
    table = table.rename(columns={"mediator": "followup_visits"})
    search = GridSearchCV(HTEFS(), {"recipe": ["all-columns", "auto"]}, cv=2, error_score="raise")
    with sklearn.config_context(enable_metadata_routing=routed):
        if routed:
            search.fit(table, outcome, treatment=treatment)
        else:
            search.fit(table.assign(arm=treatment), outcome, treatment="arm")
    assert search.best_params_ == {"recipe": "auto"}


def test_a_score_without_a_treatment_says_how_to_pass_one():
    table, outcome, treatment, _ = mediated_study(300)
    model = HTEFS(recipe="all-columns").fit(table, outcome, treatment=treatment)
    with pytest.raises(InputError, match="enable_metadata_routing"):
        model.score(table, outcome)
    assert not hasattr(clone(model), "ate_")


def test_explain_splits_a_rows_effect_among_the_columns():
    table, outcome, treatment, _ = mediated_study(3000)
    model = HTEFS(post="mediator").fit(table, outcome, treatment=treatment)
    rows = table[table.modifier.abs() < 1.5]
    parts = model.explain(rows)
    assert parts.index.equals(rows.index)
    assert np.polyfit(rows.modifier, parts.modifier, 1)[0] == pytest.approx(1, abs=0.15)
    assert pd.Series(model.predict(rows), rows.index).sub(parts.sum(axis=1)).std() < 1e-6


@pytest.mark.parametrize("routed", [False, True])
def test_search_scores_censored_times_with_their_event(routed):
    rng = np.random.default_rng(0)
    treatment, table = rng.integers(2, size=1200), pd.DataFrame({"age": rng.normal(size=1200)})
    event_time, censoring_time = rng.exponential(10 + 5 * treatment), rng.uniform(2, 30, 1200)
    days, died = np.minimum(event_time, censoring_time), event_time <= censoring_time
    folds = [(np.arange(600), np.arange(600, 1200))]
    search = GridSearchCV(HTEFS(horizon=10), {"recipe": ["auto"]}, cv=folds, error_score="raise", refit=False)
    with sklearn.config_context(enable_metadata_routing=routed):
        if routed:
            search.fit(table, days, treatment=treatment, event=died)
        else:
            search.fit(table.assign(arm=treatment, died=died), days, treatment="arm", event="died")
    model = HTEFS(horizon=10).fit(table[:600], days[:600], treatment=treatment[:600], event=died[:600])
    expected = model.score(table[600:], days[600:], treatment[600:], event=died[600:])
    assert search.best_score_ == pytest.approx(expected)
    # The outcome is the time up to the horizon, whose variance is at most 25; that of the raw time is 45.
    assert -expected < 25
    with pytest.raises(InputError, match="needs each row's event"):
        model.score(table[600:], days[600:], treatment[600:])


def test_estimators_from_worker_processes_keep_their_rows():
    table, outcome, treatment, _ = mediated_study(600)
    arguments = {"cv": 2, "return_estimator": True, "params": {"treatment": "arm"}}
    model, table = HTEFS(post="mediator", pre="*"), table.assign(arm=treatment)
    serial, parallel = (cross_validate(model, table, outcome, n_jobs=n_jobs, **arguments) for n_jobs in (1, 2))
    expected, actual = (run["estimator"][0].subgroups(by=["modifier"]) for run in (serial, parallel))
    pd.testing.assert_frame_equal(actual, expected)


def test_score_does_not_reward_a_proxy_of_the_outcome():
    rng = np.random.default_rng(0)
    treatment, age = rng.integers(2, size=3000), rng.normal(size=3000)
    outcome = treatment * (1 + age) + 2 * rng.normal(size=3000)
    table = pd.DataFrame({"age": age, "followup_usage": treatment * outcome + rng.normal(size=3000)})
    scores = {}
    for recipe in ("auto", "all-columns"):
        model = HTEFS(recipe, estimator="t-learner", randomized=True)
        model.fit(table[:1500], outcome[:1500], treatment=treatment[:1500])
        scores[recipe] = model.score(table[1500:], outcome[1500:], treatment[1500:])
    assert scores["auto"] > scores["all-columns"]
