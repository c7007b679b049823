"""Each source of timing evidence that reads the data, and the statistics that they share."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.special import expit
from scipy.stats import norm, zscore

from htefs_core import build, prepare
from htefs_plugins.shared.regression.screening import select_forward
from htefs_plugins.timing.evidence.associations import compute_associations
from htefs_plugins.timing.evidence.beliefs import build_beliefs, compute_trial_signals, load_weights
from htefs_plugins.timing.evidence.relevance import find_relevant_columns
from htefs_plugins.timing.evidence.shifts import compute_shift_log_ratio
from htefs_plugins.timing.evidence.winsorized import winsorize_problem
from htefs_plugins.timing.sources.outcome import compute_range_similarity
from tests.support import as_problem, mediated_study

ROW_COUNT = 3000


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def table(rng):
    return pd.DataFrame(rng.normal(size=(ROW_COUNT, 10))).add_prefix("x")


@pytest.fixture
def arm(rng):
    return rng.integers(2, size=ROW_COUNT)


def draw_bernoulli(rng, log_odds):
    return 1 * (rng.random(len(log_odds)) < expit(log_odds))


def index_by_label(problem, values):
    return dict(zip(map(problem.label, problem.columns), values, strict=True))


def get_evidence(source, table, outcome, treatment, **declarations):
    problem = prepare(table, outcome, treatment, **declarations).problem
    result = build("timing", source).weigh(problem, list(problem.columns))
    return {problem.label(node): evidence for node, evidence in result.items()}


def test_balance_suspects_what_differs_in_a_trial_and_says_by_how_much(rng, table, arm):
    table["shifted"] = 0.4 * arm + table.x0 + rng.normal(size=ROW_COUNT)
    result = get_evidence("balance", table, rng.normal(size=ROW_COUNT), arm, randomized=True)
    t_value = sm.OLS(table.shifted, sm.add_constant(arm)).fit().tvalues.iloc[1]
    assert result["shifted"].log_odds > 2.5 > 0 > result["x0"].log_odds
    assert (
        result["shifted"].reason == f"it differs between the arms by {t_value:.0f} standard errors, in a declared trial"
    )


def test_balance_has_little_to_say_where_every_column_differs(rng, table):
    result = get_evidence("balance", table, rng.normal(size=ROW_COUNT), draw_bernoulli(rng, 0.3 * table.sum(axis=1)))
    assert max(evidence.log_odds for evidence in result.values()) < 0.5


@pytest.mark.parametrize(("confounding", "low", "high"), [(0, 0.6, 1), (0.3, 0, 0.1)])
def test_a_trial_is_told_from_an_observational_study(rng, table, confounding, low, high):
    problem = prepare(
        table, table.x0 + rng.normal(size=ROW_COUNT), draw_bernoulli(rng, confounding * table.sum(axis=1))
    ).problem
    assert low < build_beliefs(problem).p_randomized < high


@pytest.mark.parametrize(
    ("name", "description", "expected"),
    [
        ("study_arm", "", True),
        ("Condition", "", True),
        ("t", "Randomly assigned to the course", True),
        ("treatment", "", False),
        ("farm", "Not randomised", False),
        ("heart_condition", "A quasi-experiment", False),
    ],
)
def test_the_words_of_an_experiment_speak_for_a_trial(table, arm, name, description, expected):
    problem = prepare(table, table.x0, pd.Series(arm, name=name), descriptions={name: description}).problem
    assert compute_trial_signals(problem)["words"] == expected


def test_only_a_measurement_with_the_outcomes_range_has_its_scale_unless_all_are_standardised(rng, arm):
    table = pd.DataFrame(
        {"rating": rng.integers(1, 8, ROW_COUNT), "age": rng.integers(18, 70, ROW_COUNT), "sex": arm[::-1]}
    )
    outcome = rng.integers(1, 8, ROW_COUNT)
    problem = prepare(table, outcome, arm).problem
    assert index_by_label(problem, compute_range_similarity(problem)) == pytest.approx(
        {"rating": 1, "age": 0, "sex": 0}, abs=0.01
    )
    assert not compute_range_similarity(
        prepare((table - table.mean()) / table.std(), zscore(outcome), arm).problem
    ).any()


def test_shape_tells_a_shifted_column_from_a_cause_with_the_same_noise(rng, table):
    table["cause"] = rng.uniform(-2, 2, ROW_COUNT)
    treatment = draw_bernoulli(rng, table.cause)
    table["shifted"] = treatment + rng.uniform(-2, 2, ROW_COUNT)
    table["incomplete"] = table.pop("x9").mask(np.arange(ROW_COUNT) % 5 == 0)
    result = get_evidence("shape", table, rng.normal(size=ROW_COUNT), treatment)
    assert result["shifted"].log_odds > 2
    assert result["cause"].log_odds == result["x0"].log_odds == 0
    assert result["incomplete"].reason == "20% of it is missing"


def test_the_evidence_for_a_shift_is_near_the_true_likelihood_ratio(rng):
    treatment = rng.integers(2, size=ROW_COUNT)
    values = 3 * treatment + rng.normal(size=ROW_COUNT)
    problem = prepare(pd.DataFrame({"x": values}), rng.normal(size=ROW_COUNT), treatment).problem
    # A flexible density can follow the mixture, and the odds are logistic, so the two models fit alike.
    gaussian_ratio = (norm.logpdf(values, 3 * treatment) - norm.logpdf(values, 1.5, values.std())).sum()
    assert abs(compute_shift_log_ratio(problem, 2)) < 0.03 * gaussian_ratio


@pytest.mark.parametrize("event_is", [0, 1])
def test_follow_up_finds_the_time_until_the_outcome_and_not_a_protective_baseline(rng, table, arm, event_is):
    table["income"], table["score"] = rng.lognormal(size=ROW_COUNT), rng.normal(50, 10, ROW_COUNT)
    time, end = rng.exponential(table.income * np.exp(table.score / 10 - 5)), rng.uniform(0.5, 1.5, ROW_COUNT)
    result = get_evidence("follow-up", table.assign(time=np.minimum(time, end)), 1 * ((time < end) == event_is), arm)
    assert result["time"].log_odds > 1
    assert result["income"].log_odds == result["score"].log_odds == 0


def test_graph_speaks_only_where_a_graph_fits(rng):
    table, outcome, treatment, _ = mediated_study(5000)
    result = get_evidence("graph", table, outcome, treatment)
    assert result["mediator"].log_odds > 3
    assert result["modifier"].log_odds < result["noise"].log_odds < 0
    assert not get_evidence("graph", table.round(), outcome.round(), treatment)


@pytest.mark.parametrize("source", ["balance", "outcome", "kin", "shape", "follow-up"])
def test_every_signal_has_a_fitted_weight(source):
    beliefs = build_beliefs(prepare(*mediated_study(200)[:3]).problem)
    assert build("timing", source).compute_signals(beliefs).keys() == load_weights()[source].keys()


def test_an_outlier_changes_no_correlation_and_rare_amounts_survive(rng, table, arm):
    table["rare"] = (rng.random(ROW_COUNT) < 0.005) * rng.lognormal(size=ROW_COUNT)
    outcome, contaminated = table.x0 + rng.normal(size=ROW_COUNT), table.copy()
    contaminated.loc[3, "x0"] = 1e9
    clean, robust = (
        winsorize_problem(as_problem(one, outcome, arm)).moments.correlations for one in (table, contaminated)
    )
    np.testing.assert_allclose(robust, clean, atol=0.01)
    assert clean[-1, -1] == pytest.approx(1)
    np.testing.assert_allclose(clean[2:-1, 2:-1], table.corr().iloc[:-1, :-1], atol=0.01)


def test_forward_selection_finds_the_true_terms_with_their_least_squares_slopes(rng, table):
    table["decoy"] = table.x1 + table.x2 + 0.5 * rng.normal(size=ROW_COUNT)
    table["y"] = table.x1 + table.x2 + 0.3 * table.x3 + 0.3 * rng.normal(size=ROW_COUNT)
    fit = select_forward(table.cov().to_numpy(), 11, range(11), 0.01)
    expected = sm.OLS(table.y, sm.add_constant(table[["x1", "x2", "x3"]])).fit().params
    assert dict(zip(table.columns[fit.terms], fit.slopes, strict=True)) == pytest.approx(dict(expected[1:]))


def test_a_column_is_relevant_through_a_linear_term_a_curve_or_a_product(rng, table, arm):
    effect = table.x2 + table.x3.abs() + table.x4 * table.x5
    problem = prepare(table, table.x0 + table.x1**2 + (arm - 0.5) * effect + rng.normal(size=ROW_COUNT), arm).problem
    result = {
        problem.label(node): relevance
        for node, relevance in find_relevant_columns(problem, list(problem.columns), 10).items()
    }
    assert result == dict.fromkeys(["x0", "x1"], "predictor") | dict.fromkeys(["x2", "x3", "x4", "x5"], "modifier")


def test_outcome_suspects_a_correlated_column_unless_it_is_named_a_baseline(rng, table, arm):
    level = table.x0 + table.x1 + rng.normal(size=ROW_COUNT)
    again, outcome = (level + arm + rng.normal(size=ROW_COUNT) for _ in range(2))
    problem = as_problem(table.assign(again=again), outcome, arm)
    neutral, named = (
        build("timing", "outcome").weigh_given(build_beliefs(problem, 0.2, log_odds), [12])[12] for log_odds in (0, -2)
    )
    assert named.log_odds < neutral.log_odds / 3
    assert neutral.log_odds > 1


def test_kin_propagates_an_answer_to_correlated_columns(rng, table, arm):
    table["x10"] = table.x0 + 0.5 * rng.normal(size=ROW_COUNT)
    post, pre = (
        get_evidence("kin", table, rng.normal(size=ROW_COUNT), arm, **{side: ["x0"]}) for side in ("post", "pre")
    )
    assert post["x10"].log_odds > 1.5 > post["x1"].log_odds > pre["x10"].log_odds
    assert post["x10"].reason == "it correlates with `x0`, which comes after the treatment"


def test_kin_propagates_by_name_but_not_to_another_time(rng, table, arm):
    names = ["aaa_k", "b", "c", "d", "e", "f", "zzz_k", "zzz_post", "zzz_pre", "zzzz"]
    evidence = get_evidence("kin", table.set_axis(names, axis=1), table.x9, arm, post=["aaa_k", "zzz_post"])
    assert evidence["zzz_k"].reason == "it is named like `aaa_k`, which comes after the treatment"
    assert evidence["zzz_pre"].log_odds == pytest.approx(0, abs=0.01)


@pytest.mark.parametrize("is_sorted", [False, True])
def test_kin_propagates_by_position_unless_names_are_sorted(rng, table, arm, is_sorted):
    names = ["mmm", "nnn", "ooo", "ppp", "qqq", "rrr", "sss", "ttt", "uuu", "vvv" if is_sorted else "aaa"]
    evidence = get_evidence("kin", table.set_axis(names, axis=1), rng.normal(size=ROW_COUNT), arm, post=["mmm"])
    assert (evidence["nnn"].log_odds > 0.3) != is_sorted


def test_imbalance_uses_sampling_weights(rng):
    """Sampling by a collider unbalances a baseline, and the weights undo that."""
    baseline, treatment = rng.normal(size=40_000), rng.integers(2, size=40_000)
    inclusion = np.where(baseline + 2 * treatment > 2, 1, 0.1)
    rows = rng.random(40_000) < inclusion
    study = pd.DataFrame({"x": baseline[rows]}), rng.normal(size=rows.sum()), treatment[rows]
    unweighted, weighted = (prepare(*study, weights=weights).problem for weights in (None, 1 / inclusion[rows]))
    assert abs(compute_associations(weighted).imbalance[0]) < 3 < 10 < compute_associations(unweighted).imbalance[0]
