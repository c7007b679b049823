import numpy as np
import pandas as pd
import pytest
from attrs import evolve
from scipy.stats import ttest_ind
from scipy.stats.contingency import relative_risk

from htefs_core import HTEFS, Reading, Result, analyse
from htefs_core.pipeline.estimation import fit_estimate
from tests.plugins.shared.decision_studies import simulate_study


def analyse_headline(y, t, name="y", **options):
    x = pd.DataFrame({"noise": np.random.default_rng(0).normal(size=len(y))})
    result = HTEFS(**options).fit(x, pd.Series(y, name=name), treatment=t).result_
    return result, analyse(result, "headline")


def make_event_trial(treated, control, size=300):
    return np.r_[np.arange(size) < treated, np.arange(size) < control] * 1, np.repeat([1, 0], size)


@pytest.mark.parametrize("options", [{}, {"recipe": "all-columns", "estimator": "t-learner"}])
def test_effect_is_the_fits_own_and_the_means_lie_that_far_apart(options):
    result = simulate_study(rows=300, confounded=True).fit(**options)
    numbers = analyse(result, "headline").numbers
    assert tuple(numbers["effect"].values()) == (result.ate, *result.ate_interval())
    assert numbers["treated_mean"]["value"] - numbers["control_mean"]["value"] == pytest.approx(result.ate)


def test_means_are_those_of_all_rows_under_each_arm_and_not_the_confounded_ones():
    one = simulate_study(rows=4000, confounded=True)
    control = analyse(one.fit(), "headline").numbers["control_mean"]
    assert control["low"] < 0.15 < control["high"]
    assert one.y[one.t == 0].mean() < control["low"]


def test_trials_rates_and_risk_ratio_are_the_textbook_ones():
    _, finding = analyse_headline(*make_event_trial(27, 52))
    textbook, ratio = relative_risk(27, 300, 52, 300), finding.numbers["risk_ratio"]
    assert finding.numbers["control_mean"]["value"] == pytest.approx(52 / 300, abs=0.003)
    assert ratio["value"] == pytest.approx(textbook.relative_risk, abs=0.02)
    assert (ratio["low"], ratio["high"]) == pytest.approx(textbook.confidence_interval(), abs=0.05)
    assert "lowers" in finding.verdict


def test_p_value_is_welchs():
    t = np.arange(400) % 2
    y = 0.25 * t + np.random.default_rng(1).normal(size=400)
    assert np.log(analyse_headline(y, t)[1].numbers["p"] / ttest_ind(y[t == 1], y[t == 0]).pvalue) == pytest.approx(
        0, abs=0.4
    )


@pytest.mark.parametrize("treated", range(31, 41))
def test_p_value_the_ratio_and_the_verdict_agree_with_the_interval(treated):
    result, finding = analyse_headline(*make_event_trial(treated, 52))
    is_clear = result.ate_interval()[1] < 0
    assert (finding.numbers["p"] < 0.05) == (finding.numbers["risk_ratio"]["high"] < 1) == is_clear
    assert ("no clear effect" not in finding.verdict) == is_clear


def test_lift_is_given_only_where_the_outcome_has_a_true_zero():
    rng, t = np.random.default_rng(0), np.arange(2000) % 2
    amounts = rng.exponential(1 + 0.5 * t)
    lift = analyse_headline(amounts, t)[1].numbers["lift"]
    assert lift["low"] < 0.5 < lift["high"] < 0.8
    assert "lift" not in analyse_headline(amounts - 1, t)[1].numbers
    assert "lift" not in analyse_headline(amounts, t, "log_wage")[1].numbers
    assert "lift" not in analyse_headline(rng.integers(1, 7, 2000) + t, t)[1].numbers


def test_arm_with_no_event_has_a_rate_with_an_interval_and_no_ratio():
    numbers = analyse_headline(*make_event_trial(12, 0))[1].numbers
    assert 0 == numbers["control_mean"]["low"] <= numbers["control_mean"]["value"] < numbers["control_mean"]["high"]
    assert "risk_ratio" not in numbers


def test_trial_within_sites_keeps_its_rates_and_its_risk_ratio():
    y, t = make_event_trial(54, 104, 600)
    x = pd.DataFrame({"site": np.random.default_rng(0).integers(8, size=1200), "age": np.arange(1200) % 7})
    numbers = analyse(HTEFS().fit(x, y, treatment=t, groups="site").result_, "headline").numbers
    assert numbers["control_mean"]["value"] == pytest.approx(104 / 600, abs=0.01)
    assert numbers["risk_ratio"]["value"] == pytest.approx(54 / 104, abs=0.04)


def test_description_identifies_a_logarithmic_outcome():
    assert (
        "Readmitted" in analyse_headline(*make_event_trial(27, 52), "v1", descriptions={"v1": "Readmitted"})[1].verdict
    )


def test_headline_names_the_columns_whose_timing_is_open():
    rng = np.random.default_rng(0)
    treatment = rng.integers(2, size=1000)
    table = pd.DataFrame({"score": treatment + rng.normal(size=1000)})
    result = HTEFS(pre=["score"]).fit(table, table.score + rng.normal(size=1000), treatment=treatment).result_
    assert analyse(result, "headline").numbers["depends_on"] == []
    selection = evolve(result.selection, readings=(Reading(result.selection.kept, ()),))
    estimate = fit_estimate(result.problem, selection, result.parts)
    finding = analyse(Result(result.prepared, selection, (estimate,)), "headline")
    assert finding.numbers["depends_on"] == ["score"]
    assert finding.verdict.endswith("depends on the timing of `score`")
    assert any(text.startswith("If `score` came after the treatment, the effect is +") for text in finding.sentences)
