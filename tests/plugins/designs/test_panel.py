import numpy as np
import pandas as pd
import pytest
from statsmodels.regression.linear_model import OLS

from htefs_core import InputError, analyse
from tests.plugins.designs.studies import (
    Study,
    draw_bernoulli,
    draw_columns,
    get_standard_error,
    join_notes,
    make_grouped_study,
    make_staggered_panel,
)


def encode_dummies(*values):
    return [pd.get_dummies(np.asarray(item), dtype=float).to_numpy() for item in values]


@pytest.mark.parametrize(("count", "size"), [(300, 2), (150, 5), (20, 50)])
def test_groups_with_both_arms_give_fixed_effects_answer(count, size):
    study = make_grouped_study(0, count, size)
    shop = study.design["groups"]
    fitted = OLS(study.outcome.to_numpy(), np.column_stack([study.treatment, study.table, *encode_dummies(shop)])).fit()
    model = study.fit()
    assert model.ate_ == pytest.approx(fitted.params[0], abs=fitted.bse[0])
    assert get_standard_error(model) == pytest.approx(fitted.bse[0], rel=0.45)


@pytest.mark.parametrize("size", [3, 40])
def test_groups_by_name_and_as_vector_agree(size):
    study = make_grouped_study(0, 30, size)
    shop = study.design["groups"]
    named = study.fit(study.table.assign(shop="s" + shop.astype(str)), {"groups": "shop"})
    for model in (study.fit(), study.fit(study.table.assign(store=shop), {"groups": shop.to_numpy()})):
        assert model.ate_interval() == pytest.approx(named.ate_interval())
        np.testing.assert_allclose(model.predict(study.table), named.predict(study.table))


def test_few_mixed_groups_do_not_trigger_fixed_effects():
    study = make_grouped_study(0, 60, 10)
    t = (study.design["groups"] % 2).to_numpy().copy()
    t[0] = 1
    model = study._replace(treatment=t).fit()
    assert model.result_.problem.n_rows == 600 and "Only 1 of the 60 groups" in join_notes(model)


def make_two_by_two_study(names=("north", "period"), levels=(0, 1)):
    rng = np.random.default_rng(0)
    x, (north, late) = draw_columns(rng, 2000), rng.integers(2, size=(2, 2000))
    y = x.x0 + 2 * north + 1.5 * late + north * late + rng.normal(size=2000)
    table = x.assign(**dict(zip(names, (north, np.array(levels)[late]), strict=True)))
    return Study(table, y, north * late, 1, {}), north, late


@pytest.mark.parametrize(
    ("names", "levels", "options"),
    [
        (("north", "period"), (0, 1), {}),
        (("north", "when"), ("before", "after"), {}),
        (("north", "year"), (2019, 2020), {}),
        (("a", "b"), (0, 1), {"adjust": ["a", "b"]}),
    ],
)
def test_two_regions_by_two_periods_give_difference_in_differences(names, levels, options):
    study, north, late = make_two_by_two_study(names, levels)
    terms = np.column_stack([study.treatment, study.table.x0, north, late, np.ones(2000)])
    fitted, model = OLS(study.outcome.to_numpy(), terms).fit(), study.fit(**options)
    assert model.ate_ == pytest.approx(fitted.params[0], abs=0.01)
    assert get_standard_error(model) == pytest.approx(fitted.bse[0], rel=0.1)
    assert "parallel trends" in join_notes(model) and "treated" in model.population_


def test_two_columns_that_decide_treatment_are_not_presumed_to_be_group_and_period():
    with pytest.raises(InputError, match=r"'[ab]' and '[ab]' decide the treatment.* parallel trends"):
        make_two_by_two_study(("a", "b"))[0].fit()


@pytest.mark.parametrize("design", [{}, {"groups": "firm"}])
def test_staggered_starts_give_imputation_estimate(design):
    study = make_staggered_panel(0)
    terms = np.column_stack([study.table[["x0", "x1"]], *encode_dummies(study.table.firm, study.table.year)])
    untreated = study.treatment == 0
    expected = terms @ np.linalg.lstsq(terms[untreated], study.outcome[untreated])[0]
    model = study.fit(design=design)
    assert model.ate_ == pytest.approx((study.outcome - expected)[~untreated].mean(), abs=0.01)
    assert model.result_.problem.groups.max() == 79


def test_panel_in_which_nobody_is_treated_at_first():
    study = make_staggered_panel(0, 300)
    t = draw_bernoulli(np.random.default_rng(0), np.zeros(1800)) * (study.table.year > 2010).to_numpy()
    model = study._replace(treatment=t, outcome=study.outcome + t).fit(design={"groups": "firm"})
    assert model.ate_ == pytest.approx(1, abs=0.15)
    assert "parallel trends" in join_notes(model)


@pytest.mark.parametrize("drift", [0, 0.4])
def test_earlier_periods_check_trends(drift):
    finding = analyse(make_staggered_panel(0, 200, drift=drift).fit().result_, "trends")
    assert finding.numbers["drift"]["low"] < drift < finding.numbers["drift"]["high"]
    assert finding.is_warning == bool(drift)
    assert finding.table.period.tolist() == [str(year) for year in range(2010, 2016)]


def test_panel_refuses_control_population():
    with pytest.raises(InputError, match="only that on the treated"):
        make_staggered_panel(0).fit(population="control")


def test_untreated_first_year_alone_is_not_panel():
    rng = np.random.default_rng(0)
    x = draw_columns(rng, 2000).assign(year=rng.integers(2000, 2006, 2000), age=rng.integers(20, 80, 2000))
    t = draw_bernoulli(rng, x.x0) * (x.year > 2000)
    model = Study(x, x.x0 + t + rng.normal(size=2000), t, 1, {}).fit(pre=list(x))
    assert "trends" not in model.result_.prepared.facts


def test_groups_effects_do_not_make_confounder_look_like_mediator():
    model = make_grouped_study(0, 12, 150).fit(pre=())
    assert "x0" in model.features_
    assert model.ate_ == pytest.approx(2, abs=0.2)


@pytest.mark.parametrize(
    ("levels", "names"),
    [
        (("before", "after"), ["before", "after"]),
        ((2019, 2021), ["2019", "2021"]),
        (pd.to_datetime(["2020-03-01", "2020-09-01"]), ["2020-03-01", "2020-09-01"]),
    ],
)
def test_periods_keep_their_names_and_their_order(levels, names):
    finding = analyse(make_two_by_two_study(("north", "period"), levels)[0].fit().result_, "trends")
    assert finding.table.period.tolist() == names
    assert "cannot check" in finding.verdict


@pytest.mark.parametrize("draw", [make_grouped_study, make_staggered_panel])
def test_several_arms(draw):
    study = draw(0, 600)
    second = study.treatment * np.random.default_rng(1).integers(2, size=len(study.table))
    model = study._replace(treatment=study.treatment + second, outcome=study.outcome - 3 * second).fit()
    assert [item.ate for item in model.result_.comparisons] == pytest.approx([study.truth, study.truth - 3], abs=0.25)
