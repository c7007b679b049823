import numpy as np

from htefs_core import HTEFS
from tests.support import mediated_study


def modifiers(table, outcome, treatment):
    model = HTEFS(search="significant", scorer="tau-risk:nuisance=linear", estimator="t-learner", post=["mediator"])
    return model.fit(table, outcome, treatment=treatment).modifiers_


def test_it_finds_a_straight_or_a_bent_modifier_and_no_confounder():
    table, outcome, treatment, _ = mediated_study()
    assert modifiers(table, outcome, treatment) == ["modifier"]
    assert modifiers(table, outcome + treatment * table.cause**2, treatment) == ["modifier", "cause"]


def test_it_seldom_names_a_modifier_of_a_constant_effect():
    studies = (mediated_study(600, seed) for seed in range(30))
    assert np.mean([bool(modifiers(x, y - t * x.modifier, t)) for x, y, t, _ in studies]) <= 0.1
