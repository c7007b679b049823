"""Error rates of the default's column selection, on ordinary kinds of table whose timing is known."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from htefs_core import prepare
from htefs_core.pipeline.assembly import assemble_parts

SEED_COUNT = 5
SCENARIOS = {}


class Scenario(NamedTuple):
    table: pd.DataFrame
    outcome: object
    treatment: object
    confounders: tuple = ()
    post: tuple = ()
    randomized: bool = False


def register_scenario(function):
    return SCENARIOS.setdefault(function.__name__.removeprefix("draw_"), function)


def draw_normal_table(rng, row_count, width):
    return pd.DataFrame(rng.normal(size=(row_count, width))).add_prefix("x")


def draw_bernoulli(rng, log_odds):
    return 1 * (rng.random(len(log_odds)) < expit(np.asarray(log_odds)))


def add_confounding(rng, table):
    a, b, c = ((table - table.mean()) / table.std()).to_numpy().T[:3]
    treatment = draw_bernoulli(rng, 0.7 * a + 0.5 * b)
    outcome = 2 * treatment + a + 0.6 * b + 0.6 * c + rng.normal(size=len(table))
    return Scenario(table, outcome, treatment, tuple(table.columns[:3]))


@register_scenario
def draw_five_correlated(rng):
    return add_confounding(rng, draw_normal_table(rng, 1500, 5) + 1.2 * rng.normal(size=(1500, 1)))


@register_scenario
def draw_three_weakly_correlated_confounders(rng):
    table = draw_normal_table(rng, 1500, 3) + 0.6 * rng.normal(size=(1500, 1))
    treatment = draw_bernoulli(rng, 0.3 * table.sum(axis=1))
    return Scenario(table, treatment + 0.4 * table.sum(axis=1) + rng.normal(0, 1.5, 1500), treatment, tuple(table))


@register_scenario
def draw_two_latent_factors(rng):
    factors = rng.normal(size=(3000, 2)) @ rng.uniform(0.2, 1, (2, 14))
    return add_confounding(rng, draw_normal_table(rng, 3000, 14) + factors)


@register_scenario
def draw_correlated_among_independent(rng):
    return add_confounding(rng, draw_normal_table(rng, 3000, 12) + rng.normal(size=(3000, 1)) * (np.arange(12) < 6))


@register_scenario
def draw_thirty_correlated(rng):
    return add_confounding(rng, draw_normal_table(rng, 1000, 30) + 0.8 * rng.normal(size=(1000, 1)))


@register_scenario
def draw_seven_point_ratings(rng):
    table = 4 + draw_normal_table(rng, 3000, 9) + rng.normal(size=(3000, 1))
    return add_confounding(rng, table.round().clip(1, 7))


@register_scenario
def draw_independent_counts(rng):
    return add_confounding(rng, pd.DataFrame(rng.poisson(4, (2500, 8))).add_prefix("x"))


@register_scenario
def draw_correlated_with_skewed_mediator(rng):
    scenario = add_confounding(rng, draw_normal_table(rng, 4000, 9) + rng.normal(size=(4000, 1)))
    scenario.table["x9"] = 1.2 * scenario.treatment + 0.4 * scenario.table.x5 + rng.exponential(size=4000)
    return scenario._replace(outcome=scenario.outcome + 0.7 * scenario.table.x9, post=("x9",))


@register_scenario
def draw_outliers(rng):
    scenario = add_confounding(rng, draw_normal_table(rng, 1500, 6))
    scenario.table.loc[11, "x1"], scenario.table.loc[12, "x2"] = -98765, 5e7
    return scenario


@register_scenario
def draw_zero_inflated_outcome(rng):
    table = draw_normal_table(rng, 6000, 4)
    outcome = draw_bernoulli(rng, table.x1 - 2) * rng.gamma(2, np.exp(0.6 * table.x0))
    return Scenario(table, outcome, draw_bernoulli(rng, 0.6 * table.x0 - 0.8 * table.x1), ("x0", "x1"))


@register_scenario
def draw_one_eligible_region(rng):
    table = draw_normal_table(rng, 1500, 2).assign(x2=rng.choice(["a", "b", "c"], 1500))
    treatment = (table.x2 == "b") * rng.integers(2, size=1500)
    return Scenario(table, 2.0 * (table.x2 == "b") + treatment + rng.normal(size=1500), treatment, ("x2",))


@register_scenario
def draw_loss_as_earlier_minus_later(rng):
    table = draw_normal_table(rng, 1500, 2).assign(weight_baseline=rng.normal(90, 12, 1500).round(1))
    treatment = draw_bernoulli(rng, (table.weight_baseline - 90) / 12)
    table["weight_6m"] = (15 + 0.8 * table.weight_baseline - 3 * treatment + rng.normal(0, 4, 1500)).round(1)
    return Scenario(table, table.weight_baseline - table.weight_6m, treatment, ("weight_baseline",), ("weight_6m",))


@register_scenario
def draw_targeting_by_risk_score(rng):
    risk, name = rng.normal(size=3000), rng.choice(["readmission_risk", "default_probability", "predicted_churn"])
    table = pd.DataFrame({"age": rng.integers(20, 80, 3000), "male": rng.integers(2, size=3000), name: expit(risk)})
    treatment = draw_bernoulli(rng, risk)
    return Scenario(table.round(2), draw_bernoulli(rng, risk - 0.5 * treatment), treatment, (name,))


@register_scenario
def draw_baseline_missing_by_outcome(rng):
    scenario = add_confounding(rng, draw_normal_table(rng, 2000, 4).set_axis(["sbp_bl", "age", "bmi", "ldl"], axis=1))
    scenario.table["sbp_bl"] = scenario.table.sbp_bl.mask(draw_bernoulli(rng, scenario.outcome - 2) == 1)
    return scenario


@register_scenario
def draw_few_strong_confounders_among_balanced(rng):
    table = draw_normal_table(rng, 3000, 30).round()
    treatment = draw_bernoulli(rng, table.x0 + 0.7 * table.x1 - 1.5)
    return Scenario(table, treatment + table.x0 + table.x1 + rng.normal(size=3000), treatment, ("x0", "x1"))


@register_scenario
def draw_skewed_baseline_in_trial(rng):
    table = pd.DataFrame({"income": rng.lognormal(3.8, 0.4, 1500), "age": rng.uniform(18, 70, 1500)})
    treatment = rng.integers(2, size=1500)
    outcome = 0.4 * table.income + 3 * treatment + rng.normal(0, 8, 1500) * rng.lognormal(0, 0.3, 1500)
    return Scenario(table, outcome, treatment, ("income",), randomized=True)


@register_scenario
def draw_unequal_allocation(rng):
    stratum, name = rng.integers(3, size=2500), rng.choice(["site", "month", "enrolment_date", "block"])
    table, treatment = draw_normal_table(rng, 2500, 5), 1 * (rng.random(2500) < np.array([0.2, 0.5, 0.75])[stratum])
    outcome = stratum + table.x0 + treatment + rng.normal(size=2500)
    return Scenario(table.assign(**{name: stratum + 1}), outcome, treatment, (name,), randomized=True)


@register_scenario
def draw_text_mediator_in_trial(rng):
    table, treatment = draw_normal_table(rng, 2000, 2).round(), rng.integers(2, size=2000)
    level = np.digitize(rng.normal(size=2000) + 0.5 * treatment, [-0.3, 0.8])
    table["plan"] = np.array(["free", "plus", "pro"])[level]
    return Scenario(table, level + rng.normal(size=2000), treatment, post=("plan",), randomized=True)


@register_scenario
def draw_other_metrics_of_large_experiment(rng):
    rate, treatment = rng.gamma(1.5, 2, 100_000), rng.integers(2, size=100_000)
    visits = rng.poisson(rate * (1 + 0.04 * treatment))
    table = pd.DataFrame({"x0": rng.poisson(rate), "x1": rng.binomial(visits, 0.4), "x2": rng.poisson(0.5 * visits)})
    return Scenario(table, visits, treatment, post=("x1", "x2"), randomized=True)


def add_follow_up_time(rng, table, treatment):
    time, end = rng.exponential(40 * np.exp(0.4 * treatment - 0.6 * table.x0)), rng.uniform(12, 48, len(table))
    return Scenario(table.assign(x4=np.minimum(time, end).round(1)), time < end, treatment, post=("x4",))


@register_scenario
def draw_follow_up_time_in_trial(rng):
    return add_follow_up_time(rng, draw_normal_table(rng, 800, 4), rng.integers(2, size=800))._replace(randomized=True)


@register_scenario
def draw_follow_up_time_in_cohort(rng):
    table = draw_normal_table(rng, 2000, 4)
    treatment = draw_bernoulli(rng, 0.5 * table.x0 + 0.5 * table.x1)
    return add_follow_up_time(rng, table, treatment)._replace(confounders=("x0",))


@register_scenario
def draw_repeated_measurements_in_trial(rng):
    """A random walk fits a graph as well backwards, and each visit correlates with the outcome as a leak would."""
    (level, age), treatment = rng.normal(size=(2, 300)), rng.integers(2, size=300)
    steps = 0.1 * (treatment + age) + 0.35 * rng.normal(size=(4, 300))
    table = pd.DataFrame(np.cumsum([level, *steps], axis=0).T, columns=[f"bmd{visit}" for visit in range(1, 6)])
    outcome = table.pop(f"bmd{rng.integers(2, 6)}")
    return Scenario(table.assign(age=40 + 9 * age), outcome, treatment, ("bmd1",), tuple(table.columns[1:]))


def has_selection_error(name, seed):
    scenario = SCENARIOS[name](np.random.default_rng(seed))
    problem = prepare(*scenario[:3], randomized=scenario.randomized).problem
    kept = set(map(problem.label, assemble_parts("auto").select(problem).kept))
    return not kept.issuperset(scenario.confounders) or not kept.isdisjoint(scenario.post)


@pytest.fixture(scope="module")
def error_rates():
    return {name: np.mean([has_selection_error(name, seed) for seed in range(SEED_COUNT)]) for name in SCENARIOS}


def test_overall_error_rate_is_at_most_five_percent(error_rates):
    assert np.mean(list(error_rates.values())) <= 0.05, error_rates


@pytest.mark.parametrize("name", SCENARIOS)
def test_no_scenario_fails_in_most_seeds(error_rates, name):
    assert error_rates[name] < 0.5
