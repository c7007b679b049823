import numpy as np
import pandas as pd
import pytest

from htefs_core import InputError, NotApplicable, analyse
from tests.plugins.reports.studies import fit_all_columns, make_stepped_study


def analyse_trial(table, effects, seed=0, **options):
    rng = np.random.default_rng(seed)
    treatment = rng.integers(2, size=len(table))
    outcome = treatment * effects + rng.normal(size=len(table))
    return fit_all_columns(table, outcome, treatment, randomized=True, estimator="t-learner", **options)


def test_finds_true_subgroups_with_column_labels():
    table, outcome, treatment = make_stepped_study()
    finding = analyse(fit_all_columns(table.assign(age=table.age - 1), outcome, treatment, post=["later"]), "tree")
    found = {frozenset(rule.split(" and ")): effect for rule, effect in finding.table[["subgroup", "effect"]].values}
    young, old, west, rest = "age is under 50", "age is 50 or more", "region is west", "region is not west"
    expected = {(young, rest): 1, (old, rest): 3, (young, west): 4, (old, west): 6}
    assert found == pytest.approx({frozenset(rule): effect for rule, effect in expected.items()}, abs=0.4)
    assert finding.verdict.startswith("Yes")


@pytest.mark.parametrize("is_weighted", [False, True])
def test_leaves_cover_all_rows_and_average_to_ate(is_weighted):
    table, outcome, treatment = make_stepped_study(1000)
    result = fit_all_columns(table, outcome, treatment, table.age if is_weighted else None, post=["later"])
    leaves = analyse(result, "tree").table
    assert leaves.rows.sum() == 1000
    assert leaves.share @ leaves.effect == pytest.approx(result.ate)


def test_merges_two_cuts_of_one_column():
    age = pd.DataFrame({"age": 20 + np.arange(2000) % 50})
    finding = analyse(analyse_trial(age, 2.0 * age.age.between(30, 49)), "tree")
    assert set(finding.table.subgroup) == {"age is under 30", "age is 30 to 49", "age is 50 or more"}


def test_finds_interaction_of_two_flags():
    flags = pd.DataFrame(np.random.default_rng(1).integers(2, size=(2000, 4)), columns=list("abcd"))
    finding = analyse(analyse_trial(flags, 1.0 * (flags.c != flags.d)), "tree")
    assert len(finding.table) == 4
    assert all("c is" in rule and "d is" in rule for rule in finding.table.subgroup)


@pytest.mark.parametrize(
    ("recode", "rules"),
    [
        (lambda old: old.map({True: "old", False: "young"}), {"x is old", "x is young"}),
        (lambda old: 1 + 4 * old, {"x is 1", "x is 5"}),
        (lambda old: pd.Series(np.arange(len(old)) % 7 / 2).mask(old), {"x is known", "x is missing"}),
        (
            lambda old: pd.Timestamp("2019-12-20") + pd.to_timedelta(12 * old + np.arange(len(old)) % 12, "D"),
            {"x is before 2020-01-01", "x is 2020-01-01 or later"},
        ),
    ],
)
def test_describes_splits_for_each_column_kind(recode, rules):
    old = pd.Series(np.random.default_rng(2).random(1500) < 0.5)
    assert set(analyse(analyse_trial(pd.DataFrame({"x": recode(old)}), 2.0 * old), "tree").table.subgroup) == rules


def test_noise_splits_keep_size_and_coverage():
    claims, covered = 0, []
    for seed in range(40):
        noise = pd.DataFrame(np.random.default_rng([1, seed]).normal(size=(400, 12)))
        result = analyse_trial(noise, 1.0, seed)
        finding = analyse(result, "tree")
        claims += finding.verdict.startswith("Yes")
        covered += list((finding.table.low <= 1) & (finding.table.high >= 1))
    assert claims <= 3
    assert np.mean(covered) >= 0.9


def test_never_splits_on_post_treatment_column():
    table, outcome, treatment = make_stepped_study(1000)
    result = fit_all_columns(table[["risk", "later"]], outcome, treatment, post=["later"])
    assert not analyse(result, "tree").table.subgroup.str.contains("later").any()
    with pytest.raises(InputError, match="no column called 'later' among the kept ones"):
        analyse(result, {"name": "tree", "columns": ["risk", "later"]})


def test_explains_why_small_study_gets_no_tree():
    with pytest.raises(NotApplicable, match="at least 30 rows in each arm"):
        analyse(fit_all_columns(*make_stepped_study(50), post=["later"]), "tree")
