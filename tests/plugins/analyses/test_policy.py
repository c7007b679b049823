import json
import pickle
import re

import numpy as np
import pandas as pd
import pytest
from attrs import asdict, evolve
from matplotlib.figure import Figure

from htefs_core import HTEFS, InputError, NotApplicable, Rule, analyse
from htefs_plugins.analyses.policy.budget import fit_threshold
from tests.plugins.shared.decision_studies import simulate_study


def analyse_policy(result, **terms):
    return analyse(result, {"name": "policy", **terms})


def compute_true_gain(data, arms, cost):
    return np.column_stack([0 * data.y, data.effects - cost])[np.arange(len(arms)), arms].mean()


@pytest.fixture(scope="module")
def linear_fit():
    data = simulate_study(rows=3000, slope=0.6, confounded=True)
    return data, data.fit()


@pytest.fixture(scope="module")
def three_arm_fit():
    data = simulate_study(rows=3000, slope=0.6, arms=3)
    labelled = evolve(data, t=np.array(["control", "call", "mail"])[data.t])
    return data, labelled.fit()


@pytest.mark.parametrize("budget", [0, 0.01, 0.3, 0.62, 1])
@pytest.mark.parametrize("distinct", [1, 3, 10**9])
def test_rule_fills_budget_with_best_rows_when_effects_tie(budget, distinct):
    effects = 1.0 + np.random.default_rng(0).integers(distinct, size=(5000, 2))
    rule = fit_threshold(Rule([0.5, 0.25]), budget, effects)
    arms, net = rule.assign(effects), effects - [0.5, 0.25]
    assert rule.choose(effects)[1].mean() == pytest.approx(budget)
    assert np.mean(arms > 0) == pytest.approx(budget, abs=0.01)
    assert net.max(axis=1)[arms > 0].min(initial=np.inf) >= net.max(axis=1)[arms == 0].max(initial=0)
    assert (arms[arms > 0] == net.argmax(axis=1)[arms > 0] + 1).all()


def test_stored_rule_is_invariant_to_chunking_and_rounding():
    effects = np.full((1000, 1), -0.3)
    rule = fit_threshold(Rule([0.1], lower_is_better=True), 0.25, effects)
    stored = Rule(**json.loads(json.dumps(asdict(rule))))
    chunks = [stored.assign(effects[start : start + 70] + 1e-15, start) for start in range(0, 1000, 70)]
    assert (np.concatenate(chunks) == rule.assign(effects)).all()
    assert rule.assign(effects).sum() == pytest.approx(250, abs=2)


def test_rule_skips_negative_net_effects_and_uses_weights():
    effects = np.array([[3.0], [2], [1], [0]])
    assert list(fit_threshold(Rule([1]), 0.9, effects).assign(effects)) == [1, 1, 0, 0]
    assert list(fit_threshold(Rule([0]), 0.5, effects, weights=np.array([3.0, 1, 1, 1])).assign(effects)) == [
        1,
        0,
        0,
        0,
    ]


@pytest.mark.parametrize("budget", [None, 0.2])
def test_policy_is_near_optimal_and_covers_its_gain(linear_fit, budget):
    finding, new = analyse_policy(linear_fit[1], cost=0.5, budget=budget), simulate_study(1, rows=5000, slope=0.6)
    arms, (low, high) = finding.value.assign(new.x), finding.value.gain_interval(0.01)
    best = (new.x.age >= (68 if budget else 50)).to_numpy(int)
    assert arms.mean() == pytest.approx(budget or 0.5, abs=0.02 if budget else 0.1)
    assert compute_true_gain(new, arms, 0.5) > 0.9 * compute_true_gain(new, best, 0.5)
    assert low < compute_true_gain(new, arms, 0.5) < high
    assert finding.numbers["targeting_helps"]
    assert finding.table.gain[0] == finding.value.gain


def test_margins_are_covered_and_short_rule_loses_little(linear_fit):
    data, result = linear_fit
    finding = analyse_policy(result, cost=0.3)
    arms, table = finding.value.assign(data.x), finding.table.set_index("over")
    for rival, share in (("treating everybody", 1), ("treating as many at random", arms.mean())):
        assert (
            table.low[rival]
            < compute_true_gain(data, arms, 0.3) - share * (data.effects.mean() - 0.3)
            < table.high[rival]
        )
    assert abs(table.gain["the short rule"]) < 0.03
    assert any(sentence.startswith("A short rule: treat those whose age is") for sentence in finding.sentences)


def test_short_rule_finds_step_larger_than_budget():
    data = simulate_study(rows=3000)
    finding = analyse_policy(evolve(data, y=data.y + data.t * (data.x.age >= 50).to_numpy()).fit(), cost=0, budget=0.3)
    rule = next(sentence for sentence in finding.sentences if sentence.startswith("A short rule"))
    assert re.match(r"A short rule: treat a random (5|6)\d% of those whose age is 50 or more\.", rule)


def test_curve_passes_through_reported_gain(linear_fit):
    finding = analyse_policy(linear_fit[1], cost=0.5, budget=0.33)
    finding.pictures[0].draw(ax := Figure().subplots())
    curve = dict(ax.lines[0].get_xydata())
    assert (curve[0], curve[0.33]) == pytest.approx((0, finding.value.gain))


def test_costs_are_matched_to_arms_by_label(three_arm_fit):
    data, result = three_arm_fit
    arms = analyse_policy(result, cost=0.1).value.assign(data.x)
    assert set(arms[data.x.age > 62]) == {"call"}
    assert set(arms[data.x.age < 37]) == {"mail"}
    assert set(analyse_policy(result, cost={"call": 9, "mail": 0.5}).value.assign(data.x)) == {"control", "mail"}
    assert analyse_policy(result, cost={"control": 1, "call": 3, "mail": 1.5}).value.rule.costs == (2, 0.5)


def test_pickled_policy_holds_no_row(linear_fit):
    data, result = linear_fit
    policy = analyse_policy(result, cost=0.5).value
    stored = pickle.dumps(policy)
    assert not any(value.tobytes() in stored for value in data.y[:50])
    assert (pickle.loads(stored).assign(data.x) == policy.assign(data.x)).all()


def test_weak_instrument_gives_unbounded_gain():
    data = simulate_study(rows=1000)
    received = np.random.default_rng(1).random(1000) < 0.3 + 0.05 * data.t
    result = HTEFS().fit(data.x, data.y, treatment=received, assigned=data.t).result_
    assert np.isinf(result.ate_interval()).all()
    assert np.isinf(analyse_policy(result, cost=0).value.gain_interval()).all()
    assert analyse(result, "headline").numbers["p"] == 1
    finding = analyse(result, {"name": "subgroups", "by": "sex"})
    assert finding.table.effect.isna().all()
    finding.pictures[0].draw(Figure().subplots())


def test_states_direction_and_warns_if_it_seems_reversed(linear_fit):
    data, result = linear_fit
    flipped = evolve(data, y=-data.y).fit()
    lower, assumed = analyse_policy(flipped, cost=0.5, lower_is_better=True), analyse_policy(flipped, cost=0.5)
    assert lower.value.gain == pytest.approx(analyse_policy(result, cost=0.5).value.gain, abs=0.02)
    assert "The aim is to lower" in " ".join(lower.brief)
    assert "The aim is to raise" in " ".join(assumed.brief)
    assert "to raise" in repr(assumed.value)
    assert assumed.is_warning
    assert not lower.is_warning


def test_constant_effect_rarely_reports_that_targeting_helps():
    findings = [analyse_policy(simulate_study(seed, rows=400).fit(), cost=0.5) for seed in range(25)]
    assert sum(not finding.verdict.startswith("Targeting does not clearly beat") for finding in findings) <= 2
    assert sum(low <= 0 <= high for low, high in (finding.value.gain_interval() for finding in findings)) >= 22


def test_uniform_rule_gains_average_effect_or_zero(linear_fit):
    data, result = linear_fit
    everybody, nobody = analyse_policy(result, cost=-5), analyse_policy(result, cost=5)
    assert everybody.verdict == "Targeting does not clearly beat treating everybody"
    assert everybody.value.gain == pytest.approx(result.ate + 5, abs=0.02)
    assert not nobody.value.assign(data.x).any()
    assert nobody.value.gain_interval() == (0, 0)


@pytest.mark.parametrize(
    ("terms", "message"),
    [
        ({"budget": 30}, "share of the rows"),
        ({"cost": np.nan}, "must be a number"),
        ({"cost": [1, 2]}, "must be a number"),
        ({"cost": "price"}, "no column called 'price'"),
        ({"spend": 10}, "needs the cost"),
        ({"spend": 10, "cost": 1, "budget": 0.5}, "not both"),
        ({"cost": {"call": 1}}, "No cost is given for the arm 'mail'"),
        ({"cost": {"call": 1, "post": 1}}, "the arms are 'control', 'call' and 'mail'"),
    ],
)
def test_rejects_invalid_terms(three_arm_fit, terms, message):
    with pytest.raises(InputError, match=message):
        analyse_policy(three_arm_fit[1], **terms)


def test_is_not_applicable_without_terms(three_arm_fit):
    with pytest.raises(NotApplicable, match="cost"):
        analyse_policy(three_arm_fit[1])


def test_hillstrom_budget_goes_mostly_to_mens_mail(shared_data):
    table = pd.read_csv(shared_data / "real" / "hillstrom.csv.gz")
    x = table.drop(columns=["segment", "visit", "conversion", "spend"])
    policy = analyse_policy(HTEFS().fit(x, table.spend, treatment=table.segment).result_, cost=0.1, budget=0.3).value
    shares = pd.Series(policy.assign(x)).value_counts(normalize=True)
    assert shares["No E-Mail"] == pytest.approx(0.7, abs=0.005)
    assert shares["Mens E-Mail"] > 0.2
    assert policy.gain_interval()[0] < 0.3 * (0.77 - 0.1) < policy.gain_interval()[1]
    assert policy.gain > 0
