"""The default recipe on columns and rows that are not smooth, even and independent."""

import pickle

import numpy as np
import pandas as pd
import pytest

from htefs_core import Problem
from htefs_plugins.shared.duplicate_rows import count_duplicate_rows, group_duplicate_rows
from tests.plugins.recipes.test_auto import coin, constant_study, fit, holds

MEDIATORS = {
    "count": lambda rng, causes: rng.poisson(np.exp(0.6 * causes)),
    "rating": lambda rng, causes: np.clip((causes + 2.5 + rng.normal(size=len(causes))).round(), 1, 5),
    "piled at zero": lambda rng, causes: np.maximum(causes + rng.normal(size=len(causes)), 0),
    "uneven noise": lambda rng, causes: causes + np.exp(0.35 * causes) * rng.normal(size=len(causes)),
    "lognormal, centred": lambda rng, causes: np.exp(0.6 * (causes + rng.normal(size=len(causes)))) - 2,
}


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("kind", MEDIATORS)
def test_a_mediator_is_told_from_a_confounder_of_the_same_kind(kind, seed):
    rng, rows, draw = np.random.default_rng(seed), 4000, MEDIATORS[kind]
    a, b, c = rng.normal(size=(3, rows))
    confounder = draw(rng, a)
    treatment = coin(rng, (confounder - confounder.mean()) / confounder.std() + b)
    mediator = draw(rng, 1.2 * treatment + 0.7 * c - 0.5)
    outcome = 0.5 * (confounder + mediator) + treatment + rng.normal(size=rows)
    model = fit(
        pd.DataFrame({"a": a, "b": b, "c": c, "confounder": confounder, "mediator": mediator}), outcome, treatment
    )
    assert model.roles_.role[["confounder", "mediator"]].tolist() == ["confounder", "post-treatment"]


def embedded_study(seed, rows=3000, width=200, trial=False):
    """Six hidden factors seen through many noisy columns. The effect is 1.5 plus half of the second factor."""
    rng = np.random.default_rng(seed)
    hidden, age = rng.normal(size=(rows, 6)), rng.normal(size=rows)
    table = pd.DataFrame(hidden @ rng.normal(0, 0.3, (6, width)) + rng.normal(size=(rows, width))).add_prefix("e")
    treatment = coin(rng, (hidden[:, 0] + 0.7 * age) * (not trial))
    mediator = treatment + 0.6 * hidden[:, 2] + rng.uniform(-1.5, 1.5, rows)
    effects = 1.5 + 0.5 * hidden[:, 1]
    outcome = hidden[:, 0] + age + (effects - 0.5) * treatment + 0.5 * mediator + rng.normal(size=rows)
    return table.assign(age=age, mediator=mediator), outcome, treatment, effects


@pytest.mark.parametrize("seed", range(2))
def test_an_embedding_is_adjusted_for_through_its_factors(seed):
    table, outcome, treatment, effects = embedded_study(seed)
    model = fit(table, outcome, treatment)
    assert model.roles_.role[["age", "mediator"]].tolist() == ["confounder", "post-treatment"]
    assert len(model.features_) > 180
    assert 1 <= len(model.modifiers_) <= 3
    assert model.ate_ == pytest.approx(1.5, abs=0.2)
    predicted = pickle.loads(pickle.dumps(model)).predict(table[model.features_])
    assert np.mean((predicted - effects) ** 2) < 0.15


def test_the_order_of_an_embeddings_columns_does_not_matter():
    table, outcome, treatment, _ = embedded_study(0, width=80)
    forward, backward = (fit(columns, outcome, treatment) for columns in (table, table.iloc[:, ::-1]))
    assert set(forward.features_) == set(backward.features_)
    np.testing.assert_allclose(forward.predict(table), backward.predict(table), atol=0.05)


def test_confounding_along_an_embeddings_small_components_is_removed():
    table, _, _, _ = embedded_study(0, rows=4000)
    rng, embedding = np.random.default_rng(1), table.filter(regex=r"^e\d")
    risk = embedding @ rng.normal(0, 0.05, 200) + embedding @ np.linalg.svd(embedding.cov())[0][:, 0] / 6
    treatment = coin(rng, risk)
    assert fit(embedding, 2 * risk + treatment + rng.normal(size=4000), treatment).ate_ == pytest.approx(1, abs=0.2)


def test_in_a_declared_trial_factors_that_differ_between_the_arms_are_not_adjusted_for():
    rng, rows = np.random.default_rng(0), 3000
    treatment = rng.integers(2, size=rows)
    mood = treatment + rng.normal(size=rows)
    table = pd.DataFrame(mood[:, None] + rng.normal(size=(rows, 80))).add_prefix("item")
    assert fit(table, mood + rng.normal(size=rows), treatment, randomized=True).ate_ == pytest.approx(1, abs=0.15)


def scales(rng, treatment_of, rows=6000):
    """Baseline items, and a scale that measures `mood`, which shares a hidden cause with them."""
    hidden = rng.normal(size=(rows, 4))
    mood = 0.5 * hidden[:, 1] + rng.normal(size=rows)
    treatment, mood = treatment_of(mood)
    baseline = pd.DataFrame(hidden @ rng.normal(0, 0.5, (4, 70)) + rng.normal(size=(rows, 70))).add_prefix("base")
    items = pd.DataFrame(mood[:, None] * rng.uniform(0.4, 1, 50) + rng.normal(size=(rows, 50))).add_prefix("item")
    return baseline.join(items), mood + hidden[:, 0] + rng.normal(size=rows), treatment


@pytest.mark.parametrize("seed", range(2))
def test_a_scale_that_follows_an_undeclared_trial_goes_and_one_that_decides_the_treatment_stays(seed):
    rng = np.random.default_rng(seed)
    assigned = rng.integers(2, size=6000)
    assert fit(*scales(rng, lambda mood: (assigned, mood + assigned))).ate_ == pytest.approx(1, abs=0.2)
    assert fit(*scales(rng, lambda mood: (coin(rng, mood), mood))).ate_ == pytest.approx(0, abs=0.2)


def test_planted_causes_among_correlated_columns_are_not_lost_in_their_factors():
    table, _, _, _ = embedded_study(0)
    rng, table = np.random.default_rng(1), table.drop(columns="mediator")
    treatment = coin(rng, table.e1 - table.e2)
    model = fit(table, table.e1 + table.e2 + treatment + rng.laplace(size=3000), treatment)
    assert {"e1", "e2"} <= set(model.features_)
    assert len(model.features_) < 30
    assert model.ate_ == pytest.approx(1, abs=0.2)


def test_copied_rows_do_not_narrow_the_interval():
    table, outcome, treatment = constant_study(1, 1500)
    rows = np.tile(np.arange(1500), 4)
    once, copied = fit(table, outcome, treatment), fit(table.iloc[rows], outcome[rows], treatment[rows])
    assert np.diff(copied.ate_interval()) == pytest.approx(np.diff(once.ate_interval()), rel=0.25)
    assert holds(copied.ate_interval(), 1)
    assert copied.modifiers_ == once.modifiers_
    assert any("4,500 rows are exact copies" in note for note in copied.notes_)


@pytest.mark.parametrize("levels", [2, 10, 60])
@pytest.mark.parametrize(("treated", "events"), [(0.5, 0.5), (0.9, 0.02), (0.02, 0.01)])
def test_equal_rows_of_a_coarse_table_are_not_taken_for_copies(levels, treated, events):
    rng, rows = np.random.default_rng(0), 5000
    problem = Problem.from_arrays(
        rng.integers(levels, size=(rows, 2)), rng.random(rows) < treated, rng.random(rows) < events
    )
    assert group_duplicate_rows(problem).groups is None


def test_a_bootstraps_copies_are_counted():
    table, outcome, treatment = constant_study(0)
    rows = np.random.default_rng(0).integers(1000, size=1000)
    grouped = group_duplicate_rows(Problem.from_arrays(table, treatment, outcome).take(rows))
    assert count_duplicate_rows(grouped) == 1000 - len(set(rows))
