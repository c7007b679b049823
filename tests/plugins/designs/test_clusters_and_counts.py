import numpy as np
import pandas as pd
import pytest

from htefs_core import HTEFS, InputError
from tests.plugins.designs.studies import (
    Study,
    draw_bernoulli,
    draw_columns,
    get_standard_error,
    join_notes,
    make_cluster_trial,
    make_session_study,
)


@pytest.mark.parametrize(
    "recode",
    [lambda s: s, lambda s: (s * 37 + 1000).rename("v3"), lambda s: ("k" + s.astype(str)).rename("v3")],
    ids=["numbered", "nameless", "text"],
)
def test_undeclared_clusters_give_interval_of_comparison_of_their_means(recode):
    study = make_cluster_trial(0)
    column = recode(study.table.school)
    model = study.fit(study.table.drop(columns="school").join(column))
    means = (study.outcome - study.table.x0).groupby([study.treatment, study.table.school]).mean().groupby(level=0)
    error = np.sqrt((means.var() / means.size()).sum())
    assert model.ate_ == pytest.approx(means.mean().diff().iloc[1], abs=0.5 * error)
    assert get_standard_error(model) == pytest.approx(error, rel=0.35)
    assert f"30 values of {column.name!r}" in join_notes(model)


def test_of_nested_units_largest_are_clusters():
    study = make_cluster_trial(0)
    model = study.fit(study.table.assign(room=np.arange(600) // 10))
    assert model.result_.problem.groups.max() == 29
    assert not {"school", "room"} & set(model.features_)


def test_too_few_clusters_are_refused():
    with pytest.raises(InputError, match=r"6 values of 'school'.* only 3 of them"):
        make_cluster_trial(0, 6, 100).fit()


def test_few_levels_that_determine_treatment_stop_fit():
    study = make_cluster_trial(0, 12, 50)
    table = study.table.drop(columns="school").assign(diagnosis="d" + study.table.school.astype(str))
    with pytest.raises(InputError, match=r"'diagnosis'.*--groups"):
        study.fit(table)
    assert study.fit(table, randomized=True).result_.problem.groups.max() == 11


def test_steep_confounder_and_dose_are_no_clusters():
    rng = np.random.default_rng(0)
    x = draw_columns(rng, 600).assign(age=rng.integers(20, 90, 600))
    t = draw_bernoulli(rng, (x.age - 55) / 3)
    model = Study(x.assign(dose=t * rng.integers(1, 30, 600)), x.x0 + t + rng.normal(size=600), t, 1, {}).fit()
    assert model.result_.problem.groups is None


def make_collapsed_table():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"segment": rng.choice(list("uvwxyz"), 5000), "mobile": rng.integers(2, size=5000)})
    rows["t"] = draw_bernoulli(rng, rows.mobile - 0.5)
    rows["y"] = draw_bernoulli(rng, rows.mobile + rows.t - 1)
    return rows.value_counts().reset_index()


@pytest.mark.parametrize("counts", ["count", make_collapsed_table()["count"].to_numpy()], ids=["name", "vector"])
def test_counts_match_expanded_table(counts):
    table = make_collapsed_table()
    long = table.loc[table.index.repeat(table["count"])].drop(columns="count")
    model, expected = HTEFS().fit(table, "y", treatment="t", counts=counts), HTEFS().fit(long, "y", treatment="t")
    assert model.ate_interval() == expected.ate_interval()
    np.testing.assert_array_equal(model.predict_interval(table), expected.predict_interval(table))


def test_undeclared_counts_stop_fit():
    with pytest.raises(InputError, match=r"'count' seems to count .* --counts"):
        HTEFS().fit(make_collapsed_table(), "y", treatment="t")


@pytest.mark.parametrize(
    ("value", "cause"),
    [(-1, "negative in row 3"), (np.nan, "missing in row 3"), (0.5, "not a whole number in row 3"), (1e12, "limit")],
)
def test_bad_count_is_refused(value, cause):
    table = make_collapsed_table().astype({"count": float})
    table.loc[2, "count"] = value
    with pytest.raises(InputError, match=f"'count' .*{cause}"):
        HTEFS().fit(table, "y", treatment="t", counts="count")


def test_counts_above_row_limit_keep_average_and_standard_error(monkeypatch):
    monkeypatch.setattr("htefs_plugins.tables.encoding.study_columns.MAX_EXPANDED_ROWS", 20_000)
    table = make_collapsed_table()
    few = HTEFS(pre="mobile").fit(table, "y", treatment="t", counts="count")
    many = HTEFS(pre="mobile").fit(table.assign(count=table["count"] * 10_000), "y", treatment="t", counts="count")
    assert many.ate_ == pytest.approx(few.ate_, abs=0.3 * get_standard_error(few))
    assert 100 * get_standard_error(many) == pytest.approx(get_standard_error(few), rel=0.05)


def test_small_named_clusters_are_recognised():
    study = make_cluster_trial(0, 150, 4)
    model = study.fit(study.table.assign(school="h" + study.table.school.astype(str)))
    assert model.result_.problem.groups.max() == 149


@pytest.mark.parametrize("is_text", [True, False])
@pytest.mark.parametrize("max_sessions", [2, 15])
def test_sessions_of_mostly_single_visit_users_are_clustered_by_user(is_text, max_sessions):
    study = make_session_study(0)
    rows = (study.table.groupby("user").cumcount() < max_sessions).to_numpy()
    study = Study(study.table[rows], study.outcome[rows], study.treatment[rows], 0.5, {})
    table = study.table if is_text else study.table.assign(user=study.table.user.str[1:].astype(int))
    assert study.fit(table).ate_interval() == pytest.approx(study.fit(design={"groups": "user"}).ate_interval())
