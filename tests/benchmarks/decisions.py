"""Error rates over seeds: python -m tests.benchmarks.decisions {policy,evaluate} [SEED_COUNT [SCENARIO...]]"""

import sys
from functools import cache

import numpy as np
import pandas as pd
from attrs import evolve

from htefs_core import analyse
from htefs_plugins.shared.diagnostics.bins import bin_column
from tests.plugins.shared.decision_studies import simulate_study

BY = ["age", "sex", "site"]
# The parameters of the study and of the policy. A cost equal to the average effect makes the choice hardest.
POLICY_SCENARIOS = {
    "constant": ({}, {"cost": 0.5}),
    "constant-budget": ({"confounded": True}, {"cost": 0.1, "budget": 0.3}),
    "constant-rare": ({"outcome": "event", "rows": 600}, {"cost": 0.05}),
    "constant-purchases": ({"outcome": "purchase", "rows": 2000}, {"cost": 0.01, "budget": 0.3}),
    "constant-clusters": ({"clusters": 30}, {"cost": 0.5}),
    "weak": ({"slope": 0.2}, {"cost": 0.5}),
    "strong": ({"slope": 0.5, "confounded": True}, {"cost": 0.5}),
    "three-arms": ({"slope": 0.3, "arms": 3, "rows": 1500}, {"cost": 0.3, "budget": 0.5}),
    "spend": ({"slope": 0.3, "arms": 3, "rows": 1500}, {"cost": {1: "price", 2: 1}, "spend": 600}),
    "poor-overlap": ({"slope": 0.3, "targeted": -3, "rows": 3000}, {"cost": 0, "budget": 0.3}),
    "instrument": ({"slope": 0.4, "offered": True, "rows": 3000}, {"cost": 0, "budget": 0.3}),
}
EVALUATION_SCENARIOS = {
    "trial": {"slope": 0.5},
    "confounded": {"slope": 0.5, "confounded": True},
    "rare": {"slope": 0.25, "outcome": "event", "rows": 4000},
    "clusters": {"slope": 0.5, "clusters": 30},
    "three-arms": {"slope": 0.5, "arms": 3, "rows": 1500},
    "instrument": {"slope": 0.5, "offered": True, "rows": 3000},
}


def add_price(data):
    return evolve(data, x=data.x.assign(price=np.exp(data.x.noise / 2)))


def compute_true_gains(data, policy, cost):
    return np.column_stack([np.zeros(len(data.x)), data.effects - cost])[np.arange(len(data.x)), policy.assign(data.x)]


def measure_policy(seed, name):
    parameters, terms = POLICY_SCENARIOS[name]
    training, population = simulate_study(seed, **parameters), simulate_study(10**6, **{**parameters, "rows": 20_000})
    if "spend" in terms:
        training, population = add_price(training), add_price(population)
    result = training.fit()
    table = analyse(result, {"name": "subgroups", "by": BY}).table
    nodes = {column.label: node for node, column in result.problem.columns.items()}
    weights = np.ones(len(training.x)) if training.compliance is None else training.compliance
    expected = []
    for effects in training.effects.T:
        for label in BY:
            codes = bin_column(result, nodes[label], table[table.column == label].level.nunique()).codes
            expected += list(np.bincount(codes, weights * effects) / np.bincount(codes, weights))
    is_covered = ((table.low <= expected) & (expected <= table.high))[table.effect.notna()]

    finding = analyse(result, {"name": "policy", **terms})
    gain = compute_true_gains(population, finding.value, 0 if "spend" in terms else terms["cost"]).mean()
    low, high = finding.value.gain_interval()
    return {
        # Under poor overlap, subgroups describe only the rows where both arms occur.
        "subgroups covered": np.nan if "targeted" in parameters else is_covered.mean(),
        "interaction": (table.p_interaction < 0.05).any(),
        "gain covered": low <= gain <= high,
        "targeting helps": finding.numbers["targeting_helps"],
    }


@cache
def fit_reference(name):
    """A model and its policy, with the population values of the four measures for the first arm."""
    parameters = EVALUATION_SCENARIOS[name]
    model, cost = simulate_study(10**6, **{**parameters, "rows": 20_000}).fit_model(), 0.05 if name == "rare" else 0.5
    policy, population = model.policy(cost=cost), simulate_study(10**6 + 1, **{**parameters, "rows": 300_000})
    effects, predicted = population.effects[:, 0], np.asarray(model.predict(population.x)).reshape(300_000, -1)[:, 0]
    weights = np.ones(len(effects)) if population.compliance is None else population.compliance
    weights = weights / weights.mean()
    average, covariance = np.mean(weights * effects), np.cov(predicted, effects, aweights=weights)
    ranked = (weights * (effects - average))[np.argsort(-predicted, kind="stable")]
    rate = np.mean(ranked.cumsum() / np.arange(1, len(ranked) + 1))
    gain = np.mean(weights * compute_true_gains(population, policy, cost))
    return model, policy, [average, covariance[0, 1] / covariance[0, 0], rate, gain]


def measure_evaluation(seed, name):
    (model, policy, expected), data = fit_reference(name), simulate_study(seed, **EVALUATION_SCENARIOS[name])
    table = model.evaluate(data.x.assign(later=data.y + data.t), data.y, policy=policy, **data.arguments)
    table = table.groupby(level="measure", sort=False).first()
    return dict((table.low <= expected) & (expected <= table.high))


if __name__ == "__main__":
    kind, seed_count = sys.argv[1], int(sys.argv[2]) if sys.argv[2:] else 200
    measure, scenarios = {
        "policy": (measure_policy, POLICY_SCENARIOS),
        "evaluate": (measure_evaluation, EVALUATION_SCENARIOS),
    }[kind]
    for name in sys.argv[3:] or scenarios:
        rates = pd.DataFrame(measure(seed, name) for seed in range(seed_count)).mean()
        print(f"{name}:", ", ".join(f"{key} {rate:.1%}" for key, rate in rates.items()), flush=True)
