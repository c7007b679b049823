"""Small studies with known answers, for any test."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from htefs_core import Problem
from htefs_core.plugin_api.registry import find_entry


def skip_without_extra(kind, name):
    if command := find_entry(kind, name).missing_extra():
        pytest.skip(f"needs an extra: {command}")


def mediated_study(rows=2000, seed=0):
    """(table, outcome, treatment, true effects): the effect is 2 + `modifier`, and half its mean is mediated."""
    rng = np.random.default_rng(seed)
    confounder, modifier, cause, noise = rng.normal(size=(4, rows))
    treatment = (rng.random(rows) < expit(0.8 * confounder)).astype(int)
    mediator = treatment + 0.8 * cause + rng.normal(size=rows)
    outcome = confounder + mediator + treatment * (1 + modifier) + 0.5 * modifier + rng.normal(size=rows)
    table = pd.DataFrame(
        {"confounder": confounder, "modifier": modifier, "cause": cause, "noise": noise, "mediator": mediator}
    )
    return table, pd.Series(outcome, name="outcome"), pd.Series(treatment, name="treatment"), 2 + modifier


def as_problem(table, outcome, treatment, **rest):
    """Column j of the table is node j + 2."""
    return Problem.from_arrays(table, treatment, outcome, table.columns, **rest)
