from itertools import product

import numpy as np
import pytest

from htefs_core import HTEFS
from tests.support import mediated_study, skip_without_extra

DISCOVERERS = ["pc-simple", "get-pc", "hiton-pc", "cmb", "pcd-by-pcd", "mb-by-mb", "pc", "ges", "boss", "gfci"]


def untidy_study(rows=600):
    table, outcome, treatment, _ = mediated_study(rows)
    region = np.array(["north", "south", "west"])[np.digitize(table.modifier, [-0.5, 0.5])]
    table = table.assign(region=region, twice=2 * table.noise, high=table.cause > 0, low=table.cause <= 0)
    table.loc[::9, "confounder"] = np.nan
    return table, outcome, treatment


def check_fit(study, **choices):
    table, outcome, treatment = study
    model = HTEFS(**choices).fit(table, outcome, treatment=treatment)
    assert np.isfinite(model.predict(table)).all()
    assert 0.5 < model.ate_ < 3.5
    assert model.roles_.reason.str.len().all()
    return model


@pytest.mark.parametrize("recipe", ["paper", "hte-fit", "structure-fit", "pc-parents", "fsl-o-set", "fsl-valid"])
def test_each_recipe_fits_an_untidy_table_in_any_order_and_one_without_columns(recipe):
    table, outcome, treatment = untidy_study()
    model = check_fit((table, outcome, treatment), recipe=recipe)
    backwards = check_fit((table.iloc[:, ::-1], outcome, treatment), recipe=recipe)
    assert backwards.ate_ == pytest.approx(model.ate_)
    assert check_fit((table[["noise"]] * 0, outcome, treatment), recipe=recipe).features_ == []


@pytest.mark.parametrize(("discoverer", "adjustment"), list(product(DISCOVERERS, ["o-set", "valid", "parents"])))
def test_each_discoverer_with_each_rule(discoverer, adjustment):
    check_fit(untidy_study(), recipe="structure-fit", discoverer=discoverer, adjustment=adjustment)


@pytest.mark.parametrize("discoverer", ["cmb", "pc", "gfci"])
@pytest.mark.parametrize("independence", ["g-square", "mixed", "kci:max_rows=60"])
def test_each_test_inside_a_fit(independence, discoverer):
    check_fit(untidy_study(), recipe="structure-fit", independence=independence, discoverer=discoverer)


@pytest.mark.parametrize("orienter", ["reci", "igci", "cds", "cdt", "none"])
def test_each_orienter_inside_a_fit(orienter):
    skip_without_extra("orienter", orienter)
    table, outcome, treatment, _ = mediated_study()
    check_fit((table, outcome, treatment), recipe="structure-fit", orienter=orienter, discoverer="pc-simple")


def test_the_papers_spelling_of_names():
    names = {
        "search": "Forward",
        "scorer": "τ-risk",
        "discoverer": "CMB",
        "adjustment": "O-set",
        "estimator": "TLearner",
    }
    table, outcome, treatment, effects = mediated_study(4000)
    model = check_fit((table, outcome, treatment), **names)
    assert np.mean((model.predict(table) - effects) ** 2) < 0.05
