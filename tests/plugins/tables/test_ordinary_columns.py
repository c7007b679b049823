"""Each test changes one thing about the columns of a clean table."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from htefs_core import HtefsError
from tests.plugins.tables.support import add_region, assert_excluded, assert_near, assert_same, make_study


def test_a_region_is_one_column_whatever_its_dtype(fit):
    fit.suffix = ".parquet"
    table = add_region(make_study())
    as_text = fit(table)
    assert [label for label in as_text.roles if "region" in label] == ["region"]
    assert as_text.roles["region"]["modifier"]
    for dtype in ("string", pd.CategoricalDtype(["west", "unused", "north", "south", "east"])):
        assert_same(fit(table.astype({"region": dtype})), as_text)


@pytest.mark.parametrize("name", ["s{}".format, int], ids=["text", "number"])
def test_a_confounder_with_a_thousand_levels_is_adjusted_for(fit, name):
    rng = np.random.default_rng(0)
    shop, quality = rng.integers(1000, size=20_000), rng.normal(size=1000)
    noise = rng.normal(size=len(shop))
    treatment = (rng.random(len(shop)) < expit(quality[shop])).astype(int)
    outcome = 2 * treatment + 3 * quality[shop] + rng.normal(size=len(shop))
    result = fit(
        pd.DataFrame({"shop": list(map(name, shop)), "noise": noise}).assign(treatment=treatment, outcome=outcome)
    )
    assert result.roles["shop"]["kept"]
    assert_near(result, within=0.1)


@pytest.mark.parametrize("person", [[f"P{i:05}" for i in range(2000)], range(1001, 3001)], ids=["text", "number"])
def test_excludes_identifier(fit, person):
    assert_excluded(fit(make_study().assign(person=person)), "person", "identifier")


def test_keeps_rows_with_missing_confounder(fit):
    table = make_study()
    table.loc[::10, "confounder"] = np.nan
    result = fit(table)
    assert "200 in 'confounder'" in " ".join(result.notes)
    assert result.roles["confounder"]["kept"]
    assert len(result.effects) == 2000
    assert_near(result)


@pytest.mark.parametrize("column", ["confounder", "outcome"])
def test_infinity_is_refused(fit, column):
    table = make_study()
    table.loc[4, column] = -np.inf
    with pytest.raises(HtefsError, match=f"'{column}' has an infinite value in row 5"):
        fit(table)


def test_copies_and_a_full_set_of_dummies_lose_nothing(fit):
    table = make_study()
    dummies = pd.get_dummies(pd.qcut(table.noise, 3, labels=["low", "mid", "high"]), dtype=int)
    result = fit(table.assign(twice=2 * table.confounder, twin=table.mediator, **dummies))
    assert {"confounder", "twice"} & set(result.features)
    assert not {"mediator", "twin"} & set(result.features)
    assert_near(result)


@pytest.mark.parametrize(("value", "reason"), [(7, "constant"), ("same", "constant"), (np.nan, "empty")])
def test_excludes_constant_or_empty_column(fit, value, reason):
    assert_excluded(fit(make_study().assign(extra=value)), "extra", reason)


def test_nullable_dtypes_match_numpy_dtypes(fit):
    fit.suffix = ".parquet"
    table = make_study().assign(cause=lambda t: (5 * t.cause).round().astype(int), flag=lambda t: t.noise > 0)
    dtypes = {"cause": "Int64", "confounder": "Float64", "flag": "boolean", "treatment": "Int64", "outcome": "Float64"}
    assert_same(fit(table.astype(dtypes)), fit(table))


def test_date_is_continuous(fit):
    fit.suffix = ".parquet"
    table = make_study()
    signup = pd.Timestamp("2021-06-01") + pd.to_timedelta((200 * table.pop("confounder")).round(), "D")
    as_dates = fit(table.assign(signup=signup))
    assert as_dates.roles["signup"]["kept"]
    assert_near(as_dates)
    assert_same(fit(table.assign(signup=signup.dt.strftime("%Y-%m-%d"))), as_dates)


@pytest.mark.parametrize("function", [lambda y: np.log(y + 20), lambda y: y > 1.5], ids=["logarithm", "threshold"])
def test_excludes_function_of_outcome(fit, function):
    table = make_study()
    assert_excluded(fit(table.assign(leak=function(table.outcome))), "leak", "outcome")


@pytest.mark.parametrize("coding", [{0: "usual", 1: "new"}, {0: 1, 1: 0}], ids=["arm name", "one minus"])
def test_excludes_recoded_treatment(fit, coding):
    table = make_study()
    assert_excluded(fit(table.assign(arm=table.treatment.map(coding))), "arm", "treatment")


def test_excludes_dose_of_treated_rows(fit):
    table = make_study()
    dose = table.treatment * np.random.default_rng(1).integers(1, 40, len(table))
    assert_excluded(fit(table.assign(dose=dose)), "dose", "treatment")
