"""Several arms in one population, and the arguments `outcome_model`, `propensity_model` and `propensity`."""

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from scipy.special import expit, softmax
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.linear_model import LogisticRegression
from sklearn.svm import SVC

from htefs_core import HTEFS, InputError, analyse, load
from htefs_plugins.commands.fit import command
from htefs_plugins.shared.decisions import compute_arm_scores
from htefs_plugins.shared.nuisance import doubly_robust

ARMS = np.array(["control", "a", "b"])


def make_three_arms(row_count=4000, slope=1.0):
    """The treated arms have the same effect, 1 + risk, but opposite selection on risk."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"risk": rng.normal(size=row_count), "noise": rng.normal(size=row_count)})
    utilities = np.outer(table.risk, [0, slope, -slope])
    codes = (utilities + rng.gumbel(size=(row_count, 3))).argmax(axis=1)
    outcome = table.risk + (codes > 0) * (1 + table.risk) + rng.normal(size=row_count)
    return table, outcome, ARMS[codes], pd.DataFrame(softmax(utilities, axis=1), columns=ARMS)


def make_logged_study(row_count=3000):
    """The assignment depends on a variable that is not in the table, so only its propensities identify the effect."""
    rng = np.random.default_rng(0)
    hidden = rng.normal(size=row_count)
    table = pd.DataFrame({"age": rng.normal(size=row_count), "p": expit(hidden)})
    treatment = (rng.random(row_count) < table.p).astype(int)
    return table, hidden + table.age + treatment + rng.normal(size=row_count), treatment


def get_scores(model):
    return doubly_robust(model.result_.problem, model.result_.selection.kept)


@pytest.mark.parametrize("estimator", ["adaptive", "t-learner", "r-learner"])
def test_identical_arms_get_the_same_effect(estimator):
    table, outcome, arms, _ = make_three_arms()
    model = HTEFS("all-columns", estimator=estimator).fit(table, outcome, treatment=arms)
    scores = compute_arm_scores(model.result_)
    assert model.ate_.to_numpy() == pytest.approx([1, 1], abs=0.15)
    assert model.ate_.to_numpy() == pytest.approx(
        [scores.mean(scores.build_effect_score(arm).numerator).value for arm in (1, 2)]
    )


def test_default_propensities_are_multinomial():
    table, outcome, arms, expected = make_three_arms()
    model = HTEFS(pre=list(table)).fit(table, outcome, treatment=arms)
    propensities = compute_arm_scores(model.result_).propensities
    assert propensities.sum(axis=1) == pytest.approx(1)
    assert np.abs(propensities - expected[model.arms_].to_numpy()).mean() < 0.02


def test_scores_of_a_comparison_describe_the_shared_population():
    table, outcome, arms, _ = make_three_arms()
    for comparison in HTEFS(pre=list(table)).fit(table, outcome, treatment=arms).result_.comparisons:
        scores, risk = (
            doubly_robust(comparison.problem, comparison.selection.kept),
            table.risk[comparison.prepared.rows],
        )
        assert abs(risk.mean()) > 0.2
        assert scores.mean(risk.to_numpy()).value == pytest.approx(0, abs=0.08)
        assert scores.mean(scores.effects).value == pytest.approx(comparison.ate)


def test_site_effects_extend_to_the_rows_of_other_arms():
    rng = np.random.default_rng(0)
    sites, level = rng.integers(80, size=8000), rng.normal(size=80)
    codes = (np.outer(level[sites], [0, 0.7, -0.7]) + rng.gumbel(size=(8000, 3))).argmax(axis=1)
    outcome = 2 * level[sites] + (codes > 0) * (1 + level[sites] - level.mean()) + rng.normal(size=8000)
    table = pd.DataFrame({"site": [f"s{site}" for site in sites]})
    model = HTEFS(pre=["site"]).fit(table, outcome, treatment=ARMS[codes])
    assert model.ate_.to_numpy() == pytest.approx([1, 1], abs=0.15)


def test_arms_that_never_occur_together_are_refused():
    rng = np.random.default_rng(0)
    segment = rng.integers(2, size=2000)
    arms = ARMS[rng.integers(2, size=2000) * (1 + segment)]
    with pytest.raises(InputError, match=r"'segment'.*treated="):
        HTEFS(pre=["segment"]).fit(pd.DataFrame({"segment": segment}), segment + rng.normal(size=2000), treatment=arms)


@pytest.mark.parametrize("estimator", ["adaptive", "dr-learner"])
def test_known_propensities_remove_hidden_confounding(estimator):
    table, outcome, treatment = make_logged_study()
    model = HTEFS(pre=["age"], estimator=estimator).fit(table, outcome, treatment=treatment, propensity="p")
    assert model.ate_ == pytest.approx(1, abs=0.15)
    assert model.predict(table[["age"]]).mean() == pytest.approx(1, abs=0.15)
    assert get_scores(model).propensity == pytest.approx(table.p.to_numpy(), abs=0.02)
    assert HTEFS(pre=["age"]).fit(table[["age"]], outcome, treatment=treatment).ate_ > 1.6


def test_known_propensities_of_several_arms_are_matched_by_label():
    table, outcome, arms, propensities = make_three_arms(slope=0.5)
    model = HTEFS().fit(table[["noise"]], outcome, treatment=arms, propensity=propensities[["b", "control", "a"]])
    assert model.ate_.to_numpy() == pytest.approx([1, 1], abs=0.2)
    pair = HTEFS(treated="b").fit(table[["noise"]], outcome, treatment=arms, propensity=propensities)
    expected = (propensities.b / (propensities.b + propensities.control))[arms != "a"]
    assert get_scores(pair).propensity == pytest.approx(expected.to_numpy())


@pytest.mark.parametrize(
    ("transform", "message"),
    [
        (lambda p, t: 100 * p, "must be a probability from 0 to 1"),
        (lambda p, t: p.mask(p.index == 4), "nan in row 5"),
        (lambda p, t: 1 - p, "contradict the propensities"),
        (lambda p, t: np.where(t, p, 1 - p), "whichever arm the row received"),
        (lambda p, t: 0, "at propensity 0"),
        (lambda p, t: {1: p}, "no value for the arm 0"),
        (lambda p, t: {0: 0.6, 1: 0.6}, "sum to 1.2"),
    ],
)
def test_invalid_propensities_are_refused(transform, message):
    table, outcome, treatment = make_logged_study()
    with pytest.raises(InputError, match=message):
        HTEFS().fit(table[["age"]], outcome, treatment=treatment, propensity=transform(table.p, treatment))


def test_custom_models_reach_the_estimate_and_the_diagnostics(tmp_path):
    table, outcome, treatment = make_logged_study()
    model = HTEFS(pre=list(table), outcome_model=DummyRegressor(), propensity_model=DummyClassifier())
    model.fit(table, outcome, treatment=treatment)
    assert model.ate_ == pytest.approx(outcome[treatment == 1].mean() - outcome[treatment == 0].mean(), abs=0.01)
    balance = analyse(model.result_, "overlap").table.set_index("column")
    assert balance.gap["p"] == pytest.approx(balance.raw_gap["p"], abs=0.01)
    model.save(tmp_path / "model.htefs")
    np.testing.assert_allclose(load(tmp_path / "model.htefs").predict(table), model.predict(table))


def test_classifier_models_a_binary_outcome():
    table, outcome, treatment = make_logged_study()
    model = HTEFS(pre=list(table), outcome_model=LogisticRegression()).fit(table, outcome > 1, treatment=treatment)
    assert 0 < get_scores(model).expected.min() < get_scores(model).expected.max() < 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"outcome_model": LogisticRegression()}, "outcome_model is a classifier"),
        ({"propensity_model": SVC()}, "propensity_model must be"),
        ({"outcome_model": "lasso"}, "outcome_model must be 'linear', 'boosted', 'forest'"),
    ],
)
def test_invalid_models_are_refused(options, message):
    table, outcome, treatment = make_logged_study()
    with pytest.raises(InputError, match=message):
        HTEFS(pre=list(table), **options).fit(table, outcome, treatment=treatment)


def test_flags_give_the_numbers_of_the_parameters(tmp_path):
    table, outcome, arms, propensities = make_three_arms(1000, slope=0.5)
    table.assign(y=outcome, arm=arms).join(propensities.add_prefix("p_")).to_csv(tmp_path / "log.csv", index=False)
    flags = [f"--propensity={arm}=p_{arm}" for arm in ARMS]
    arguments = [str(tmp_path / "log.csv"), "-t", "arm", "-y", "y", "--outcome-model", "linear", *flags]
    result = CliRunner().invoke(command, [*arguments, "--out", str(tmp_path / "out")], catch_exceptions=False)
    expected = HTEFS(outcome_model="linear").fit(table, outcome.rename("y"), treatment=arms, propensity=propensities)
    assert result.exit_code == 0
    assert load(tmp_path / "out" / "model.htefs").ate_.to_numpy() == pytest.approx(expected.ate_.to_numpy())
    plan = ["--plan", str(tmp_path / "out" / "plan.toml"), "--out", str(tmp_path / "again")]
    assert CliRunner().invoke(command, [arguments[0], *plan], catch_exceptions=False).exit_code == 0
    assert load(tmp_path / "again" / "model.htefs").ate_.to_numpy() == pytest.approx(expected.ate_.to_numpy())
