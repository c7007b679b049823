from types import SimpleNamespace

import numpy as np
import pytest

from htefs_core import HTEFS, InputError, PluginError, build
from tests.support import as_problem, mediated_study, skip_without_extra


@pytest.fixture(autouse=True)
def _needs_causalml():
    skip_without_extra("search", "causalml-filter")


def select(problem, **parameters):
    search = build("search", {"name": "causalml-filter", **parameters})
    return [problem.label(node) for node in search.select(list(problem.columns), SimpleNamespace(problem=problem))]


@pytest.mark.parametrize("method", ["F", "LR", "KL", "ED", "Chi"])
def test_the_ranking_is_causalmls(method):
    from causalml.feature_selection import FilterSelect

    table, outcome, treatment, _ = mediated_study(1000)
    outcome = (outcome > 1).astype(int)
    data = table.assign(y=outcome, treatment_group_key=np.where(treatment, "treatment", "control"))
    expected = FilterSelect().get_importance(data, list(table), "y", method)
    problem = as_problem(table, outcome, treatment)
    assert select(problem, method=method, keep=3) == list(expected.feature[:3])
    if method in ("F", "LR"):
        assert set(select(problem, method=method)) == set(expected.feature[expected.p_value < 0.05])


def test_a_whole_fit_keeps_a_text_modifier_and_survives_a_column_that_is_constant_in_an_arm():
    table, outcome, treatment, _ = mediated_study(1000)
    table = table[["noise"]].assign(band=np.array(list("abc"))[np.digitize(table.modifier, [-0.5, 0.5])])
    table["dose"] = treatment * table.noise
    model = HTEFS("hte-fit", search="causalml-filter:alpha=0.001").fit(table, outcome, treatment=treatment)
    assert model.features_ == ["band"]


def test_mistakes_are_named():
    problem = as_problem(*mediated_study(200)[:3])
    with pytest.raises(PluginError, match="keep must say"):
        select(problem, method="KL")
    with pytest.raises(InputError, match="needs a 0/1 outcome"):
        select(problem, method="LR")
