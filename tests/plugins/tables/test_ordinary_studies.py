"""Each test changes one thing about the treatment, the outcome or the rows of a clean table."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from htefs_core import HTEFS, HtefsError, InputError
from tests.plugins.tables.support import (
    InPython,
    assert_near,
    assert_same,
    compute_interval_width,
    fit_reference_study,
    make_study,
    run_cli,
)


def recode_treatment(control, treated):
    table = make_study()
    return table.assign(treatment=table.treatment.map({0: control, 1: treated}))


@pytest.mark.parametrize(
    "arms",
    [(False, True), (0.0, 1.0), (1, 2), (-1, 1), ("no", "yes"), ("control", "treated"), ("placebo", "drug")],
    ids=str,
)
def test_treatment_coding_does_not_change_result(fit, arms):
    result = fit(recode_treatment(*arms))
    assert result.control == arms[0]
    assert_same(result)


def test_unclear_arms_need_the_control(fit):
    with pytest.raises(HtefsError, match=r"'treatment' has the values 'A' .* 'B' .* which is the control"):
        fit(recode_treatment("B", "A"))
    assert_same(fit(recode_treatment("B", "A"), control="B"))


def simulate_three_arms(labels):
    table = make_study(3000)
    second = (table.treatment == 1) & (np.arange(len(table)) % 2 == 0)
    return table.assign(treatment=np.array(labels)[table.treatment + second], outcome=table.outcome - 5 * second)


@pytest.mark.parametrize("labels", [["none", "low", "high"], [0, 1, 2]], ids=str)
def test_one_of_three_arms_can_be_compared_alone(fit, labels):
    result = fit(simulate_three_arms(labels), control=labels[0], treated=labels[2])
    assert_near(result, -3)
    assert len(result.effects) == 3000


def test_the_command_compares_each_arm_with_the_control(tmp_path):
    simulate_three_arms(["none", "low", "high"]).to_csv(tmp_path / "arms.csv", index=False)
    run = run_cli("fit", tmp_path / "arms.csv", "-t", "treatment", "-y", "outcome", "--control", "none", "--json")
    result = json.loads(run.stdout)
    assert result["control"] == "none"
    assert {arm["treated"]: arm["ate"] for arm in result["arms"]} == pytest.approx({"low": 2, "high": -3}, abs=0.3)


def test_few_treated_rows_give_a_wide_interval_and_three_are_refused(fit):
    table = make_study(4000)
    controls, treated = table[table.treatment == 0], table[table.treatment == 1]
    result = fit(pd.concat([controls, treated[:40]]))
    assert np.isfinite(result.effects).all()
    assert compute_interval_width(result) > 2 * compute_interval_width(fit_reference_study())
    with pytest.raises(HtefsError, match="arm 1 of 'treatment' has only 3 usable rows"):
        fit(pd.concat([controls, treated[:3]]))


def simulate_assignment_by_age(sharpness):
    rng = np.random.default_rng(0)
    age = rng.uniform(40, 90, 2000)
    treatment = (rng.random(2000) < expit(sharpness * (age - 65))).astype(int)
    outcome = 2 * treatment + 0.1 * age + rng.normal(size=2000)
    return pd.DataFrame({"age": age, "noise": rng.normal(size=2000), "treatment": treatment, "outcome": outcome})


def test_a_confounder_that_nearly_decides_the_treatment_is_kept_and_the_population_stated(fit):
    result = fit(simulate_assignment_by_age(0.4))
    assert result.roles["age"]["kept"]
    assert result.population != "all rows"
    assert_near(result, within=0.4)


def test_a_confounder_that_wholly_decides_the_treatment_is_refused(fit):
    with pytest.raises(HtefsError, match="age"):
        fit(simulate_assignment_by_age(1e9))


def test_a_yes_or_no_outcome_gives_differences_in_probability(fit):
    table = make_study()
    event = table.outcome > 1
    as_numbers = fit(table.assign(outcome=event.astype(int)))
    assert as_numbers.ate > 0.1
    assert np.abs(as_numbers.effects).max() <= 1
    assert_same(fit(table.assign(outcome=event)), as_numbers)
    assert_same(fit(table.assign(outcome=np.where(event, "yes", "no"))), as_numbers)


def test_excludes_and_counts_rows_without_treatment(fit):
    result = fit(pd.concat([make_study(70, seed=1).assign(treatment=np.nan), make_study()]), new=make_study())
    assert "Left out 70 rows with a missing value for the treatment" in result.notes[0]
    assert_same(result)


def test_rows_without_an_outcome_are_counted_and_allowed_for(fit):
    result = fit(pd.concat([make_study(70, seed=1).assign(outcome=np.nan), make_study()]))
    assert "70 rows with a missing value for the outcome" in result.notes[0]
    assert_near(result, fit_reference_study().ate, within=0.1)


@pytest.mark.parametrize("index", [np.arange(2000) * 3, np.arange(2000) % 7, [f"r{i}" for i in range(2000)]])
def test_the_index_does_not_matter(index):
    assert_same(InPython()(make_study().set_axis(index)))


def test_a_series_in_another_order_is_matched_by_label():
    table = make_study()
    outcome, treatment = table.pop("outcome"), table.pop("treatment")
    model = HTEFS().fit(table, outcome.sample(frac=1, random_state=0), treatment=treatment[::-1])
    assert model.ate_ == pytest.approx(fit_reference_study().ate)


@pytest.mark.parametrize(
    "change",
    [lambda y: y[:-1], lambda y: y.set_axis(y.index + 1), lambda y: y.set_axis(y.index // 2), lambda y: y.values[1:]],
)
def test_a_series_that_cannot_be_matched_is_refused(change):
    table = make_study()
    with pytest.raises(InputError, match="The outcome"):
        HTEFS().fit(table[["confounder"]], change(table.outcome), treatment=table.treatment)


def test_weights_move_the_average_and_widen_the_interval(fit):
    table = make_study()
    table["weight"] = np.where(table.modifier > 0, 9.0, 1.0)
    result = fit(table, weights="weight")
    assert_near(result, np.average(2 + table.modifier, weights=table.weight))
    assert compute_interval_width(result) > compute_interval_width(fit_reference_study())


@pytest.mark.parametrize(("value", "cause"), [(-1, "negative"), (np.nan, "missing")])
def test_a_bad_weight_is_refused(fit, value, cause):
    table = make_study().assign(w=1.0)
    table.loc[9, "w"] = value
    with pytest.raises(HtefsError, match=f"weight 'w' is {cause} in row 10"):
        fit(table, weights="w")


def test_repeated_rows_of_a_person_do_not_narrow_the_interval(fit):
    persons = make_study(600).drop(columns="mediator")
    repeated = persons.loc[persons.index.repeat(5)].reset_index(names="person")
    assert compute_interval_width(fit(repeated, groups="person", pre="confounder")) > 0.7 * compute_interval_width(
        fit(persons, pre="confounder")
    )
