from types import SimpleNamespace

import numpy as np
import pytest
import statsmodels.formula.api as smf
from scipy.stats import norm

from htefs_core import HTEFS, HeldOut, build
from tests.support import as_problem, mediated_study


def compute_metric(spec, predictions=(), result=None, problem=None, **truth):
    test = HeldOut(None, np.array(predictions, float), lambda: problem, **truth)
    return build("metric", spec).measure(result, test)


@pytest.mark.parametrize(
    ("spec", "value"),
    [
        ("mse", (4 + 0 + 16 + 16) / 4),
        ("pehe", 3),
        ("policy-regret", (1 + 3) / 4),  # it treats the first row, and misses the third
        ("policy-regret:cost=2.5", (0.5 + 2.5) / 4),
        ("policy-regret:cost=average", (1 + 3) / 4),
        ("leaves", 2),
    ],
)
def test_values_worked_by_hand(spec, value):
    assert compute_metric(spec, [1, 1, -1, 1], effects=np.array([-1.0, 1, 3, 5])) == pytest.approx(value)


def test_a_relative_error_is_a_share_of_the_outcomes_variance():
    result = SimpleNamespace(problem=SimpleNamespace(outcome=np.array([0.0, 4.0])))
    assert compute_metric("mse:relative=true", [1], result, effects=np.array([2.0])) == 1 / 4


def test_the_bias_is_that_of_the_stated_average():
    result = SimpleNamespace(ate=1.5)
    assert compute_metric("ate-bias", result=result, average_effect=2.0) == 0.5
    assert compute_metric("ate-bias:signed=true", result=result, average_effect=2.0) == -0.5


def test_rate_agrees_with_its_value_for_normal_effects():
    table, outcome, treatment, effects = mediated_study(20_000)
    problem = as_problem(table[["confounder", "modifier"]], outcome, treatment)
    shares = (np.arange(10_000) + 0.5) / 10_000
    gain = norm.pdf(norm.ppf(shares))  # of treating that share, over treating it at random
    assert compute_metric("rate", effects, problem=problem) == pytest.approx(np.mean(gain / shares), abs=0.07)
    assert compute_metric("rate:weighting=qini", effects, problem=problem) == pytest.approx(gain.mean(), abs=0.02)
    assert compute_metric("rate", -effects, problem=problem) < -0.8
    assert compute_metric("rate", 0 * effects, problem=problem) == 0
    # Two tied halves: the top one exceeds the average by E|z|, and the excess then falls as (1 - q) / q.
    halves = np.sqrt(2 / np.pi) * np.log(2)
    assert compute_metric("rate", effects > 2, problem=problem) == pytest.approx(halves, abs=0.05)


def test_the_timing_metrics_compare_the_kept_columns_with_the_pre_treatment_ones():
    table, outcome, treatment, _ = mediated_study(500)
    result = HTEFS("all-columns", post=["noise"]).fit(table, outcome, treatment=treatment).result_
    rows = table.assign(y=outcome, t=treatment)
    right = smf.ols("y ~ t + confounder + modifier + cause + noise", rows).fit(cov_type="HC1")
    chosen = smf.ols("y ~ t + confounder + modifier + cause + mediator", rows).fit()
    given = {"result": result, "post": frozenset({"mediator"})}
    shift = abs(chosen.params["t"] - right.params["t"]) / right.bse["t"]
    assert compute_metric("adjustment-shift", **given) == pytest.approx(shift)
    assert [compute_metric(f"adjustment-shift:within={shift + gap}", **given) for gap in (-0.1, 0.1)] == [0, 1]
    assert (compute_metric("inclusion-error", **given), compute_metric("exclusion-error", **given)) == (1, 1 / 4)
