"""The default recipe, told nothing, on tables whose effects a screen of the columns or a coarse encoding would lose."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from htefs_core import HTEFS


def make_patients(rng, rows):
    table = pd.DataFrame(rng.normal(size=(rows, 4)), columns=["age", "height", "weight", "income"])
    clinic = rng.integers(60, size=rows)
    return table.assign(
        female=rng.integers(2, size=rows), urban=rng.integers(2, size=rows), clinic=[f"c{own}" for own in clinic]
    ), rng.normal(size=60)[clinic]


@pytest.mark.parametrize(
    ("rows", "effect", "modifiers"),
    [
        (2500, lambda table, clinic: 0.8 * table.height * table.income, ["height", "income"]),
        (2500, lambda table, clinic: 1.0 * (table.female != table.urban), ["female", "urban"]),
        (
            4000,
            lambda table, clinic: 2.0 * table.urban * (table.age > 0) * (table.weight < 0.5),
            ["age", "urban", "weight"],
        ),
        (4000, lambda table, clinic: pd.Series(clinic), ["clinic"]),
        (250_000, lambda table, clinic: 0.07 * table.female, ["female"]),
    ],
    ids=["product", "flags that differ", "three conditions", "sixty clinics", "weak in many rows"],
)
def test_modifier_with_no_main_effect_is_found(rows, effect, modifiers):
    rng = np.random.default_rng(1)
    table, clinic = make_patients(rng, rows)
    treatment, effects = rng.integers(2, size=rows), effect(table, clinic)
    model = HTEFS().fit(table, table.age + (treatment - 0.5) * effects + rng.normal(size=rows), treatment=treatment)
    assert sorted(model.modifiers_) == modifiers
    assert np.std(model.predict(table) - effects) < effects.std() / 3
    low, high = model.predict_interval(table)
    assert np.mean((low <= effects) & (effects <= high)) > 0.9


def test_confounder_whose_levels_are_all_tiny_is_adjusted_for():
    rng, household = np.random.default_rng(0), np.arange(4000) // 3
    wealth, age = rng.normal(size=4000)[household], rng.normal(size=4000)
    treatment = rng.random(4000) < expit(1.3 * wealth)
    table = pd.DataFrame({"household": [f"h{own}" for own in household], "age": age})
    model = HTEFS().fit(table, age + 2 * wealth + treatment + rng.normal(size=4000), treatment=treatment)
    assert model.ate_ == pytest.approx(1, abs=0.12)


@pytest.mark.parametrize(("missing", "said"), [(0.35, "estimated on the others"), (0.88, "is biased")])
def test_missing_confounder_values_are_corrected_or_reported(missing, said):
    rng = np.random.default_rng(0)
    income, age = rng.normal(size=(2, 8000))
    treatment = rng.random(8000) < expit(0.9 * income + 0.3 * age)
    table = pd.DataFrame({"income": np.where(rng.random(8000) < missing, np.nan, income), "age": age})
    model = HTEFS(pre=["income"]).fit(table, income + age + treatment + rng.normal(size=8000), treatment=treatment)
    assert any(said in note for note in model.notes_)
    assert (abs(model.ate_ - 1) < 0.08) == (missing < 0.5)
