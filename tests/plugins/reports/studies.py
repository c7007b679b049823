"""Fitted models for the report's tests."""

import networkx as nx
import numpy as np
import pandas as pd
from scipy.special import expit

from htefs_core import HTEFS


def make_stepped_study(rows=3000, seed=0):
    """(table, outcome, treatment): the effect is 1, plus 3 in the west, plus 2 where `age` is over 50."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "age": rng.integers(20, 80, rows),
            "region": rng.choice(["north", "south", "west"], rows),
            "risk": rng.normal(size=rows),
        }
    )
    treatment = pd.Series(rng.random(rows) < expit(0.7 * table.risk), name="drug").astype(int)
    effect = 1 + 3 * (table.region == "west") + 2 * (table.age > 50)
    outcome = (table.risk + treatment * effect + rng.normal(size=rows)).rename("score")
    return table.assign(later=outcome + rng.normal(size=rows)), outcome, treatment


def fit_model(table, outcome, treatment, sample_weight=None, groups=None, **options):
    return HTEFS(**options).fit(table, outcome, treatment=treatment, sample_weight=sample_weight, groups=groups)


def fit_all_columns(*study, **options):
    """With every column taken as it is, so that a test of the report does not rest on the choice of columns."""
    return fit_model(*study, **{"recipe": "all-columns", "estimator": "adaptive", **options}).result_


def fit_known_graph(table, outcome, treatment):
    """The stepped study under its true graph, whatever its columns are called."""
    age, region, risk, later = table.columns
    causes = [(node, outcome.name) for node in (age, region, risk, treatment.name)]
    graph = nx.DiGraph([*causes, (risk, treatment.name), (outcome.name, later)])
    return fit_model(table, outcome, treatment, recipe="structure-fit", discoverer={"name": "known", "graph": graph})
