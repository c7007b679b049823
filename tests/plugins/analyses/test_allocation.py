"""The checks of a trial: the sample ratio, and the variance that the covariates removed."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import chisquare

from htefs_core import HTEFS, InputError, NotApplicable, analyse


def fit_trial(sizes, missing_count=0, randomized=True, **arguments):
    rng = np.random.default_rng(0)
    arms = np.repeat(["control", "B", "C"][: len(sizes)], sizes)
    table = pd.DataFrame({"baseline": rng.normal(size=len(arms))})
    outcome = table.baseline + rng.normal(size=len(arms))
    outcome[:missing_count] = np.nan
    return HTEFS(randomized=randomized, pre=["baseline"]).fit(table, outcome, treatment=arms, **arguments)


def test_mismatch_with_equal_shares_is_a_warning():
    model = fit_trial([19_551, 21_306])
    assert analyse(model, "allocation").numbers["p"] == pytest.approx(chisquare([19_551, 21_306]).pvalue)
    assert "! Do the arms' sizes match the allocation? No, a sample ratio mismatch" in model.summary()


def test_unequal_arms_are_tested_only_against_given_shares():
    model = fit_trial([900, 100])
    assert analyse(model, "allocation").verdict.startswith("Not checked")
    for shares in ("90/10", "9:1", "B=10%, control=90%", [0.9, 0.1], {"B": 1, "control": 9}):
        assert analyse(model, {"name": "allocation", "shares": shares}).numbers["p"] == pytest.approx(1)
    assert analyse(model, {"name": "allocation", "shares": "50/50"}).is_warning
    for shares in ("90", "90/0", "A=9,B=1", "nan/1", 0.5):
        with pytest.raises(InputError, match="control=1,B=1"):
            analyse(model, {"name": "allocation", "shares": shares})


def test_unequal_treated_arms_must_be_named():
    with pytest.raises(InputError, match="which arm"):
        analyse(fit_trial([100, 100, 50]), {"name": "allocation", "shares": "2/2/1"})


def test_assigned_units_include_dropouts_and_are_whole_clusters():
    assert list(analyse(fit_trial([500, 500], missing_count=150), "allocation").table.rows) == [500, 500]
    groups = np.r_[np.arange(600) // 30, 20 + np.arange(400) // 20]
    assert list(analyse(fit_trial([600, 400], groups=groups), "allocation").table.groups) == [20, 20]


def test_variance_reduction_is_the_covariates_r_squared():
    assert analyse(fit_trial([2000, 2000]), "precision").table.reduction_share[0] == pytest.approx(0.5, abs=0.03)


@pytest.mark.parametrize("analysis", ["allocation", "precision"])
def test_observational_study_has_neither_check(analysis):
    with pytest.raises(NotApplicable, match="trial"):
        analyse(fit_trial([100, 100], randomized=False), analysis)
