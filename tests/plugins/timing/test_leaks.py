import numpy as np
import pandas as pd
import pytest

from htefs_core import Selection, build, prepare
from htefs_plugins.timing.leaks.functions import is_constant_within, is_function
from htefs_plugins.timing.leaks.identities import fit_exact_relation

ROW_COUNT = 1500


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def study(rng):
    """A weight before and after a treatment that the heavier are likelier to get, beside two unrelated columns."""
    before = rng.normal(75, 12, ROW_COUNT).round(1)
    treatment = 1 * (rng.random(ROW_COUNT) < 1 / (1 + np.exp(-(before - 75) / 20)))
    after = (before + 3 * treatment + rng.normal(0, 6, ROW_COUNT)).round(1)
    table = pd.DataFrame({"before": before, "after": after, "height": rng.normal(1.7, 0.1, ROW_COUNT)})
    return table.assign(age=rng.integers(20, 70, ROW_COUNT)), treatment


def run_leaks(table, outcome, treatment, **declarations):
    problem = prepare(table, outcome, treatment, **declarations).problem
    selection = build("stage", "leaks").run(problem, Selection.everything(problem), None)
    return {problem.label(node) for node in problem.columns.keys() - set(selection.kept)}, selection


@pytest.mark.parametrize(
    "formula",
    ["after - before", "before - after", "after / before", "100 * (after - before) / before", "after / height ** 2"],
)
def test_drops_later_measurement_and_keeps_baseline(study, formula):
    table, treatment = study
    assert run_leaks(table, table.eval(formula).round(3), treatment)[0] == {"after"}


@pytest.mark.parametrize("sign", ["a round amount", "the remainder's name", "none"])
def test_drops_remainder_of_amount_or_asks(rng, sign):
    treatment = rng.integers(2, size=ROW_COUNT)
    amount = rng.lognormal(9 + 0.3 * treatment, 0.6).round(-3 if sign == "a round amount" else 2)
    used = (amount * rng.beta(2 + treatment, 6)).round(2)
    rest = "qty_remaining" if sign == "the remainder's name" else "v2"
    dropped, selection = run_leaks(pd.DataFrame({"v1": amount, rest: amount - used}), used, treatment)
    if sign == "none":
        assert len(dropped) == len(selection.questions) == len(selection.readings) == 1
    else:
        assert dropped == {rest}


def test_an_outcome_that_is_named_a_loss_is_the_earlier_less_the_later(rng):
    level, treatment = rng.normal(75, 12, ROW_COUNT), rng.integers(2, size=ROW_COUNT)
    table = pd.DataFrame({"kg_a": level + rng.normal(0, 3, ROW_COUNT), "kg_b": level + rng.normal(0, 3, ROW_COUNT)})
    assert run_leaks(table, (table.kg_a - table.kg_b).rename("weight_loss"), treatment)[0] == {"kg_b"}
    assert run_leaks(table, (table.kg_a - table.kg_b).rename("weight_gain"), treatment)[0] == {"kg_a"}


def test_finds_identity_despite_missing_values_and_edited_rows(study):
    table, treatment = study
    outcome = table.after - table.before
    table.loc[::12, "before"] = np.nan
    table.loc[5::60, "after"] += 9
    assert run_leaks(table, outcome, treatment)[0] == {"after"}


def test_drops_columns_computed_from_later_measurement(study):
    table, treatment = study
    table = table.assign(log_after=np.log(table.after), bmi=table.after / table.height**2)
    assert run_leaks(table, table.after - table.before, treatment)[0] == {"after", "log_after", "bmi"}


def test_drops_change_if_outcome_is_later_level(study):
    table, treatment = study
    outcome = table.pop("after")
    assert run_leaks(table.assign(change=outcome - table.before), outcome, treatment)[0] == {"change"}


def test_drops_every_summand_of_outcome(study, rng):
    table, treatment = study
    table = table.assign(food=rng.exponential(30, ROW_COUNT) + 5 * treatment, rent=rng.exponential(50, ROW_COUNT))
    assert run_leaks(table, table.food + table.rent, treatment)[0] == {"food", "rent"}


def test_drops_functions_of_outcome(study):
    table, treatment = study
    y = table.pop("after")
    leaks = {"log": np.log(y), "high": y > 95, "band": pd.cut(y, 4).astype(str), "off": (y - 80).abs()}
    assert run_leaks(table.assign(**leaks), y, treatment)[0] == set(leaks)


@pytest.mark.parametrize("decimals", [2, 0])
@pytest.mark.parametrize("formula", ["after > 85", "after < 58", "(after > 70) & (after < 90)", "after // 15"])
def test_drops_column_that_outcome_was_thresholded_from(study, rng, formula, decimals):
    table, treatment = study
    table["after"] += rng.uniform(-0.05, 0.05, ROW_COUNT)
    outcome = table.eval(formula).astype(float)
    assert run_leaks(table.assign(after=table.after.round(decimals)), outcome, treatment)[0] == {"after"}


def test_drops_levels_that_determine_outcome_but_not_clusters(study, rng):
    table, treatment = study
    marks = pd.qcut(table.pop("after"), 6, labels=list("FEDCBA")).astype(str)
    assert run_leaks(table.assign(mark=marks), marks.isin(list("ABC")), treatment)[0] == {"mark"}
    school = np.arange(ROW_COUNT) % 14
    table = table.assign(size=rng.normal(size=14)[school], region=np.array(list("nesw"))[school // 4])
    assert run_leaks(table, rng.integers(3, size=14)[school], school % 2)[0] == set()


@pytest.mark.parametrize("values", [2, 4, 12])
def test_a_baseline_that_seldom_changes_is_no_leak(rng, values):
    before, treatment = rng.integers(values, size=ROW_COUNT), rng.integers(2, size=ROW_COUNT)
    grows = rng.random(ROW_COUNT) < 0.01 + 0.02 * treatment
    assert run_leaks({"before": before}, (before + grows) % values, treatment)[0] == set()
    assert run_leaks({"before": before}, before + grows, treatment)[0] == set()


@pytest.mark.parametrize("slope", [1, 3, 6])
def test_a_strong_predictor_of_an_event_is_no_leak(rng, slope):
    risk, treatment = rng.normal(size=ROW_COUNT), rng.integers(2, size=ROW_COUNT)
    table = pd.DataFrame({"fine": risk, "points": np.rint(4 * risk), "stage": np.rint(risk).clip(-2, 2)})
    assert run_leaks(table, slope * risk + treatment + rng.logistic(size=ROW_COUNT) > 0, treatment)[0] == set()


def test_a_close_baseline_and_a_sorted_file_are_no_leak(study, rng):
    table, treatment = study
    table = table.drop(columns="after").sort_values("age", ignore_index=True)
    assert not run_leaks(table, table.before + treatment + rng.normal(0, 0.3, ROW_COUNT), treatment)[0]
    assert not run_leaks(table, 1 * (rng.random(ROW_COUNT) < 0.4), treatment)[0]


def test_drops_columns_implied_by_event(study, rng):
    table, treatment = study
    days = rng.exponential(100, ROW_COUNT)
    table = table.assign(ever_died=days < 150, died_on=np.where(days < 150, rng.normal(size=ROW_COUNT), np.nan))
    assert run_leaks(table, 1 * (days < 30), treatment)[0] == {"ever_died", "died_on"}


def test_copies_doses_and_repeats_within_an_arm_are_part_of_the_treatment(study, rng):
    table, treatment = study
    parts = {
        "arm": np.where(treatment, "drug", "placebo"),
        "dose": treatment * rng.integers(1, 40, ROW_COUNT),
        "stopped": np.where(treatment, -table.age, rng.integers(-9, 9, ROW_COUNT)),
    }
    outcome = table.pop("after")
    assert run_leaks(table.assign(**parts), outcome, treatment)[0] == set(parts)


def test_a_declared_baseline_is_never_dropped_and_settles_which_is_later(study):
    table, treatment = study
    assert run_leaks(table, table.after - table.before, treatment, pre=["after"])[0] == {"before"}
    dropped, selection = run_leaks(table, np.log(table.after), treatment, pre=["after"])
    assert not dropped
    assert "`after` is declared to come before the treatment" in selection.notes[0]


def test_a_class_that_all_treated_rows_share_marks_eligibility(study, rng):
    table, _ = study
    table["member"], outcome = rng.random(ROW_COUNT) < 0.6, table.pop("after")
    treatment = table.member * rng.integers(2, size=ROW_COUNT)
    table["took_it"] = treatment * rng.integers(2, size=ROW_COUNT)
    table["kind"] = np.where(treatment, "drug", rng.choice(["placebo", "waiting"], ROW_COUNT))
    dropped, selection = run_leaks(table, outcome, treatment)
    assert dropped == {"took_it", "kind"}
    assert sorted(selection.p_post.values()) == [0, 1, 1]
    assert f"`member`, so the effect describes only the {table.member.mean():.0%} of the rows" in selection.notes[0]
    assert "--assigned" in selection.notes[0]


def test_two_measurements_that_nothing_orders_are_asked_about_unless_their_names_do(rng):
    table = pd.DataFrame(rng.normal(size=(ROW_COUNT, 2)) + rng.normal(size=(ROW_COUNT, 1)), columns=["u", "v"])
    outcome, treatment = table.u - table.v, rng.integers(2, size=ROW_COUNT)
    dropped, selection = run_leaks(table, outcome, treatment)
    assert (dropped, len(selection.questions), len(selection.readings)) == ({"u"}, 1, 1)
    assert selection.p_post[2] == pytest.approx(1 - selection.p_post[3])
    dropped, selection = run_leaks(table.set_axis(["pain_baseline", "pain_week6"], axis=1), outcome, treatment)
    assert (dropped, selection.questions) == ({"pain_week6"}, ())


def test_constancy_within_rows_must_exceed_chance():
    rows = np.arange(200) < 100
    assert is_constant_within(1.0 * (np.arange(200) >= 150), rows)
    assert not is_constant_within(1.0 * (np.arange(200) >= 195), rows)
    assert not is_constant_within(1.0 * (np.arange(200) >= 99), rows)


def test_function_has_few_turning_points_and_noise_many(rng):
    assert is_function(np.sin(np.linspace(0, 9, 300)))
    assert not is_function(np.linspace(0, 9, 300) + rng.normal(0, 0.1, 300))
    assert not is_function(np.zeros(300))


def test_an_exact_fit_allows_for_rounding_and_no_more(rng):
    terms = rng.normal(0, 10, (500, 4))
    total, missing_mask = terms[:, 0] - 2 * terms[:, 2], np.zeros((500, 4), bool)
    indices, coefficients = fit_exact_relation(terms.round(1), total.round(1), missing_mask)
    assert dict(zip(indices, np.sign(coefficients), strict=True)) == {0: 1, 2: -1}
    assert fit_exact_relation(terms.round(1), (total + rng.normal(0, 0.5, 500)).round(1), missing_mask) is None
