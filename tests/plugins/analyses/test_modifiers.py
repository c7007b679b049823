import numpy as np
import pytest
from matplotlib.figure import Figure

from htefs_core import analyse, plots
from tests.plugins.reports.studies import fit_all_columns, fit_model, make_stepped_study


def test_a_curve_averages_the_models_own_predictions():
    table, outcome, treatment = make_stepped_study()
    model = fit_model(table, outcome, treatment, post=["later"], recipe="all-columns")
    finding = analyse(model.result_, "modifiers")
    by_region = finding.table[finding.table.column == "region"].set_index("level").predicted_effect
    assert by_region.to_dict() == pytest.approx(
        table.assign(e=model.predict(table)).groupby("region").e.mean().to_dict()
    )
    assert finding.numbers["by_strength"] == ["region", "age", "risk"]
    assert f"+{by_region['west']:.2f} where `region` is west" in finding.brief[0]


def test_the_measured_effects_are_right_where_the_model_is_wrong():
    table, outcome, treatment = make_stepped_study()

    class Constant:
        def fit(self, problem, selection):
            return self

        def predict(self, features):
            return np.full(len(features), 3.0)

    result = fit_all_columns(table[["region", "risk"]], outcome, treatment, estimator=Constant())
    ax = plots.effect_by(result, Figure().add_subplot(), column="region")
    diamonds = next(line for line in ax.lines if line.get_marker() == "D")
    assert list(diamonds.get_xdata()) == pytest.approx([2, 2, 5], abs=0.3)


def test_one_wild_value_neither_ends_the_axis_nor_gets_a_bar():
    table, outcome, treatment = make_stepped_study(1000)
    table = table[["age"]].astype(float)
    table.loc[0, "age"] = 987.0
    ax = plots.effect_by(fit_all_columns(table, outcome, treatment), Figure().add_subplot(), column="age")
    assert ax.get_xlim()[1] < 100


def test_where_none_is_found_it_says_how_much_the_data_rule_out():
    table, _, treatment = make_stepped_study(2000)
    outcome = table.risk + treatment + np.random.default_rng(1).normal(size=2000)
    result = fit_all_columns(table, outcome, treatment, post=["later"])
    finding, bound = analyse(result, "modifiers"), result.effects.variation.sd_high
    assert finding.verdict.startswith("No column was found")
    assert 0 < finding.numbers["sd_high"] == bound < 0.5
    assert f"rule out a standard deviation over {bound:.2f}" in finding.brief[0]
