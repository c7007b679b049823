import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from attrs import evolve

from htefs_core import InputError, NotApplicable, analyse
from htefs_plugins.shared.nuisance import doubly_robust
from tests.plugins.shared.decision_studies import simulate_study


@pytest.fixture(scope="module")
def linear_fit():
    data = simulate_study(rows=2000, slope=0.5, confounded=True)
    return data, data.fit()


def test_recovers_slope_of_modifier_by_default(linear_fit):
    finding = analyse(linear_fit[1], "projection")
    age = finding.table.set_index("column").loc["age"]
    assert age.change == "10 more"
    assert age.low < 10 * 0.5 / 17.3 < age.high
    assert "`age`" in finding.verdict


def test_matches_least_squares_on_scores_with_hc3_errors(linear_fit):
    data, result = linear_fit
    table = analyse(result, {"name": "projection", "on": ["age", "site"]}).table
    terms = pd.get_dummies(data.x.site, dtype=float).drop(columns="north").assign(age=data.x.age / 10)
    scores = doubly_robust(result.problem, result.selection.kept)
    expected = sm.WLS(scores.effects, sm.add_constant(terms), scores.weights).fit(cov_type="HC3")
    order = ["age", *(change.removesuffix(", not north") for change in table.change[1:])]
    assert list(table.slope) == pytest.approx(list(expected.params[order]))
    assert list(table.high - table.slope) == pytest.approx(list(1.96 * expected.bse[order]), rel=0.03)


def test_omits_collinear_column_and_rare_level(linear_fit):
    data = linear_fit[0]
    x = data.x.assign(months=12 * data.x.age, site=np.where(np.arange(2000) < 6, "secret", data.x.site))
    table = analyse(evolve(data, x=x).fit(), {"name": "projection", "on": ["age", "site", "months"]}).table
    assert list(table.column) == ["age", "site", "site", "site"]
    assert "secret" not in table.to_string()


def test_requires_pre_treatment_columns():
    result = simulate_study(rows=300).fit(pre=[], post=["noise"])
    with pytest.raises(InputError, match="follows the treatment"):
        analyse(result, {"name": "projection", "on": "noise"})
    with pytest.raises(NotApplicable):
        analyse(result, {"name": "projection", "on": []})
