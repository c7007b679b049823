import numpy as np
import pandas as pd
import pytest

from htefs_core import HTEFS, InputError, load
from tests.plugins.designs.studies import make_before_after_study, make_dynamic_panel

LABEL = "time since adoption"


def compute_error(model, study, table):
    return np.sqrt(np.nanmean((model.predict(table) - study.truth) ** 2))


@pytest.mark.parametrize(
    "recode",
    [
        lambda table: table,
        lambda table: table.assign(store=table.store.str[1:].astype(int)),
        lambda table: table.assign(year=pd.to_datetime(table.year.astype(str))),
        lambda table: table.assign(year="wave " + (table.year - 2010).astype(str)),
    ],
    ids=["text unit", "numeric unit", "date", "text period"],
)
def test_effect_follows_time_since_adoption(recode):
    study = make_dynamic_panel(0)
    table = recode(study.table)
    model = study.fit(table)
    assert model.modifiers_ == [LABEL] and list(model.feature_names_in_) == list(table)
    assert compute_error(model, study, table) < 0.25 < np.nanstd(study.truth) / 2
    np.testing.assert_allclose(model.predict(model.transform(table)), model.predict(table))
    assert list(model.get_feature_names_out()) == list(model.transform(table))


def test_untreated_rows_get_average_effect():
    study = make_dynamic_panel(0)
    model = study.fit(design={"groups": "store"})
    assert compute_error(model, study, study.table) < 0.25
    assert model.predict(study.table)[study.treatment == 0] == pytest.approx(model.ate_, abs=0.15)
    with pytest.warns(UserWarning, match="Without 'store' and 'year'"):
        assert model.predict(study.table[["x0", "x1"]]) == pytest.approx(model.ate_, abs=0.15)


def test_constant_effect_needs_no_unit_or_period():
    study = make_dynamic_panel(0, lambda elapsed: 1 + 0 * elapsed)
    assert study.fit().predict(study.table[["x0", "x1"]]) == pytest.approx(1, abs=0.25)


def test_saved_model_keeps_adoption_times_of_large_units_only(tmp_path):
    long, short = make_dynamic_panel(0, year_count=10), make_dynamic_panel(0)
    model = long.fit()
    model.save(tmp_path / "long.htefs")
    np.testing.assert_allclose(load(tmp_path / "long.htefs").predict(long.table), model.predict(long.table))
    model = short.fit()
    model.save(tmp_path / "short.htefs")
    loaded = load(tmp_path / "short.htefs")
    with pytest.warns(UserWarning, match="does not keep the adoption times"):
        assert loaded.predict(short.table) == pytest.approx(model.ate_, abs=0.15)
    np.testing.assert_allclose(loaded.predict(model.transform(short.table)), model.predict(short.table))


@pytest.mark.parametrize(
    ("name", "levels"),
    [
        ("post", (0, 1)),
        ("post2008", (0, 1)),
        ("when", ("before", "after")),
        ("pre_period", (True, False)),
        ("year", (2019, 2020)),
    ],
)
def test_group_flag_beside_before_after_column_stops_fit_until_declared(name, levels):
    study = make_before_after_study(0)
    table = study.table.drop(columns="post").assign(**{name: np.array(levels)[study.table.post]})
    with pytest.raises(InputError, match=f"'{name}' looks like a before/after column.*--after {name}.*--adjust"):
        study.fit(table)
    changes = (study.outcome - study.table.x0).groupby(study.table.person).diff().groupby(study.treatment).mean()
    model = study.fit(table, after=name)
    assert model.ate_ == pytest.approx(changes[1] - changes[0], abs=0.03)
    assert model.result_.problem.groups_label == "person"
    assert study.fit(table, adjust=[name]).ate_ == pytest.approx(2.5, abs=0.6)


def test_repeated_cross_sections_give_difference_in_differences():
    study = make_before_after_study(0)
    means = (study.outcome - study.table.x0).groupby([study.treatment, study.table.post]).mean().unstack()
    model = study.fit(study.table.drop(columns="person"), after="post")
    assert model.ate_ == pytest.approx(means.diff(axis=1).diff().loc[1, 1], abs=0.05)


@pytest.mark.parametrize(("name", "offset"), [("year", 2019), ("t6", 0), ("post2", 0), ("pre", 0)])
def test_other_binary_columns_are_ordinary_covariates(name, offset):
    study = make_before_after_study(0)
    model = study.fit(study.table[["x0", "x1"]].assign(**{name: offset + study.table.post}))
    assert model.population_ == "all rows"


def test_after_column_with_unordered_labels_is_refused():
    study = make_before_after_study(0)
    with pytest.raises(InputError, match=r"'post' \(after=\) must have two values"):
        study.fit(study.table.assign(post=np.array(["spring", "fall"])[study.table.post]), after="post")


@pytest.mark.parametrize("period_name", ["year", "q7"])
def test_unit_level_covariate_is_not_read_as_period(period_name):
    rng = np.random.default_rng(0)
    store, year = np.repeat(np.arange(120), 10), np.tile(np.arange(2010, 2020), 120)
    start, size = rng.choice([2013, 2015, 2099], 120), rng.normal(size=120)
    size[np.flatnonzero(start == 2099)[:5]] += 10  # the largest stores are never treated
    treatment = year >= start[store]
    outcome = 0.3 * year + treatment * (1 + 0.4 * (year - start[store])) + rng.normal(size=1200)
    table = pd.DataFrame({"store": store, period_name: year, "size": size[store]})
    model = HTEFS().fit(table, outcome, treatment=treatment, groups="store")
    assert LABEL in model.modifiers_
    assert f"'store' and {period_name!r} decide the treatment" in " ".join(model.notes_)
