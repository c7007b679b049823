import json

import numpy as np
import pandas as pd
import pytest
from attrs import evolve
from matplotlib.figure import Figure

from htefs_core import HTEFS, InputError, NotApplicable, analyse, wording
from tests.plugins.shared.decision_studies import simulate_study


def analyse_subgroups(result, by, **options):
    return analyse(result, {"name": "subgroups", "by": by, **options})


def list_drawn_texts(finding):
    picture = finding.pictures[0]
    figure = Figure((picture.width, picture.height), layout="constrained")
    picture.draw(ax := figure.subplots())
    figure.draw_without_rendering()
    return [text for text in ax.texts if text.get_text()]


@pytest.fixture(scope="module")
def linear_fit():
    data = simulate_study(rows=3000, slope=0.5, confounded=True)
    return data, data.fit()


def test_table_covers_all_rows_and_agrees_with_average(linear_fit):
    _, result = linear_fit
    table = analyse_subgroups(result, ["age", "SEX", "site"]).table
    assert list(table) == ["column", "level", "rows", "control_mean", "effect", "low", "high", "p_interaction"]
    for _, levels in table.groupby("column"):
        assert levels.rows.sum() == 3000
        assert np.average(levels.effect, weights=levels.rows) == pytest.approx(result.ate, abs=0.02)


def test_reports_only_the_true_modifier(linear_fit):
    data, result = linear_fit
    finding = analyse_subgroups(result, ["sex", "age", "site"], parts=2)
    assert finding.verdict == "The effect differs by `age`"
    young = finding.table.set_index("level").loc["under 50"]
    assert young.low < data.effects[data.x.age < 50].mean() < young.high
    json.dumps(finding.numbers, allow_nan=False)


def test_adjusts_p_value_for_number_of_columns(linear_fit):
    alone, among = (
        analyse_subgroups(linear_fit[1], by).table.p_interaction[0] for by in ("age", ["age", "sex", "site"])
    )
    assert among == pytest.approx(3 * alone, rel=0.01, abs=0)


def test_accepts_dropped_baseline_column_and_rejects_post_treatment_column():
    data = simulate_study(rows=500)
    result = evolve(data, x=data.x.assign(dose=data.t + data.x.noise, same=1)).fit(pre=list(data.x), post=["dose"])
    assert analyse_subgroups(result, "noise").table.effect.notna().all()
    for by, reason in (("dose", "follows the treatment"), ("same", "cannot be given by"), ("agee", "Did you mean")):
        with pytest.raises(InputError, match=reason):
            analyse_subgroups(result, by)
    with pytest.raises(NotApplicable):
        analyse(result, "subgroups")


def test_pools_rare_levels_and_skips_single_arm_level():
    data = simulate_study(rows=600)
    site = data.x.site.to_numpy(object, copy=True)
    site[np.flatnonzero(data.t)[-12:]], site[:6], site[6:9] = "treated only", "secret", "hidden"
    finding = analyse_subgroups(evolve(data, x=data.x.assign(site=site)).fit(), "site")
    table = finding.table.set_index("level")
    assert table.rows["other"] == 9
    assert set(table.index[table.effect.isna()]) == set(table.index[table.control_mean.isna()])
    assert set(table.index[table.effect.isna()]) == {"other", "treated only"}
    assert table.p_interaction.between(0.01, 1).all()
    assert [text.get_text() for text in list_drawn_texts(finding)].count("no estimate") == 2


def test_reports_each_of_many_sites():
    data = simulate_study(rows=1200)
    sites = [f"site {index % 40}" for index in range(1200)]
    assert analyse_subgroups(evolve(data, x=data.x.assign(site=sites)).fit(), "site").table.effect.count() == 40


def test_cluster_column_gives_effects_and_control_means_by_cluster():
    data, sites = simulate_study(rows=1206), np.minimum(np.arange(1206) // 100, 12)
    y = data.y + 2 * sites + 2 * data.t * (sites == 3)
    model = HTEFS().fit(data.x.assign(site=20 - sites), y, treatment=data.t, groups="site")
    table = analyse_subgroups(model.result_, "site").table.set_index("level")
    assert list(table.index) == [*map(str, range(9, 21)), "other"]
    assert list(table.effect[:-1]) == pytest.approx(0.5 + 2 * (np.arange(12) == 8), abs=0.8)
    assert list(table.control_mean[:-1]) == pytest.approx(0.15 + 2 * np.arange(12)[::-1], abs=0.8)
    assert table.p_interaction.iloc[0] < 0.001


def test_reports_each_arm():
    table = analyse_subgroups(simulate_study(rows=3000, slope=0.6, arms=3).fit(), "age", parts=2).table
    assert list(table.arm) == [1, 1, 2, 2]
    assert list(table.effect) == pytest.approx([0, 1, 1, 0], abs=0.2)


def test_forest_plot_shows_the_tables_p_values(linear_fit):
    finding = analyse_subgroups(linear_fit[1], ["sex", "site", "noise"])
    expected = [wording.p_value(p) for p in finding.table.groupby("column", sort=False).p_interaction.first()]
    texts = [text.get_text() for text in list_drawn_texts(finding)]
    assert texts[texts.index("p for\ninteraction") + 1 :] == expected


def test_forest_plot_texts_do_not_overlap(linear_fit):
    data = linear_fit[0]
    x = data.x.assign(site=data.x.site + " by north-west, upper campus $x^$")
    boxes = [
        text.get_window_extent()
        for text in list_drawn_texts(analyse_subgroups(evolve(data, x=x, y=1e6 * data.y).fit(), list(x)))
    ]
    assert all(box.count_overlaps(boxes) == 1 for box in boxes)


def test_indomethacin_subgroups_are_near_differences_in_means(shared_data):
    trial = pd.read_csv(shared_data / "studies" / "indo_rct.csv.gz")
    model = HTEFS(control="0_placebo").fit(trial.drop(columns=["rx", "outcome"]), trial.outcome, treatment=trial.rx)
    table = analyse_subgroups(
        model.result_, ["site", "gender", "sod", "pep", "recpanc", "difcan", "train", "type"]
    ).table
    for row in table.dropna().itertuples():
        arms = trial[trial[row.column] == row.level].groupby("rx").outcome
        assert abs(row.effect - arms.mean().diff().iloc[1]) < np.hypot(*arms.sem())
