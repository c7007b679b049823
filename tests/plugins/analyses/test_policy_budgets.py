"""Budgets in money, tie-breaking, and the population that a budget and its gain share."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy.optimize import linprog
from scipy.special import expit

from htefs_core import HTEFS, InputError, Rule, analyse, load
from htefs_plugins.analyses.policy.budget import compute_allocation, fit_threshold


def fit_plans(extra_columns=(), row_count=2000):
    """Effects take two values, so a budget of 30% ends inside a tie."""
    rng = np.random.default_rng(0)
    columns = {
        "plan": rng.choice(["basic", "plus"], row_count),
        "customer": [f"user{number}@example.org" for number in range(row_count)],
        "height": rng.normal(1.7, 0.1, row_count),
        "account": 10**17 + rng.permutation(row_count),
    }
    table, treatment = pd.DataFrame(columns)[["plan", *extra_columns]], rng.integers(2, size=row_count)
    outcome = treatment * (1 + 2 * (table.plan == "plus")) + rng.normal(size=row_count)
    return table, HTEFS(pre=list(table)).fit(table, outcome, treatment=treatment)


@pytest.mark.parametrize("is_discrete", [False, True])
@pytest.mark.parametrize("limit", [0, 0.1, 0.8, 1.7, 50])
def test_spending_rule_attains_the_linear_programs_optimum(limit, is_discrete):
    rng = np.random.default_rng(0)
    effects, costs = rng.normal(1, 2, (150, 3)), rng.uniform(0, 4, (150, 3))
    effects, costs = (effects.round(), costs.round()) if is_discrete else (effects, costs)
    weights = rng.uniform(0.5, 1.5, 150)
    rule = fit_threshold(Rule([0, 0, 0], price=0.0), limit, effects, costs, weights)
    allocation = compute_allocation(rule, effects, costs)
    constraints = np.vstack([np.kron(np.eye(150), np.ones(3)), (weights[:, None] * costs).ravel()])
    optimum = linprog(-(weights[:, None] * effects).ravel(), constraints, [*np.ones(150), limit * weights.sum()])
    assert weights @ (allocation * effects).sum(axis=1) == pytest.approx(-optimum.fun)
    assert weights @ (allocation * costs).sum(axis=1) <= limit * weights.sum() + 1e-9


@pytest.mark.parametrize("column", ["customer", "height", "account"])
def test_tied_row_gets_the_same_arm_alone_and_under_any_index(column):
    table, model = fit_plans([column])
    policy = model.policy(budget=0.3)
    arms = policy.assign(table)
    assert arms.sum() == 600
    assert (policy.assign(table[::-1].reset_index(drop=True))[::-1] == arms).all()
    assert [policy.assign(table[row : row + 1].reset_index(drop=True))[0] for row in range(20)] == list(arms[:20])
    assert policy.assign(table[model.features_]).mean() == pytest.approx(0.3, abs=0.05)


def test_index_breaks_ties_between_rows_with_equal_values():
    table, model = fit_plans()
    policy = model.policy(budget=0.3)
    for rows in (table, table.set_axis([f"id{number}" for number in table.index])):
        arms = policy.assign(rows)
        assert arms.mean() == pytest.approx(0.3, abs=0.03)
        assert (policy.assign(rows[::-1])[::-1] == arms).all()
        assert [policy.assign(rows[row : row + 1])[0] for row in range(20)] == list(arms[:20])


def test_cost_columns_and_spend_over_several_arms(tmp_path):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"need": rng.uniform(size=3000), "travel": rng.uniform(2, 12, 3000)})
    arms = rng.choice(["control", "visit", "mail"], 3000)

    def compute_effects(arms):
        return (arms == "visit") * 6 * table.need + (arms == "mail") * 0.5

    model = HTEFS(pre=list(table)).fit(table, compute_effects(arms) + rng.normal(size=3000), treatment=arms)
    finding = analyse(model.result_, {"name": "policy", "cost": {"visit": "travel", "mail": 0.5}, "spend": 5000})
    policy = finding.value
    chosen = policy.assign(table)
    assert 4985 < table.travel @ (chosen == "visit") + 0.5 * (chosen == "mail").sum() <= 5000
    assert policy.gain == pytest.approx(compute_effects(chosen).mean(), abs=0.15)
    finding.pictures[0].draw(ax := Figure().subplots())
    assert dict(ax.lines[0].get_xydata())[5000] == pytest.approx(policy.gain)
    model.save(tmp_path / "model.htefs", policy)
    assert (load(tmp_path / "model.htefs").assign(table) == chosen).all()
    with pytest.raises(InputError, match="'travel' must hold a non-negative number"):
        policy.assign(table.assign(travel=table.travel.where(table.index != 7)))

    net_policy = model.policy(cost={"visit": "travel", "mail": 0.9})
    assert ((net_policy.assign(table) == "visit") == (model.predict(table)["visit"] > table.travel)).all()


def test_rejects_a_cost_that_was_recorded_only_for_treated_rows():
    rng = np.random.default_rng(0)
    treatment = rng.integers(2, size=300)
    table = pd.DataFrame({"age": rng.normal(size=300), "paid": treatment * rng.uniform(1, 2, 300)})
    model = HTEFS(post=["paid"], pre=["age"]).fit(table, rng.normal(size=300), treatment=treatment)
    with pytest.raises(InputError, match="records what was spent"):
        model.policy(cost="paid")


def test_gain_describes_all_rows_under_poor_overlap():
    rng = np.random.default_rng(5)
    table = pd.DataFrame({"risk": rng.normal(size=5000)})
    treatment, effects = rng.random(5000) < expit(1 + 3 * table.risk), 2 + 0.5 * table.risk
    model = HTEFS(pre=["risk"]).fit(table, treatment * effects + rng.normal(size=5000), treatment=treatment)
    finding = analyse(model.result_, {"name": "policy", "budget": 0.25})
    arms, (low, high) = finding.value.assign(table), finding.value.gain_interval()
    assert arms.mean() == pytest.approx(0.25, abs=0.005)
    assert low < np.mean(arms * effects) < high
    assert "extrapolation" in " ".join(finding.brief)


def test_budget_and_subgroups_under_an_instrument():
    rng = np.random.default_rng(0)
    table, offered = pd.DataFrame({"site": rng.choice(["a", "b", "c"], 6000)}), rng.integers(2, size=6000)
    received = offered * (rng.random(6000) < table.site.map({"a": 0.9, "b": 0.4, "c": 0}))
    effects = np.where(table.site == "a", 1, 4)
    model = HTEFS(pre=["site"]).fit(
        table, received * effects + rng.normal(size=6000), treatment=received, assigned=offered
    )
    assert model.policy(budget=0.2).assign(table).mean() == pytest.approx(0.2, abs=0.002)
    subgroups = model.subgroups(by="site").set_index("level")
    assert list(subgroups.effect[:2]) == pytest.approx([1, 4], abs=0.35)
    assert subgroups.loc["c", ["effect", "low", "high"]].isna().all()


def test_released_policy_gives_its_stored_arms(shared_data):
    directory = shared_data.parent / "released" / "0.2.0"
    stored = pd.read_csv(directory / "stored_effects.csv")
    assert list(load(directory / "auto.htefs").assign(stored)) == list(stored.assigned)
